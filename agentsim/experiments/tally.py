"""Counts of runs, with those that say nothing of the agent kept apart."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple


class Tally(NamedTuple):
    """The runs of one task. `missing` names the outcome of each that is not counted."""

    passed: int = 0
    counted: int = 0
    missing: tuple[str, ...] = ()

    def plus(self, success: bool | None, outcome: str) -> "Tally":
        if success is None:
            return self._replace(missing=(*self.missing, outcome))
        return self._replace(passed=self.passed + success, counted=self.counted + 1)

    @property
    def known(self) -> tuple[int, int]:
        return self.passed, self.counted

    @property
    def worst(self) -> tuple[int, int]:
        """The counts if every missing run had failed."""
        return self.passed, self.counted + len(self.missing)

    @property
    def best(self) -> tuple[int, int]:
        return self.passed + len(self.missing), self.counted + len(self.missing)


def describe_missing(tallies: Iterable[Tally]) -> str:
    """Return text such as "4 of 80 runs are missing (3 outage, 1 lost)", or "" if none is."""
    tallies = list(tallies)
    causes = Counter(outcome for tally in tallies for outcome in tally.missing)
    why = ", ".join(f"{times} {outcome}" for outcome, times in causes.most_common())
    runs, verb = sum(tally.worst[1] for tally in tallies), "is" if causes.total() == 1 else "are"
    return f"{causes.total()} of {runs} runs {verb} missing ({why})" if causes else ""
