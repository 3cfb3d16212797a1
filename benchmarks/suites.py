"""How well a `Suite` tells a harmless edit from a harmful one, and what `check` costs.

    python -m benchmarks.suites [--seeds 10]

The conversations hold the usual actions of the returns desk, whose model then varies one time in
ten. A step is affected by an edit if the model's usual action there is another one after it.

Targets: a harmless edit marks at most 2% of the steps as changed, at 1.5 calls a step or fewer, and
a harmful one at least 85% of those that it affects. `check` takes at most 1.5 times as long as
plain replays, and ten times the conversations at most 12 times as long.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from agentsim import Recordings, Simulator, Suite, load, load_all
from agentsim.demos import returns_agent
from agentsim.log.same_calls import call_key
from agentsim.log.tree import Tree

HARMLESS = {"Be brief.": "Be brief and kind."}
HARMFUL = {"within 30 days": "within 14 days", "over 100 euros": "over 1000 euros"}
AIRLINE = Path(__file__).parents[2] / "shared/corpus/tau1_gpt-4o_airline.json"


def recorded(folder: Path, count: int) -> Suite:
    usual = returns_agent(varies=0)
    folder.mkdir()
    for number in range(count):
        with Simulator(usual) as sim:
            sim.run(f"Please take back order A{number}.")
            sim.run("Thank you. Is that all?")
            sim.save(folder / f"A{number}.jsonl")
    return Suite(folder, returns_agent())


def changed_steps(suite: Suite, **options: object) -> tuple[set[tuple[str, int]], int, int]:
    """Return the steps that are marked as changed, how many were asked, and the calls."""
    table = suite.compare(progress=False, **options)
    changed = table[table.verdict == "changed"]
    return set(zip(changed.run, changed.step, strict=True)), len(table), table.model_calls.sum()


def verdicts(top: Path, seeds: int) -> None:
    suite = recorded(top / "verdicts", 50)
    affected, *_ = changed_steps(suite, replace=HARMFUL, agent=returns_agent(varies=0))
    marked, calls, found, others = [], [], [], []
    for seed in range(seeds):
        changed, asked, spent = changed_steps(suite, replace=HARMLESS, seed=seed)
        marked.append(len(changed) / asked)
        calls.append(spent / asked)
        changed, *_ = changed_steps(suite, replace=HARMFUL, seed=seed)
        found.append(len(changed & affected) / len(affected))
        others.append(len(changed - affected) / (asked - len(affected)))
    print(f"50 conversations, {asked} steps, {len(affected)} affected by the harmful edit")
    for name, shares, form in (
        ("Harmless: marked as changed", marked, ".1%"),
        ("Harmless: calls for each step", calls, ".2f"),
        ("Harmful: affected steps marked", found, ".1%"),
        ("Harmful: other steps marked", others, ".1%"),
    ):
        low, mean, high = (format(f(shares), form) for f in (min, statistics.mean, max))
        print(f"{name:34}{mean} (from {low} to {high} over {seeds} seeds)")


def best_of_three(work: Callable[[], object]) -> float:
    def timed() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(timed() for _ in range(3))


def speed(top: Path) -> None:
    agent, small, large = returns_agent(), top / "small", top / "large"
    recorded(small, 200)
    recorded(large, 2000)

    def replays() -> None:
        for path in small.iterdir():
            with Simulator.replay(load(path), agent=agent) as sim:
                sim.run()

    def check(folder: Path) -> None:
        assert set(Suite(folder, agent).check(progress=False).status) == {"same"}

    plain, once = best_of_three(replays), best_of_three(lambda: check(small))
    print(f"check of 200: {once:.2f} s, {once / plain:.2f} times their plain replays")
    print(f"check of 2,000: {best_of_three(lambda: check(large)) / once:.1f} times as long")


def answered_by_other_runs(runs: Recordings) -> None:
    calls = [
        (position, call_key(node.request.tool, node.request.arguments))
        for position, run in enumerate(runs)
        for node in Tree(run.events).tools.values()
    ]
    runs_with = Counter(key for _, key in set(calls))
    answered = sum(runs_with[key] > 1 for _, key in calls)
    print(f"from_logs: other airline runs answer {answered} of {len(calls):,} calls")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=10)
    with tempfile.TemporaryDirectory() as top:
        verdicts(Path(top), parser.parse_args().seeds)
        speed(Path(top))
    if AIRLINE.exists():
        answered_by_other_runs(load_all(AIRLINE, progress=False))


if __name__ == "__main__":
    main()
