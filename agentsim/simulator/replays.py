"""Who asks for the calls in a replay: the user's agent, or the recording itself."""

from agentsim.adapters.frameworks import adapt
from agentsim.adapters.own import OwnAdapter
from agentsim.adapters.recorded import RecordedAdapter, main_agent
from agentsim.agents.agent import Agent, Model
from agentsim.engine.adapter import Adapter
from agentsim.engine.replay import Script
from agentsim.errors import UsageError
from agentsim.log.tree import Tree
from agentsim.recording import Readable, events_of


def plan_replay(
    recording: Readable, agent: object = None, model: Model | None = None, real_tools: bool = False
) -> tuple[Adapter, Script]:
    tree = Tree(events_of(recording))
    if model is not None and not callable(model):
        raise UsageError(f"A model is a callable from chat to a reply, not {model!r:.80}.")
    if agent is not None:
        return _with_agent(tree, agent, model, real_tools)
    if real_tools:
        raise UsageError("real_tools=True needs agent=, whose tools are to run.")
    instructions = recording.metadata.get("instructions")
    adapter = RecordedAdapter(tree, model, instructions if isinstance(instructions, str) else "")
    return adapter, Script(tree, live=model is not None)


def _with_agent(
    tree: Tree, agent: object, model: Model | None, real_tools: bool
) -> tuple[Adapter, Script]:
    if model is not None and not isinstance(agent, Agent):
        raise UsageError("Give agent= or model=: another framework's agent has its own model.")
    adapter = OwnAdapter(agent, model) if isinstance(agent, Agent) else adapt(agent)
    # An agent acts only when it is spoken to, so what came before the first message is left out.
    opening = tree.turns[:1] if tree.turns and tree.turns[0].message is None else []
    tree.turns = tree.turns[len(opening) :]
    if not tree.turns and tree.models:
        raise UsageError("The recording has no user message to give the agent. Leave out agent=.")
    names = {node.first.agent for node in tree.models.values()}
    renamed = None if adapter.name in names else (adapter.name, main_agent(tree))
    return adapter, Script(tree, live=True, has_agent=True, real_tools=real_tools, renamed=renamed)
