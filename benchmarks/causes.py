"""How well `find_cause` finds planted causes, beside two plainer searches.

    python -m benchmarks.causes [--cases 8] [--llama URL]

The search runs real forks, and is told only the failed run and `success`. The other two draw each
fork's outcome from the planted chances, as running them all would take hours.
"""

import argparse
import itertools
import random
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentsim import Agent, OpenAIModel, Simulator, call, find_cause, trials

LENGTHS = (8, 20, 50, 200)
EVERY_STEP, BISECTION = 20, 6  # forks at each step that they try


@dataclass(frozen=True)
class Kind:
    goes_right: float = 0.6
    in_a_tool: bool = False
    helpers: int = 0
    judge_errs: float = 0.0
    recovers: float = 0.0
    causes: int = 1


KINDS = {
    "a model's reply": Kind(),
    "a tool's result": Kind(in_a_tool=True),
    "parallel sub-agents": Kind(helpers=2),
    "a noisy success": Kind(judge_errs=0.1),
    "right one time in five": Kind(goes_right=0.2),
    "sometimes recovers": Kind(recovers=0.15),
    "two causes": Kind(causes=2),
    "none: always fails": Kind(goes_right=0.0, causes=0),
    "none: a coin for a judge": Kind(judge_errs=0.5, causes=0),
}


class Planted:
    """An agent of about `steps` steps. With two causes, either's going right is half the battle."""

    def __init__(self, kind: Kind, steps: int, chance: random.Random) -> None:
        self.kind, self._chance = kind, chance
        self._rounds = max(2, (steps - 1) // 2 // max(1, kind.helpers) - bool(kind.helpers))
        self._risky = chance.sample(range(self._rounds), max(1, kind.causes))

    def agent(self) -> Agent:
        if not self.kind.helpers:
            return self._worker("worker", True)

        async def boss(chat: Any) -> Any:
            asks = [call(f"helper_{n}", request="Go.") for n in range(self.kind.helpers)]
            return "Done." if chat.position else asks

        helpers = [self._worker(f"helper_{n}", n == 1) for n in range(self.kind.helpers)]
        return Agent(boss, tools=[helper.as_tool() for helper in helpers])

    def _worker(self, name: str, is_risky: bool) -> Agent:
        kind = self.kind

        def drawn(n: int, chance: random.Random) -> str:
            is_bad = is_risky and n in self._risky and chance.random() >= kind.goes_right
            return "bad" if is_bad else "good"

        async def work(n: int, way: str) -> str:
            return drawn(n, self._chance) if kind.in_a_tool else way

        async def model(chat: Any) -> Any:
            if (n := chat.position) == self._rounds:
                return "Mended." if chat.random.random() < kind.recovers else "Done."
            return call("work", n=n, way="good" if kind.in_a_tool else drawn(n, chat.random))

        return Agent(model, tools=[work], name=name)

    def _bad(self, run: Any) -> list[Any]:
        return [event for event in run.events if event.output == "bad"]

    def success(self, run: Any) -> bool:
        is_right = self._chance.random() >= len(self._bad(run)) / max(1, self.kind.causes)
        is_right |= run.events[-1].text == "Mended."
        return is_right != (self._chance.random() < self.kind.judge_errs)

    def failed(self) -> tuple[Simulator, list[int]]:
        """A run in which each risky step went wrong, and those steps."""
        while True:
            sim = Simulator(self.agent(), seed=self._chance.randrange(10**9), repeats=None)
            sim.run("Go.")
            if len(bad := self._bad(sim)) == len(self._risky) and sim.events[-1].text == "Done.":
                asked_at = {e.step: e.model_step for e in sim.events if e.kind == "function_call"}
                steps = [e.step if self.kind.in_a_tool else asked_at[e.step] for e in bad]
                return sim, steps[: self.kind.causes]
            sim.close()

    def chance_before(self, step: int, causes: Sequence[int], last: int) -> float:
        kind = self.kind
        right = statistics.mean([kind.goes_right * (step <= at) for at in causes] or [0])
        right += (1 - right) * kind.recovers * (step <= last)
        return right + (1 - 2 * right) * kind.judge_errs


class Answer(NamedTuple):
    step: int | None
    forks: int
    calls: int
    confidence: float = 0.0


Fork = Callable[[int], tuple[bool, int]]
"""From a step: whether it went right, and the model calls that it took."""


def _tried(fork: Fork, step: int, times: int, spent: list[int]) -> int:
    outcomes = [fork(step) for _ in range(times)]
    spent += [calls for _, calls in outcomes]
    return sum(passed for passed, _ in outcomes)


def at_every_step(steps: Sequence[int], fork: Fork) -> Answer:
    """The split that parts the rates most surely, if it parts them by a tenth."""
    spent: list[int] = []
    rates = [_tried(fork, step, EVERY_STEP, spent) / EVERY_STEP for step in steps]
    sums, count = [0.0, *itertools.accumulate(rates)], len(rates)
    drops = {n: sums[n] / n - (sums[-1] - sums[n]) / (count - n) for n in range(1, count)}
    best = max(drops, key=lambda n: drops[n] * (n * (count - n)) ** 0.5)
    return Answer(steps[best - 1] if drops[best] >= 0.1 else None, len(spent), sum(spent))


def by_bisection(steps: Sequence[int], fork: Fork) -> Answer:
    """The last step from which any fork goes right."""
    spent: list[int] = []
    low, high = -1, len(steps) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (middle, high) if _tried(fork, steps[middle], BISECTION, spent) else (low, middle)
        )
    return Answer(steps[low] if low >= 0 else None, len(spent), sum(spent))


def one_case(kind: Kind, length: int, seed: str) -> tuple[list[int], list[Answer]]:
    """The planted steps, and what each of the three searches says."""
    chance = random.Random(seed)
    planted = Planted(kind, length, chance)
    sim, causes = planted.failed()
    with sim:
        found = find_cause(sim, planted.success, allow_real=True, seed=seed, progress=False)
        asked = sorted({event.model_step for event in sim.events if event.model_step})

    def fork(step: int) -> tuple[bool, int]:
        passed = chance.random() < planted.chance_before(step, causes, asked[-1])
        return passed, sum(at >= step for at in asked)

    steps = range(1, asked[-1] + 2)
    ours = Answer(found.step, found.runs, found.model_calls, found.confidence)
    return causes, [ours, at_every_step(steps, fork), by_bisection(steps, fork)]


def _line(label: str, cases: Sequence[tuple[list[int], list[Answer]]]) -> None:
    cells = []
    for search in range(3):
        answers = [(causes, found[search]) for causes, found in cases]
        right = sum(a.step in causes if causes else a.step is None for causes, a in answers)
        forks, calls = (statistics.mean(a[field] for _, a in answers) for field in (1, 2))
        cells.append(f"{right / len(cases):6.0%} {forks:6.0f} {calls:7.0f}")
    print(f"{label:<26}{len(cases):4}  {'  |'.join(cells)}", flush=True)


def planted_causes(each: int) -> None:
    print(f"{'right, forks, model calls':<32}{'find_cause':>20}{'every step':>24}{'bisection':>24}")
    by_length, everything = defaultdict(list), []
    for name, kind in KINDS.items():
        cases = []
        for length, number in itertools.product(LENGTHS, range(each)):
            try:
                cases.append(case := one_case(kind, length, f"{name} {length} {number}"))
            except ValueError as error:  # A judge that errs may call the run a success each time.
                if "succeeded" not in str(error):
                    raise
                continue
            by_length[length] += [case] * (kind.causes == 1)
        _line(name, cases)
        everything += cases
    for length, cases in by_length.items():
        _line(f"one cause, {length} steps", cases)
    _line("one cause", [case for cases in by_length.values() for case in cases])
    named = [(causes, found[0]) for causes, found in everything if found[0].step is not None]
    right = sum(answer.step in causes for causes, answer in named)
    claimed = statistics.mean(answer.confidence for _, answer in named)
    print(f"Of {len(named)} steps that it named, {right} were right. It claimed {claimed:.1%}.")


def on_a_real_model(url: str, runs: int) -> None:
    def find_order(order_id: str) -> dict[str, str]:
        """Look up an order."""
        return {"status": "shipped"} if order_id == "A17" else {"error": "no such order"}

    def right(run: Any) -> bool:
        return "shipped" in run.result and any(
            e.output == {"status": "shipped"} for e in run.events
        )

    options = {"temperature": 0.8, "max_tokens": 80}
    agent = Agent(
        OpenAIModel("smol", base_url=url, tool_calls="json", options=options), tools=[find_order]
    )
    quiet: Any = {"progress": False, "concurrency": 2, "max_steps": 8, "allow_real": True}
    results = trials(agent, "Where is order A17?", n=EVERY_STEP, success=right, **quiet)
    print(results.outcome.value_counts(), flush=True)
    for bad in results.failures[:runs]:
        print(found := find_cause(bad, right, agent=agent, **quiet))
        rates = {}
        for step in range(1, bad.events[-1].step + 1):
            with Simulator.resume(bad, agent, at=step) as sim:
                rates[step] = int(trials(sim, n=EVERY_STEP, success=right, **quiet).success.sum())
        print(
            f"{found.model_calls} model calls. Right of {EVERY_STEP}, by step: {rates}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="How well find_cause finds planted causes.")
    parser.add_argument("--cases", type=int, default=8, help="of each kind and length")
    parser.add_argument(
        "--llama", metavar="URL", help="try so many failures of this server's model"
    )
    given = parser.parse_args()
    on_a_real_model(given.llama, given.cases) if given.llama else planted_causes(given.cases)


if __name__ == "__main__":
    main()
