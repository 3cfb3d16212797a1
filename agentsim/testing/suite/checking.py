"""`Suite.check`, for one conversation."""

from collections.abc import Collection
from typing import NamedTuple

from agentsim.errors import AgentSimError
from agentsim.log.edited_requests import first_edited_request
from agentsim.log.likeness import as_diff
from agentsim.recording import Recording, finished
from agentsim.secrets import hide
from agentsim.testing.suite.folder import Entry
from agentsim.testing.suite.replaying import Difference, Today, departure


class Checked(NamedTuple):
    difference: Difference
    replay: Recording | None = None


def check(today: Today, entry: Entry, real_tools: Collection[str]) -> Checked:
    if entry.recording is None:
        return Checked(Difference("unreadable", None, entry.problem))
    try:
        sim = today.replay(entry.recording, real_tools)
    except AgentSimError as refusal:
        return Checked(Difference("diverged", 1, hide(str(refusal))))
    with sim:
        error = None
        try:
            sim.run(max_steps=None)
        except AgentSimError as stop:
            error = stop
        difference, replay = departure(sim, entry.recording, today.ignored, error), finished(sim)
    if difference is None and (edited := first_edited_request(replay.events, today.ignored)):
        difference = Difference("request changed", edited[0], "\n".join(as_diff(edited[1])))
    return Checked(difference or Difference("same"), replay)
