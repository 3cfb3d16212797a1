"""Mocks that change from call to call.

They hold no state. The simulator counts their uses, so two simulators can share one, and a fork
carries on from the right place.
"""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from agentsim.errors import MockError


class ReadyMade:
    def pick(self, use: int, run_seed: str) -> tuple[Any, float]:
        """Return the mock for use number `use` (from 0), and the seconds to wait first."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class _Sequence(ReadyMade):
    results: tuple[Any, ...]

    def pick(self, use: int, run_seed: str) -> tuple[Any, float]:
        return self.results[min(use, len(self.results) - 1)], 0

    def __repr__(self) -> str:
        return f"sequence({', '.join(map(shown, self.results))})"


@dataclass(frozen=True, repr=False)
class _Delayed(ReadyMade):
    result: Any
    seconds: float

    def pick(self, use: int, run_seed: str) -> tuple[Any, float]:
        return self.result, self.seconds

    def __repr__(self) -> str:
        return f"delayed({shown(self.result)}, seconds={self.seconds!r})"


@dataclass(frozen=True, repr=False)
class _Flaky(ReadyMade):
    result: Any
    rate: float
    error: Any
    seed: int | None

    def pick(self, use: int, run_seed: str) -> tuple[Any, float]:
        seed = run_seed if self.seed is None else self.seed
        fails = random.Random(f"{seed}:{use}").random() < self.rate
        return self.error if fails else self.result, 0

    def __repr__(self) -> str:
        result, error = shown(self.result), shown(self.error)
        return f"flaky({result}, rate={self.rate!r}, error={error}, seed={self.seed!r})"


@dataclass(frozen=True, repr=False)
class OneOf(ReadyMade):
    options: Mapping[str, Any]

    def pick(self, use: int, run_seed: str) -> tuple[Any, float]:
        return next(iter(self.options.values())), 0

    def __repr__(self) -> str:
        return (
            f"one_of({', '.join(f'{name}={shown(mock)}' for name, mock in self.options.items())})"
        )


def shown(mock: Any) -> str:
    """Return a mock as text. A callable is shown by its name, never by its address."""
    while isinstance(mock, partial):
        mock = mock.func
    return getattr(mock, "__name__", type(mock).__name__) if callable(mock) else repr(mock)


def length_of(mock: Any) -> int | None:
    """Return how many results a `sequence` has, or None for any other mock."""
    return len(mock.results) if isinstance(mock, _Sequence) else None


def sequence(*results: Any) -> ReadyMade:
    """A mock that gives each result in turn, then repeats the last. A result may be any mock."""
    if not results:
        raise MockError("sequence() needs at least one result.")
    return _Sequence(results)


def delayed(result: Any, seconds: float) -> ReadyMade:
    """A mock that waits, and then gives `result`, which may be any mock."""
    if not isinstance(seconds, int | float) or math.isnan(seconds) or seconds < 0:
        raise MockError(f"seconds must be a number from 0 up, not {seconds!r}.")
    return _Delayed(result, seconds)


def flaky(
    result: Any,
    rate: float = 0.5,
    *,
    error: BaseException | type[BaseException] | None = None,
    seed: int | None = None,
) -> ReadyMade:
    """A mock that raises `error` with probability `rate`, and otherwise gives `result`.

    Each trial draws a pattern from its own seed. Elsewhere, or with a `seed`, the pattern is fixed.
    """
    if not isinstance(rate, int | float) or not 0 <= rate <= 1:
        raise MockError(f"rate must be from 0 to 1, not {rate!r}.")
    if error is None:
        error = ConnectionError("the service did not answer")
    return _Flaky(result, rate, error, seed)


def one_of(**options: Any) -> ReadyMade:
    """Named mocks for one tool, to choose from in the panel. The first starts switched on."""
    if not options:
        raise MockError("one_of() needs at least one named mock.")
    return OneOf(options)
