"""What the loop rules cost per call, and which real runs they flag.

Run from the repository's root: python -m benchmarks.loop_rules [CORPUS_FOLDER]
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentsim import Cycle, Event, NoProgress, RepeatPolicy, SameError, load_all
from agentsim.repeats.watcher import Watcher

CORPUS = Path(__file__).parent.parent.parent / "shared/corpus"
CALLS_TIMED = 100_000
GUARD, ALL_RULES = RepeatPolicy(rules=()), RepeatPolicy()
HUGE = "x" * 50_000_000

# From a call's number to its arguments and its output.
Workload = Callable[[int], tuple[Any, Any]]
WORKLOADS: dict[str, Workload] = {
    "no loop": lambda n: ({"n": n}, {"ok": n}),
    "no loop, 50 MB outputs": lambda n: ({"n": n}, HUGE),
    "an endless cycle": lambda n: ({"n": n % 2}, "same"),
    "an endless error": lambda n: ({"n": n}, "Error: no"),
}


def microseconds_per_call(policy: RepeatPolicy, workload: Workload, calls: int) -> float:
    events = []
    for n in range(calls):
        arguments, output = workload(n)
        call: dict[str, Any] = {"step": 2 * n + 2, "turn": 1, "agent": "agent", "tool": "tool"}
        events.append(Event(kind="function_call", arguments=arguments, **call))
        events.append(Event(kind="function_call_output", output=output, **call))
    times = []
    for _ in range(CALLS_TIMED // calls):
        observe = Watcher(policy, requires=lambda call, name: False).observe
        start = time.process_time()
        for event in events:
            observe(event)
        times.append(time.process_time() - start)
    return min(times) / calls * 1e6


def print_costs() -> None:
    print(f"{'CPU microseconds per call':28}{'guard':>8}{'all, 1,000':>12}{'all, 20,000':>13}")
    for name, workload in WORKLOADS.items():
        guard = microseconds_per_call(GUARD, workload, 1_000)
        short, long = (microseconds_per_call(ALL_RULES, workload, n) for n in (1_000, 20_000))
        print(f"{name:28}{guard:8.1f}{short:12.1f}{long:13.1f}")


def print_flagged(folder: Path) -> None:
    files = [path for path in sorted(folder.glob("*.json")) if path.name != "expected.json"]
    policies = {"guard alone": GUARD, "guard and all rules": ALL_RULES}
    for rule in Cycle(), SameError(), NoProgress():
        policies[f"guard and {rule.name}"] = RepeatPolicy(rules=[rule])
    print(f"\n{'Runs with a finding':28}{'failed':>12}{'solved':>12}")
    for name, policy in policies.items():
        summary = load_all(files, repeats=policy, progress=False).summary(progress=False)
        groups = summary[summary.reward != 1], summary[summary.reward == 1]
        cells = (f"{(group.loops > 0).sum()} of {len(group)}" for group in groups)
        print(f"{name:28}" + "".join(f"{cell:>12}" for cell in cells))


def main(corpus: Path = CORPUS) -> None:
    print_costs()
    if corpus.is_dir():
        print_flagged(corpus)
    else:
        print(f"\nNo runs were judged: there is no folder {corpus}.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:2]))
