"""Statements about rates that hold however the uncounted runs had ended."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from agentsim.experiments.tally import Tally, describe_missing

Bounds = list[tuple[int, tuple[float, float]]]
"""Each k, with the least and the most that pass^k can be."""

_MOST_K_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Comparison:
    """How much more often the second variant succeeds, with the 95% interval of that.

    The interval holds however the runs that are not counted had ended.
    """

    difference: float
    low: float
    high: float
    text: str

    def __repr__(self) -> str:
        return self.text


def compared(a: str, b: str, before: Sequence[Tally], after: Sequence[Tally]) -> Comparison:
    from agentsim.experiments.statistics import bounded_difference

    gain, low, high = bounded_difference(before, after)
    points = "not known" if math.isnan(gain) else f"{gain * 100:+.0f} points"
    sentences = [f"{b!r} against {a!r}: {points}, from {low * 100:+.0f} to {high * 100:+.0f}."]
    missing = [
        f"For {name!r}, {text}."
        for name, tallies in ((a, before), (b, after))
        if (text := describe_missing(tallies))
    ]
    sentences += missing
    if low > 0 or high < 0:
        sentences.append(f"It is {'better' if low > 0 else 'worse'}.")
    elif missing:
        sentences.append(
            "The interval allows for any ending of those, and does not tell them apart."
        )
    else:
        few = "runs" if len(before) == 1 else "runs or tasks"
        sentences.append(f"There are too few {few} to tell them apart.")
    return Comparison(gain, low, high, " ".join(sentences))


def pass_k_bounds(tasks: Collection[Tally]) -> Bounds:
    from agentsim.experiments.statistics import pass_k

    least, most = pass_k([task.worst for task in tasks]), pass_k([task.best for task in tasks])
    return list(enumerate(zip(least, most, strict=True), 1))


def describe_pass_k(bounds: Bounds) -> str:
    return "  ".join(
        f"pass^{k} {low:.3f}" if low == high else f"pass^{k} {low:.3f} to {high:.3f}"
        for k, (low, high) in bounds[:_MOST_K_SHOWN]
    )
