"""Counts of runs. A run that says nothing about the agent is missing, and is not counted."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

Counts = tuple[int, int]
"""The number of successes, and the number of runs."""


class Tally(NamedTuple):
    """Counts a group of runs. `missing` has the outcome of each run that is not counted."""

    passed: int = 0
    counted: int = 0
    missing: tuple[str, ...] = ()
    first_reason: str | None = None
    """Why the first missing run ended."""

    def plus(self, success: bool | None, outcome: str, reason: str | None = None) -> "Tally":
        if success is not None:
            return self._replace(passed=self.passed + success, counted=self.counted + 1)
        first_reason = self.first_reason or reason or outcome
        return self._replace(missing=(*self.missing, outcome), first_reason=first_reason)

    @property
    def runs(self) -> int:
        return self.counted + len(self.missing)

    @property
    def known(self) -> Counts:
        return self.passed, self.counted

    @property
    def worst(self) -> Counts:
        """The counts if every missing run had failed."""
        return self.passed, self.runs

    @property
    def best(self) -> Counts:
        """The counts if every missing run had passed."""
        return self.passed + len(self.missing), self.runs


def describe_missing(tallies: Iterable[Tally]) -> str:
    """Return text such as "4 of 80 runs are missing (3 outage, 1 lost)", or "" if none is."""
    tallies = list(tallies)
    causes = Counter(outcome for tally in tallies for outcome in tally.missing)
    why = ", ".join(f"{times} {outcome}" for outcome, times in causes.most_common())
    runs, verb = sum(tally.runs for tally in tallies), "is" if causes.total() == 1 else "are"
    return f"{causes.total()} of {runs} runs {verb} missing ({why})" if causes else ""
