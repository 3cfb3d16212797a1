"""Who asks for the calls in a replay: the user's agent, or the recording itself."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from agentsim.adapters.own import OwnAdapter
from agentsim.adapters.recorded import RecordedAdapter, main_agent
from agentsim.agents.agent import Agent, Model
from agentsim.engine.playback.cursor import Replay
from agentsim.engine.playback.index import LogIndex
from agentsim.engine.playback.secrets import check_turns, revealed_log
from agentsim.errors import UsageError
from agentsim.log.events import has_imported
from agentsim.log.names import name_of, suggest
from agentsim.log.rebuilding import rebuilt_requests
from agentsim.log.requests import Request, requests_of
from agentsim.log.rewriting import rewritten
from agentsim.log.tree import Tree
from agentsim.recording import Readable, events_of
from agentsim.runtime.session import Subject
from agentsim.secrets import reveal
from agentsim.simulator.resuming import fitted_log, objects_of
from agentsim.simulator.sandbox import subject_of
from agentsim.views.requests import instructions_of


def plan_replay(
    recording: Readable, agent: object = None, model: Model | None = None, real_tools: Any = False
) -> tuple[Subject, Replay]:
    events = events_of(recording)
    if model is not None and not callable(model):
        raise UsageError(f"A model is a callable from chat to a reply, not {model!r:.80}.")
    if isinstance(real_tools, str) or not isinstance(real_tools, bool | Iterable):
        raise UsageError(f"real_tools is True or a list of tools, not {real_tools!r:.60}.")
    only = None if isinstance(real_tools, bool) else frozenset(map(name_of, real_tools))
    real_tools = real_tools is not False
    if agent is None:
        if real_tools:
            raise UsageError("real_tools=True needs agent=, whose tools are to run.")
        # A live model's requests are made from the recorded ones, so they need their secrets.
        index = LogIndex(events if model is None else revealed_log(rewritten(events, reveal))[0])
        adapter = RecordedAdapter(index, model, reveal(instructions_of(recording.metadata)))
        return Subject(adapter), Replay(index, live=model is not None)
    if model is not None and not isinstance(agent, Agent):
        raise UsageError("Give agent= or model=: another framework's agent has its own model.")
    subject = Subject(OwnAdapter(agent, model)) if isinstance(agent, Agent) else subject_of(agent)
    was = recording.metadata.get("agent")
    index = LogIndex(fitted_log(events, was, subject.adapter, " Leave out agent=."))
    check_turns(index.turns, index.marked("hidden"))
    results = objects_of(recording).results
    known = {node.request.tool or "" for node in index.tools.values()}
    known |= {entry.name for entry in subject.adapter.tools()} if only else set()
    for name in sorted((only or set()) - known):
        raise UsageError(f"real_tools names {name!r}, which is no tool. {suggest(name, known)}")
    replay = Replay(index, live=True, has_agent=True, real_tools=real_tools, only=only)
    return subject, replace(replay, results=results, rebuilt=_rebuilt(recording))


def _rebuilt(recording: Readable) -> dict[int, Request]:
    """Return the main agent's requests that the log lacks. Another's instructions are not known."""
    events, kept = recording.events, requests_of(recording.events)
    if not has_imported(events):
        return {}  # A file of version 1 has what the tools returned, not what the model was told.
    if all(e.model_step in kept and kept[e.model_step].exact for e in events if e.model_step):
        return {}
    tree = Tree(events)
    requests = rebuilt_requests(tree, instructions_of(recording.metadata)) | dict(kept)
    main = main_agent(tree)
    return {
        s: r for s, r in requests.items() if (r.agent, r.parent, r.exact) == (main, None, False)
    }
