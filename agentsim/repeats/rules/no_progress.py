"""Calls that only ask again what has been answered."""

import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from agentsim.log.values import shorten
from agentsim.repeats.rules.interface import WINDOW, Finding, Rule, SeenCall, check_range
from agentsim.repeats.rules.wording import are_close, tells_something, words_of


@dataclass(frozen=True)
class NoProgress(Rule):
    """`times` calls in a row, in any order, each repeat one of this turn and get the same result.

    Anything new, a call or a result, starts the count again. So does paging, or an action.
    It also notices calls that differ only in the wording of one field, and get the same result,
    and twice as many that are nearly the same and get one result that is no mere confirmation.
    """

    times: int = 4
    _: KW_ONLY
    enforce: bool = False
    name = "no_progress"

    def __post_init__(self) -> None:
        check_range("times", self.times, 2, WINDOW // 2)

    def on_output(self, call: SeenCall, recent: Sequence[SeenCall]) -> Finding | None:
        if call.repeats is None and not self.enforce and len(recent) >= self.times:
            return self._reworded(call, recent) or self._varied(call, recent)
        # Every cycle makes no progress too, and need not be reported twice.
        if call.repeats is None or (call.reported and not self.enforce):
            return None
        stale: list[SeenCall] = []
        for seen in reversed(recent):
            if seen.answered:
                if seen.repeats is None or seen.turn != call.turn:
                    break
                stale.append(seen)
        # One batch that reads several things again is a re-check, and the guard reports streaks.
        attempts = len({seen.model_step or seen.step for seen in stale})
        if len(stale) < self.times or attempts < 2 or call.streak > len(stale):
            return None
        tools = shorten(", ".join(dict.fromkeys(seen.tool for seen in reversed(stale))), 120)
        return Finding(
            f"{len(stale)} calls in a row ({tools}) were made before, with the same results.",
            sorted({step for seen in stale for step in (seen.step, seen.repeats) if step}),
            count=len(stale),
        )

    def _reworded(self, call: SeenCall, recent: Sequence[SeenCall]) -> Finding | None:
        if recent[-2].output != call.output or call.failed or call.streak > 1 or not call.output:
            return None
        if (field := _reworded_field(recent[-2], call)) is None:
            return None
        earlier = itertools.islice(reversed(recent), 1, None)
        alike = itertools.takewhile(lambda seen: _reworded_field(seen, call) == field, earlier)
        calls = [call, *alike]
        phrases = sum(
            " " in seen.arguments[field] for seen in calls
        )  # Ids and paths have no spaces.
        attempts = len({seen.model_step or seen.step for seen in calls})
        if attempts < self.times or 2 * phrases < len(calls):
            return None
        return Finding(
            f"{shorten(call.tool, 60)} was called {len(calls)} times in a row with the same "
            f"result, and only the words in {field!r:.60} differed. If they do not count, add "
            "that field to RepeatPolicy(ignore=...).",
            sorted(seen.step for seen in calls),
        )

    def _varied(self, call: SeenCall, recent: Sequence[SeenCall]) -> Finding | None:
        if call.failed:  # That is for `SameError` to report.
            return None
        calls = list(itertools.takewhile(lambda seen: _ends_alike(seen, call), reversed(recent)))
        if len(calls) < 2 * self.times or not tells_something(call.output):
            return None
        words = words_of(call.arguments)
        calls = list(itertools.takewhile(lambda s: are_close(words, words_of(s.arguments)), calls))
        if len({seen.model_step or seen.step for seen in calls}) < 2 * self.times:
            return None
        return Finding(
            f"{shorten(call.tool, 60)} was called {len(calls)} times in a row with nearly the same "
            "arguments, and gave the same result each time.",
            sorted(seen.step for seen in calls),
        )


def _ends_alike(earlier: SeenCall, call: SeenCall) -> bool:
    return (earlier.tool, earlier.turn, earlier.output) == (call.tool, call.turn, call.output)


def _reworded_field(earlier: SeenCall, call: SeenCall) -> str | None:
    """Return the one argument that differs, if it is text in both and is not the only one."""
    ours, theirs = call.arguments, earlier.arguments
    if not _ends_alike(earlier, call):
        return None
    if not (isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys()):
        return None
    if len(ours) < 2 or len(unlike := [name for name in ours if ours[name] != theirs[name]]) != 1:
        return None
    is_text = all(type(side[unlike[0]]) is str for side in (ours, theirs))
    return str(unlike[0]) if is_text else None
