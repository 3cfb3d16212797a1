"""Estimates, from the forks so far, where along a run its chance of success drops.

A place is a point between two calls: place i is just before call i, and the last place is the
run's end. The model is a hidden Markov chain along the run, whose state is the chance of success.
That is constant except for a few jumps. Whole paths of the chain are sampled, and the cause in a
path is its largest drop.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import entr

Array = np.ndarray[Any, Any]
NO_DROP = -1

# The chance of success is one of these rates. The next two arrays are prior weights on them.
_RATES = np.array([0.004, 0.04, 0.1, 0.2, 0.3, 0.42, 0.55, 0.68, 0.8, 0.9, 0.98])
_AT_FIRST = np.array([3.0, 0.3, 0.5, 1, 1, 1, 1, 1, 1, 1, 1.5])
_AFTER_A_DROP = np.array([8.0, 1, 1, 1, 0.6, 0.5, 0.4, 0.3, 0.2, 0, 0])
_LEAST_DROP = 0.09
# These are the odds of each jump over a whole run. A rise is a risky step that went right.
_FIRST_DROP, _FURTHER_DROP, _RISE = 4.0, 0.4, 0.15
_PATHS = 3000
_MOST_CANDIDATES = 256


def _jumps() -> Array:
    """Return the odds of a jump between states. A state is a rate, and whether it has dropped."""
    change = _RATES[None, :] - _RATES[:, None]
    down, up = (change <= -_LEAST_DROP) * _AFTER_A_DROP, (change >= _LEAST_DROP) * 1.0
    up[0] = 0  # A run that is lost stays lost.
    down, up = (w / np.maximum(w.sum(1, keepdims=True), 1e-12) for w in (down, up))
    return np.block([[_RISE * up, _FIRST_DROP * down], [0 * up, _FURTHER_DROP * down + _RISE * up]])


_JUMPS, _STATES = _jumps(), np.tile(_RATES, 2)


class Posterior:
    """`counts` has the successes and the runs at each place that has been tried."""

    def __init__(
        self, calls: int, counts: Mapping[int, tuple[int, int]], rng: np.random.Generator
    ) -> None:
        self._calls = calls
        self._places = places = np.array(sorted({0, calls, *counts}))
        self._rates = _STATES[self._draw(counts, rng)]
        """The rate of each sampled path at each of those places."""
        self._jumps_after = rng.integers(places[:-1], places[1:], (_PATHS, len(places) - 1))
        drops, paths = -np.diff(self._rates), np.arange(_PATHS)
        largest = (drops + rng.random(drops.shape) * 1e-6).argmax(1)
        self._causes = np.where(drops.max(1) > 0, self._jumps_after[paths, largest], NO_DROP)
        shares = np.bincount(self._causes + 1, minlength=calls + 1) / _PATHS
        self.no_drop, self.cause = float(shares[0]), shares[1:]
        """The chance that each call is the cause."""
        self.drop = np.bincount(self._jumps_after[drops > 0], minlength=calls) / _PATHS
        """The chance that there is a drop at each call, be it the largest or not."""
        self.several = float(((drops > 0).sum(1) > 1).mean())

    def _draw(self, counts: Mapping[int, tuple[int, int]], rng: np.random.Generator) -> Array:
        """Sample paths by forward filtering and backward sampling."""
        stay = np.eye(len(_STATES))
        moves = [stay + _JUMPS * gap / self._calls for gap in np.diff(self._places)]
        belief, beliefs = np.concatenate([_AT_FIRST, 0 * _AT_FIRST]), []
        for place, move in zip(self._places, [stay, *moves], strict=True):
            passed, runs = counts.get(int(place), (0, 0))
            fit = passed * np.log(_STATES) + (runs - passed) * np.log1p(-_STATES)
            belief = belief @ move * np.exp(np.maximum(fit - fit.max(), -200))
            beliefs.append(belief := belief / belief.sum())
        states = [rng.choice(len(_STATES), _PATHS, p=belief)]
        for belief, move in zip(beliefs[-2::-1], moves[::-1], strict=True):
            weights = (move.T * belief).cumsum(1)[states[-1]]
            states.append((weights < rng.random((_PATHS, 1)) * weights[:, -1:]).sum(1))
        return np.array(states[::-1]).T

    def most_informative(self, count: int) -> list[int]:
        """Return the places at which forks have the highest expected information gain."""
        places = np.arange(self._calls + 1)
        if len(places) > _MOST_CANDIDATES:
            found = np.quantile(self._causes.clip(0), np.linspace(0, 1, _MOST_CANDIDATES // 2))
            places = np.unique([0, self._calls, *found.astype(int), *(found.astype(int) + 1)])
        stretch = (
            np.minimum(np.searchsorted(self._places, places, "right"), len(self._places) - 1) - 1
        )
        is_past = self._jumps_after[:, stretch] < places
        rates = np.where(is_past, self._rates[:, stretch + 1], self._rates[:, stretch])
        order = np.argsort(self._causes)
        _, starts, sizes = np.unique(self._causes[order], return_index=True, return_counts=True)
        by_cause = np.add.reduceat(rates[order], starts) / sizes[:, None]
        gain = _entropy(rates.mean(0)) - sizes / _PATHS @ _entropy(by_cause)
        chosen = []
        for _ in range(count):
            chosen.append(int(places[best := gain.argmax()]))
            gain[best] *= 0.6  # A second fork there tells less than the first.
        return chosen


def _entropy(chance: Array) -> Array:
    found: Array = entr(chance) + entr(1 - chance)
    return found
