"""A recording as a past that today's agent can be brought through."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from agentsim.adapters.recorded import main_agent
from agentsim.engine.logbook import Objects
from agentsim.engine.playback.cut import Checked, Snapshot
from agentsim.engine.playback.index import LogIndex
from agentsim.engine.playback.secrets import revealed_log
from agentsim.errors import UsageError
from agentsim.log.asides import Aside
from agentsim.log.events import USER, Event
from agentsim.log.names import without_role
from agentsim.log.requests import Entry, Log, Request, asides_of, entries_of, log_of, requests_of
from agentsim.log.same_calls import run_id
from agentsim.log.tree import Tree, Turn
from agentsim.recording import Readable, Recording, events_of
from agentsim.runtime.adapter import Adapter, Program, starts_itself

_checked = WeakKeyDictionary[Recording, tuple[object, Checked]]()
"""The agent on which each recording was last resumed, so that the control runs only once."""


def snapshot_of(run: Readable, agent: object = None) -> Snapshot:
    log = log_of(entries_of(events_of(run)))
    last = max([LogIndex(log).last_step, *(event.model_step or 0 for event in log)])
    checked = Checked()
    if isinstance(run, Recording) and agent is not None:
        if _checked.get(run, (None,))[0] is not agent:
            _checked[run] = agent, checked
        checked = _checked[run][1]
    name, ancestors = run.metadata.get("agent"), (run_id(log),)
    return Snapshot(log, last + 1, name, objects_of(run), checked=checked, ancestors=ancestors)


def objects_of(run: Readable) -> Objects:
    """A run that is still in memory has the objects behind its log, which a file has not."""
    behind: Callable[[], Objects] = getattr(run, "_objects", Objects)
    return behind()


def fitted_log(events: Sequence[Event], was: object, adapter: Adapter, advice: str = "") -> Log:
    """Return the log of the agent named `was` as `adapter`'s, with the known secrets back.

    An agent acts only when it is spoken to, so what came before the first message is left out.
    """
    requests, tree, needs_message = requests_of(events), Tree(events), not starts_itself(adapter)
    if tree.models and needs_message and not any(turn.message for turn in tree.turns):
        raise UsageError(f"The recording has no user message to give the agent.{advice}")
    is_ours = bool(requests) and any(event.reply_source for event in events)
    names = {r.agent for r in requests.values()} | {event.agent for event in events}
    # A program's or a graph's agents have names of their own, and it need make no call itself.
    is_the_same = adapter.name == was or isinstance(adapter, Program)
    keeps_names = adapter.name in names or (is_ours and is_the_same)
    asked = (request.agent for request in requests.values() if request.agent != USER)
    old = None if keeps_names else next(asked, None) or main_agent(tree)

    def is_left_out(entry: Entry) -> bool:
        is_the_users = isinstance(entry, Request) and entry.agent == USER
        return needs_message and not (isinstance(entry, Aside) or entry.turn or is_the_users)

    def renamed(entry: Entry) -> Entry:
        if entry.agent == old:
            return replace(entry, agent=adapter.name)
        if isinstance(adapter, Program) and keeps_names and without_role(entry.agent) == was:
            return replace(entry, agent=adapter.name + entry.agent.removeprefix(str(was)))
        return entry

    entries = (entry for entry in entries_of(revealed_log(events)[0]) if not is_left_out(entry))
    return log_of(map(renamed, entries) if old or was != adapter.name else entries)


def fitted(snapshot: Snapshot, adapter: Adapter) -> Snapshot:
    # A replay's later messages are not in its log yet.
    later, _ = revealed_log([turn.message for turn in snapshot.upcoming if turn.message])
    log = log_of(
        [*entries_of(fitted_log(snapshot.events, snapshot.agent, adapter)), *asides_of(later)]
    )
    return replace(snapshot, events=log, upcoming=tuple(map(Turn, later)))
