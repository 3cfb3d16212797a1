"""`Suite.check`, for one conversation."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from agentsim.errors import AgentSimError
from agentsim.log.edited_requests import first_edited_request
from agentsim.log.likeness import as_diff
from agentsim.recording import Readable, Recording, finished
from agentsim.secrets import hide
from agentsim.testing.suite.folder import Entry
from agentsim.testing.suite.keys import key_missed_in, with_made_up_keys
from agentsim.testing.suite.replaying import Difference, Today, departure


class Checked(NamedTuple):
    difference: Difference
    replay: Recording | None = None


def check(today: Today, entry: Entry, real_tools: Collection[str]) -> Checked:
    if entry.recording is None:
        return Checked(Difference("unreadable", None, entry.problem))
    # A key is made up only when the program asks for it, as one may choose its provider by them.
    keys: list[str] = []
    while True:
        with with_made_up_keys(today.agent, keys) as agent:
            found = _replayed(replace(today, agent=agent), entry.recording, real_tools)
        if found.difference.status != "diverged":
            return found
        complaint = f"{found.difference.text}\n{found.replay.printed if found.replay else ''}"
        if (missed := key_missed_in(complaint, today.agent, keys)) is None:
            return found
        keys.append(missed)


def _replayed(today: Today, recording: Readable, real_tools: Collection[str]) -> Checked:
    try:
        sim = today.replay(recording, real_tools)
    except AgentSimError as refusal:
        return Checked(Difference("diverged", 1, hide(str(refusal))))
    with sim:
        error = None
        try:
            sim.run(max_steps=None)
        except AgentSimError as stop:
            error = stop
        difference, replay = departure(sim, recording, today.ignored, error), finished(sim)
    if difference is None and (edited := first_edited_request(replay.events, today.ignored)):
        difference = Difference("request changed", edited[0], "\n".join(as_diff(edited[1])))
    return Checked(difference or Difference("same"), replay)
