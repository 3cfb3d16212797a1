"""Calls that only ask again what has been answered."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from agentsim.log.values import shorten
from agentsim.repeats.rules.interface import WINDOW, Finding, Rule, SeenCall, check_range


@dataclass(frozen=True)
class NoProgress(Rule):
    """`times` calls in a row, in any order, each repeat one of this turn and get the same result.

    Anything new, a call or a result, starts the count again. So does paging, or an action.
    """

    times: int = 4
    _: KW_ONLY
    enforce: bool = False
    name = "no_progress"

    def __post_init__(self) -> None:
        check_range("times", self.times, 2, WINDOW // 2)

    def on_output(self, call: SeenCall, recent: Sequence[SeenCall]) -> Finding | None:
        # Every cycle makes no progress too, and need not be reported twice.
        if call.repeats is None or (call.reported and not self.enforce):
            return None
        stale: list[SeenCall] = []
        for seen in reversed(recent):
            if seen.answered:
                if seen.repeats is None or seen.turn != call.turn:
                    break
                stale.append(seen)
        # One batch that reads several things again is a re-check, and a plain run is the guard's.
        attempts = len({seen.model_step or seen.step for seen in stale})
        if len(stale) < self.times or attempts < 2 or call.streak > len(stale):
            return None
        tools = shorten(", ".join(dict.fromkeys(seen.tool for seen in reversed(stale))), 120)
        return Finding(
            f"{len(stale)} calls in a row ({tools}) were made before, with the same results.",
            sorted({step for seen in stale for step in (seen.step, seen.repeats) if step}),
            count=len(stale),
        )
