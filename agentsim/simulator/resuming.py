"""A recording as a past that today's agent can be brought through."""

import dataclasses

from agentsim.adapters.program.adapter import ProgramAdapter
from agentsim.adapters.recorded import main_agent
from agentsim.engine.adapter import Adapter, starts_itself
from agentsim.engine.past import Snapshot, Unlogged
from agentsim.engine.revealing import revealed_log
from agentsim.engine.script import Script
from agentsim.errors import UsageError
from agentsim.log.events import USER
from agentsim.log.requests import Log, asides_of, requests_of
from agentsim.log.tree import Tree, Turn
from agentsim.recording import Readable, events_of


def snapshot_of(recording: Readable) -> Snapshot:
    events = events_of(recording)
    log = Log(events, requests_of(events), asides_of(events))
    unheld = {event.step: True for event in events if event.not_held}
    last = max([Script(log).last_step, *(event.model_step or 0 for event in events)])
    return Snapshot(log, Unlogged(unheld=unheld), last + 1, ())


def fitted(snapshot: Snapshot, adapter: Adapter) -> Snapshot:
    """Under the agent's own name, and less what came before it was first spoken to."""
    events, hidden = revealed_log(snapshot.events)
    requests, tree = requests_of(events), Tree(events)
    needs_message = not starts_itself(adapter)
    if tree.models and needs_message and not any(turn.message for turn in tree.turns):
        raise UsageError("The recording has no user message to give the agent.")
    is_imported = not any(event.reply_source for event in events)
    names = {r.agent for r in requests.values()} | {event.agent for event in events}
    # A program's agents have names of their own, and it need make no call itself.
    is_ours = bool(requests) and not is_imported
    keeps_names = adapter.name in names or (is_ours and isinstance(adapter, ProgramAdapter))
    asked = (request.agent for request in requests.values() if request.agent != USER)
    old = None if keeps_names else next(asked, None) or main_agent(tree)
    log = Log(
        (
            dataclasses.replace(event, agent=adapter.name) if event.agent == old else event
            for event in events
        ),
        {
            step: dataclasses.replace(r, agent=adapter.name) if r.agent == old else r
            for step, r in requests.items()
        },
        asides_of(events),
    )
    # A replay's later messages are not in its log yet.
    upcoming = [turn.message for turn in snapshot.upcoming if turn.message]
    later, lacking = revealed_log(upcoming)
    return dataclasses.replace(
        snapshot,
        events=log,
        unlogged=dataclasses.replace(snapshot.unlogged, hidden=hidden | lacking),
        upcoming=tuple(map(Turn, later)),
        skips_opening=needs_message,
    )
