"""A place where a replay differs from its recording."""

from dataclasses import dataclass, field
from typing import Any, Literal

from agentsim.log.drift import Drift, drift
from agentsim.log.values import shorten

Cause = Literal["message", "request", "reply", "approval", "output"]


@dataclass(frozen=True)
class Divergence:
    """A place where a replay differs from its recording."""

    step: int
    what: str
    expected: Any
    got: Any
    cause: Cause = field(default="output", repr=False, compare=False)
    """Which part of the step differs. A fork has the divergence if its past has that part."""

    @property
    def path(self) -> str:
        """The first field that differs, as in `.flights[0].price`; empty for a whole value."""
        return self._drift.path

    @property
    def _drift(self) -> Drift:
        return drift(self.expected, self.got) or Drift("", self.expected, self.got)

    def __str__(self) -> str:
        path, expected, got = self._drift
        return (
            f"At step {self.step}, {self.what} differs from the recording"
            f"{path and ' at ' + shorten(path, 200)}. "
            f"Expected: {shorten(expected, 300)}. Got: {shorten(got, 300)}."
        )
