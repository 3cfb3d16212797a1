"""How a run of an experiment ended, and whether that is the agent's doing."""

import re
from typing import Literal

from agentsim.adapters.common.runs import CAPPED
from agentsim.engine.gate import causes_of
from agentsim.errors import describe
from agentsim.simulator.controls import core_of
from agentsim.simulator.simulator import Simulator

Ending = Literal[
    "finished", "aborted", "capped", "unfinished", "crashed", "outage", "lost", "over budget"
]
NOT_COUNTED = ("outage", "lost", "over budget")

_STATUS_IN = ("status_code", "status", "code")
_REFUSALS = (401, 403, 408, 429)
_OUT_OF_REACH = re.compile(r"RateLimit|Connect|Timeout|Overloaded|ServiceUnavailable")
# Our own client keeps nothing of the SDK's error, which may quote the key.
_IN_OUR_WORDS = re.compile(r"ModelError: .*(HTTP (40[138]|429|5\d\d)|timed out|connection failed)")


def ending_of(sim: Simulator, since: int, was_aborted: bool) -> tuple[Ending, str | None]:
    """Only events from row `since` on are this run's own."""
    session = core_of(sim).session
    if sim.status == "failed":
        failure = None if session.turns.crash else sim.error
        return "outage" if any(map(_is_an_outage, causes_of(failure))) else "crashed", sim.reason
    if sim.status not in ("idle", "aborted"):
        return "unfinished", sim.reason
    if was_aborted:
        return "aborted", None
    for event in sim.events[since:]:
        if event.kind == "error" and not event.depth and (event.text or "").startswith(CAPPED):
            return "capped", event.text
    user = None if session.turns.has_said_goodbye else session.gate.settings.user
    if user is not None and session.gate.book.turn >= user.max_turns:
        return "capped", f"The user had not ended it after max_turns={user.max_turns}."
    return "finished", None


def _is_an_outage(error: BaseException) -> bool:
    statuses = (getattr(error, name, None) for name in _STATUS_IN)
    if (status := next((s for s in statuses if isinstance(s, int)), None)) is not None:
        return status in _REFUSALS or status >= 500
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return bool(_OUT_OF_REACH.search(names) or _IN_OUR_WORDS.match(describe(error)))
