"""Rates and their intervals. Each function takes a sequence with one entry for each task.

The tests check each interval's coverage by seeded simulation.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from agentsim.experiments.tally import Counts, Tally

_UPPER = 0.975


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def rate(counts: Sequence[Counts]) -> Estimate:
    """Estimate the rate of success.

    The trials of one task are correlated, so with several tasks, the tasks are the sample.
    """
    if not counts:
        return Estimate(math.nan, math.nan, math.nan)
    rates = np.array([successes / runs for successes, runs in counts])
    mean, tasks = float(rates.mean()), len(rates)
    if tasks == 1:
        return Estimate(
            mean, *map(float, stats.binomtest(*counts[0]).proportion_ci(method="wilson"))
        )
    # This is Wilson's interval for the effective sample size of Korn and Graubard.
    if np.ptp(rates):
        size = mean * (1 - mean) / float(stats.sem(rates)) ** 2
    else:
        size = tasks if mean in (0, 1) else sum(runs for _, runs in counts)
    weight = float(stats.t.ppf(_UPPER, tasks - 1)) ** 2 / size
    middle = (mean + weight / 2) / (1 + weight)
    half = math.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    return Estimate(mean, max(0.0, middle - half), min(1.0, middle + half))


def difference(before: Sequence[Counts], after: Sequence[Counts]) -> Estimate:
    """Estimate `after` minus `before`. Both have the same tasks in the same order."""
    a, b = rate(before), rate(after)
    gain = b.value - a.value
    gains = np.array([y / m - x / n for (x, n), (y, m) in zip(before, after, strict=True)])
    if np.ptp(gains) > 1e-12:
        low, high = stats.ttest_1samp(gains, 0).confidence_interval()
        return Estimate(gain, max(-1.0, float(low)), min(1.0, float(high)))
    # This is Newcombe's interval, widened by half a count because counts are whole numbers.
    # Without that, it tells equal rates apart up to 8 times in 100.
    spare = sum(0.25 / sum(runs for _, runs in counts) for counts in (before, after))
    below = math.hypot(b.value - b.low, a.high - a.value) + spare
    above = math.hypot(b.high - b.value, a.value - a.low) + spare
    return Estimate(gain, max(-1.0, gain - below), min(1.0, gain + above))


def bounded_difference(before: Sequence[Tally], after: Sequence[Tally]) -> Estimate:
    """Estimate the difference, with an interval that holds however the missing runs had ended."""
    pairs = zip(before, after, strict=True)
    known = [(a.known, b.known) for a, b in pairs if a.counted and b.counted]
    found = difference(*zip(*known, strict=True)) if known else Estimate(math.nan, 1, -1)
    if not any(tally.missing for tally in (*before, *after)):
        return found
    low, high = _lowest_difference(before, after), -_lowest_difference(after, before)
    return Estimate(found.value, min(low, found.low), max(high, found.high))


def _lowest_difference(before: Sequence[Tally], after: Sequence[Tally]) -> float:
    lowest = difference([a.best for a in before], [b.worst for b in after]).low
    if (tasks := len(before)) == 1:
        return lowest
    # A run that ends well can also lower a t interval, by making the tasks differ more. So take
    # the least mean with the most spread.
    pairs = list(zip(before, after, strict=True))
    least = np.array([np.divide(*b.worst) - np.divide(*a.best) for a, b in pairs])
    most = np.array([np.divide(*b.best) - np.divide(*a.worst) for a, b in pairs])
    middle = (least + most).mean() / 2
    spread = np.maximum((least - middle) ** 2, (most - middle) ** 2).sum() / (tasks - 1)
    bound = least.mean() - stats.t.ppf(_UPPER, tasks - 1) * math.sqrt(spread / tasks)
    return max(-1.0, min(lowest, float(bound)))


def pass_k(counts: Sequence[Counts]) -> list[float]:
    """Return, for each k from 1, the mean chance that k trials of a task all succeed."""
    successes, runs = np.array(counts).reshape(-1, 2).T
    return [
        float(np.mean(stats.hypergeom.pmf(k, runs, successes, k)))
        for k in range(1, min(runs, default=0) + 1)
    ]
