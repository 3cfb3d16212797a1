"""How a run of an experiment ended, and whether that is the agent's doing."""

from typing import Literal

from agentsim.engine.outages import is_outage
from agentsim.simulator.controls import core_of
from agentsim.simulator.simulator import Simulator

Ending = Literal[
    "finished", "aborted", "capped", "unfinished", "crashed", "outage", "lost", "over budget"
]
NOT_COUNTED = ("outage", "lost", "over budget")


def ending_of(sim: Simulator, since: int, was_aborted: bool) -> tuple[Ending, str | None]:
    """Only events from row `since` on are this run's own."""
    session = core_of(sim).session
    if sim.status == "failed":
        failure = None if session.turns.crash else sim.error
        return "outage" if is_outage(failure) else "crashed", sim.reason
    if sim.status not in ("idle", "aborted"):
        return "unfinished", sim.reason
    if was_aborted:
        return "aborted", None
    for event in sim.events[since:]:
        if event.kind == "error" and not event.depth and event.data == {"ending": "capped"}:
            return "capped", event.text
    user = None if session.turns.has_said_goodbye else session.gate.settings.user
    if user is not None and session.gate.book.turn >= user.max_turns:
        return "capped", f"The user had not ended it after max_turns={user.max_turns}."
    return "finished", None
