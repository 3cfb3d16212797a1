"""Who asks for the calls in a replay: the user's agent, or the recording itself."""

from dataclasses import replace

from agentsim.adapters.own import OwnAdapter
from agentsim.adapters.program.adapter import ProgramAdapter
from agentsim.adapters.recorded import RecordedAdapter, main_agent
from agentsim.agents.agent import Agent, Model
from agentsim.engine.adapter import starts_itself
from agentsim.engine.replay import ReplayOptions
from agentsim.engine.revealing import check_turns, revealed_log
from agentsim.engine.script import Script
from agentsim.engine.session import Subject
from agentsim.errors import UsageError
from agentsim.log.rewriting import rewritten
from agentsim.recording import Readable, events_of
from agentsim.secrets import reveal
from agentsim.simulator.sandbox import subject_of
from agentsim.views.requests import instructions_of


def plan_replay(
    recording: Readable, agent: object = None, model: Model | None = None, real_tools: bool = False
) -> tuple[Subject, ReplayOptions]:
    events, hidden = events_of(recording), dict[int, bool]()
    if agent is not None:
        events, hidden = revealed_log(events)
    elif model is not None:  # Its requests are made from the recorded ones.
        events, hidden = revealed_log(rewritten(events, reveal))
    script = Script(events)
    if model is not None and not callable(model):
        raise UsageError(f"A model is a callable from chat to a reply, not {model!r:.80}.")
    if agent is not None:
        check_turns(script.tree.turns, hidden)
        subject, options = _with_agent(script, agent, model, real_tools)
        return subject, replace(options, hidden=frozenset(hidden))
    if real_tools:
        raise UsageError("real_tools=True needs agent=, whose tools are to run.")
    adapter = RecordedAdapter(script, model, reveal(instructions_of(recording.metadata)))
    return Subject(adapter), ReplayOptions(script, model is not None, hidden=frozenset(hidden))


def _with_agent(
    script: Script, agent: object, model: Model | None, real_tools: bool
) -> tuple[Subject, ReplayOptions]:
    if model is not None and not isinstance(agent, Agent):
        raise UsageError("Give agent= or model=: another framework's agent has its own model.")
    subject = Subject(OwnAdapter(agent, model)) if isinstance(agent, Agent) else subject_of(agent)
    adapter = subject.adapter
    tree = script.tree
    # An agent acts only when it is spoken to, so what came before the first message is left out.
    if not starts_itself(adapter):
        tree.turns = [turn for turn in tree.turns if turn.message is not None]
    if not tree.turns and tree.models:
        raise UsageError("The recording has no user message to give the agent. Leave out agent=.")
    names = {node.first.agent for node in script.models.values()}
    # A program's agents have names of their own, and it need make no call itself.
    is_renamed = adapter.name not in names and not isinstance(adapter, ProgramAdapter)
    renamed = (adapter.name, main_agent(tree)) if is_renamed else None
    return subject, ReplayOptions(
        script, live=True, has_agent=True, real_tools=real_tools, renamed=renamed
    )
