"""A few calls, over and over in the same order."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from agentsim.log.values import shorten
from agentsim.repeats.rules.interface import WINDOW, Finding, Rule, SeenCall, check_range

_WORD = re.compile(r"[\w.:+-]+")
_DIGIT = re.compile(r"\d")
_MOST_CHANGES = 2
_MOST_VALUES = 200
_LONGEST_TEXT = 2000


@dataclass(frozen=True)
class Cycle(Rule):
    """The same 2 to `max_period` calls, `times` times over in one turn, with nothing new back.

    A result in which only an id or a time has changed is nothing new; the next page of a list is.
    """

    times: int = 3
    _: KW_ONLY
    max_period: int = 5
    enforce: bool = False
    name = "cycle"

    def __post_init__(self) -> None:
        check_range("times", self.times, 2, WINDOW // 2)
        check_range("max_period", self.max_period, 2, WINDOW // self.times)

    def on_call(self, call: SeenCall, recent: Sequence[SeenCall]) -> Finding | None:
        for period in range(2, min(self.max_period, len(recent) // self.times) + 1):
            if recent[-1 - period].key != call.key:
                continue
            if (length := _periodic_length(recent, period)) < period * self.times:
                continue
            calls = list(recent)[-length:]
            if len({seen.key for seen in calls[:period]}) > 1:
                names = " → ".join(shorten(seen.tool, 60) for seen in calls[:period])
                return Finding(
                    f"The same {period} calls ({names}) were made {length // period} times "
                    f"over, a cycle of period {period}.",
                    [seen.step for seen in calls],
                    count=length // period,
                )
        return None


def _periodic_length(recent: Sequence[SeenCall], period: int) -> int:
    """Return how many of the latest calls follow one pattern of `period` calls."""
    turn, length = recent[-1].turn, period
    while length < len(recent):
        earlier, later = recent[-1 - length], recent[-1 - length + period]
        if earlier.key != later.key or earlier.turn != turn or _has_new_result(earlier, later):
            break
        length += 1
    return length


def _has_new_result(earlier: SeenCall, later: SeenCall) -> bool:
    if earlier.progressed or later.progressed:
        return True
    if not (earlier.answered and later.answered) or later.repeats == earlier.step:
        return False
    return not _nearly_equal(earlier.output, later.output)


def _nearly_equal(first: Any, second: Any) -> bool:
    """Return whether two values differ only in a number or two. Large values must be equal."""
    pairs, changes = [(first, second)], 0
    for ours, theirs in pairs:
        if ours == theirs:
            continue
        if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
            if len(pairs) + len(ours) > _MOST_VALUES:
                return False
            pairs += [(value, theirs[key]) for key, value in ours.items()]
        elif (changed := _changed_numbers(ours, theirs)) is None:
            return False
        else:
            changes += changed
    return changes <= _MOST_CHANGES


def _changed_numbers(ours: Any, theirs: Any) -> int | None:
    """Return how many words with a digit differ, or None if anything else differs."""
    if type(ours) in (int, float) and type(theirs) in (int, float):
        return 1
    if not all(isinstance(text, str) and len(text) <= _LONGEST_TEXT for text in (ours, theirs)):
        return None
    words, others = _WORD.findall(ours), _WORD.findall(theirs)
    changed = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
    if len(words) == len(others) and all(_DIGIT.search(word) for pair in changed for word in pair):
        return len(changed) or None
    return None
