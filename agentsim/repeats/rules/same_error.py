"""One tool, failing in the same way again and again."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from agentsim.log.failures import same_failure
from agentsim.log.values import shorten
from agentsim.repeats.rules.interface import WINDOW, Finding, Rule, SeenCall, check_range


@dataclass(frozen=True)
class SameError(Rule):
    """A tool gives the same error `times` times, whatever the arguments, and never works between.

    Or one call does, as a failing command may between edits, while the tool's other calls work.
    It counts across user turns. Calls of one parallel batch count once, since the model had not
    yet seen the error.
    """

    times: int = 3
    _: KW_ONLY
    enforce: bool = False
    name = "same_error"

    def __post_init__(self) -> None:
        check_range("times", self.times, 2, WINDOW)

    def on_output(self, call: SeenCall, recent: Sequence[SeenCall]) -> Finding | None:
        if not call.failed:
            return None
        same: list[SeenCall] = []
        has_worked = False
        for seen in reversed(recent):
            if seen.tool != call.tool or not seen.answered:
                continue
            if not seen.failed:
                if seen.key == call.key:
                    break
                if not has_worked and len(same) < self.times:
                    same = [earlier for earlier in same if earlier.key == call.key]
                has_worked = True
            elif (not has_worked or seen.key == call.key) and same_failure(
                seen.output, call.output
            ):
                same.append(seen)
        attempts = len({seen.model_step or seen.step for seen in same})
        if attempts < self.times or call.streak >= len(same):  # The guard reports streaks.
            return None
        return Finding(
            f"{shorten(call.tool, 60)} failed {len(same)} times with the same error: "
            f"{_gist(call.output)}",
            [seen.step for seen in reversed(same)],
        )


def _gist(output: Any) -> str:
    """Return the error in a line, without writing out a large value."""
    if isinstance(output, dict):
        shown = list(output.items())[:20] if "error" not in output else [("error", output["error"])]
        output = {k: v[:120] if isinstance(v, str) else v for k, v in shown}
    return shorten(output, 120)
