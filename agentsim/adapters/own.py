"""Our own agent's loop: the first adapter."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from agentsim.agents.agent import Agent, AgentTool, Handoff, Model, own_tools
from agentsim.agents.models import HumanModel, ScriptedModel
from agentsim.agents.toolbox import Listing, Survey, Toolbox
from agentsim.agents.toolsets import Toolset
from agentsim.engine.adapter import Adapter, Conversation
from agentsim.engine.calls import Target, ToolResult
from agentsim.engine.functions import invoke
from agentsim.engine.invocation import Invocation
from agentsim.engine.resources import Resources
from agentsim.errors import ToolError
from agentsim.log.chat import Chat, History
from agentsim.log.names import suggest
from agentsim.log.replies import ToolCall
from agentsim.mocks.catalog import ToolEntry


class OwnAdapter(Adapter):
    """With `model`, that stands in for the agent's own."""

    def __init__(self, agent: Agent, model: Model | None = None) -> None:
        self.agent, self.name = agent, agent.name
        self._models = {} if model is None else {agent: model}
        self.lists_all_tools = not any(
            isinstance(item, Toolset) for member in self._survey().agents for item in member.tools
        )

    def start(self) -> Conversation:
        return _Dialogue(self.agent, {}, self._models)

    def tools(self) -> Sequence[ToolEntry]:
        return self._survey().entries

    async def find_tools(self, resources: Resources) -> Sequence[ToolEntry]:
        survey = Survey(self.agent)
        for agent in survey.agents:
            listing = await Toolbox(agent).listing(resources)
            survey.add(agent, [tool for tool, _ in listing.tools.values()])
        return survey.entries

    def _survey(self) -> Survey:
        """What is known with no toolset opened."""
        survey = Survey(self.agent)
        for agent in survey.agents:
            survey.add(agent, [tool for tool, _ in own_tools(agent)])
        return survey


def model_call(model: Model | None, chat: Chat) -> Callable[[], Awaitable[Any]] | None:
    """What runs `model`; None if a person has to answer."""
    if model is None or isinstance(model, HumanModel):
        return None
    return partial(_play if type(model) is ScriptedModel else invoke, model, chat)


async def _play(model: Model, chat: Chat) -> Any:
    return model(chat)  # It cannot block, so it needs no thread.


async def run_batch(
    gate: Invocation, history: History, batch: Sequence[tuple[ToolCall, Target]]
) -> None:
    """Make a reply's calls, and add their outputs to `history` in the model's order."""
    results: list[ToolResult | None] = []
    try:
        await gate._tools_into(batch, results)
    finally:
        for (call, _), result in zip(batch, results, strict=True):
            if result is not None and result.source is not None:
                history.add_output(call.id, call.name, result.output, result.value, result.is_error)


class _Dialogue(Conversation):
    """A history, and the agent that has it. A sub-agent's call has a dialogue of its own."""

    def __init__(
        self, agent: Agent, toolboxes: dict[Agent, Toolbox], models: dict[Agent, Model]
    ) -> None:
        self._agent, self._toolboxes, self._models = agent, toolboxes, models
        self._history = History()
        self._replies: Counter[int] = Counter()
        self._handoffs: dict[str | None, Agent] = {}

    async def turn(self, text: str, gate: Invocation) -> None:
        await self.answer(text, gate)

    async def answer(self, text: str, gate: Invocation) -> str:
        history = self._history
        history.add_user(text)
        while True:
            agent = self._agent
            if agent not in self._toolboxes:
                self._toolboxes[agent] = Toolbox(agent)
            listing = await self._toolboxes[agent].listing(gate.resources)
            model = self._models.get(agent, agent.model)
            chat = history.chat(agent.instructions, listing.specs, self._replies[id(model)])
            reply = await gate.model(chat, model_call(model, chat))
            self._replies[id(model)] += 1
            history.add_reply(reply)
            if not reply.calls:
                return reply.text or ""
            batch = [(call, self._target(call, listing, gate)) for call in reply.calls]
            try:
                await run_batch(gate, history, batch)
            finally:
                if self._handoffs:  # The model was told so, even if the turn is then abandoned.
                    self._hand_over(reply.calls, gate)

    def _hand_over(self, calls: Sequence[ToolCall], gate: Invocation) -> None:
        """Of several handoffs in one reply, the last counts."""
        self._agent = [self._handoffs[call.id] for call in calls if call.id in self._handoffs][-1]
        self._handoffs.clear()
        gate.handoff(self._agent.name)

    def _target(self, call: ToolCall, listing: Listing, gate: Invocation) -> Target:
        agent = self._agent
        if call.name not in listing.tools:
            return Target(validate=partial(_no_such_tool, call.name, listing), owner=agent)
        tool, lease = listing.tools[call.name]
        if isinstance(tool, Handoff):
            accept = partial(self._accept_handoff, call.id, tool.agent)
            return Target(accept, tool._validate, agent, delegates=True, rerun=True)
        if isinstance(tool, AgentTool):
            delegate = partial(self._delegate, tool.agent, gate)
            return Target(delegate, tool._validate, agent, tool.timeout, delegates=True)
        run = tool._run if lease is None else partial(lease.call, tool)
        context_name = tool._signature.context_name if tool._signature else None
        return Target(run, tool._validate, agent, tool.timeout, False, tool.rerun, context_name)

    async def _accept_handoff(self, call_id: str | None, to: Agent, _: dict[str, Any]) -> str:
        self._handoffs[call_id] = to
        return f"Transferred to {to.name}."

    async def _delegate(self, agent: Agent, gate: Invocation, arguments: dict[str, Any]) -> str:
        with gate.child(agent.name) as inner:
            return await _Dialogue(agent, self._toolboxes, self._models).answer(
                arguments["request"], inner
            )


def _no_such_tool(name: str, listing: Listing, _: Any) -> NoReturn:
    raise ToolError(f"there is no tool named {name!r}. {suggest(name, listing.tools)}")
