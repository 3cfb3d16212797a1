"""Our own agent's loop: the first adapter."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from agentsim.agents.agent import Agent, AgentTool, Handoff, Model, own_tools
from agentsim.agents.models import HumanModel, ScriptedModel, described
from agentsim.agents.toolbox import Listing, Survey, Toolbox
from agentsim.agents.tools import body_of
from agentsim.agents.toolsets import Toolset
from agentsim.engine.adapter import Adapter, Conversation
from agentsim.engine.branch import Branch, Calls, branch_of
from agentsim.engine.calls import Target, ToolResult
from agentsim.engine.functions import invoke
from agentsim.engine.invocation import Invocation
from agentsim.engine.resources import Resources
from agentsim.engine.state import Asking
from agentsim.errors import ToolError
from agentsim.log.chat import Chat, History
from agentsim.log.messages import Output
from agentsim.log.names import suggest
from agentsim.log.replies import Reply, ToolCall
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


def asking(model: Model | None, chat: Chat) -> Asking:
    """Our loop has no handler for a model's failure, so such a call is pending again."""
    if model is None or isinstance(model, HumanModel):
        return Asking(None)
    return Asking(
        partial(_play if type(model) is ScriptedModel else invoke, model, chat), model=model
    )


async def _play(model: Model, chat: Chat) -> Any:
    return model(chat)  # It cannot block, so it needs no thread.


async def run_batch(gate: Branch, history: History, reply: Reply, batch: Calls) -> None:
    """Make a reply's calls, and add it to `history` with their outputs in the model's order."""
    results: list[ToolResult | None] = [None] * len(batch)
    try:
        if len(batch) == 1 and gate.parent is None:  # Tasks keep a sub-agent's stack short.
            results[0] = await gate.tool(*batch[0])
        elif batch:
            await gate.tools_into(batch, results)
    finally:
        history.add_reply(reply)
        for index, result in enumerate(results):
            if result is not None and result.source is not None:
                call = batch[index][0]
                history.add_output(
                    Output(call.id, call.name, result.output, result.is_error, result.value)
                )


class _Dialogue(Conversation):
    """A history, and the agent that has it. A sub-agent's call has a dialogue of its own."""

    def __init__(
        self, agent: Agent, toolboxes: dict[Agent, Toolbox], models: dict[Agent, Model]
    ) -> None:
        self._agent, self._toolboxes, self._models = agent, toolboxes, models
        self._history = History()
        self._replies: dict[int, int] = {}
        self._handoffs: dict[str | None, Agent] = {}
        self._targets: dict[str, tuple[Listing, Target]] = {}

    async def turn(self, text: str, gate: Invocation) -> str:
        return await self.answer(text, branch_of(gate))

    async def answer(self, text: str, gate: Branch) -> str:
        history = self._history
        history.add_user(text)
        while True:
            agent = self._agent
            if (toolbox := self._toolboxes.get(agent)) is None:
                toolbox = self._toolboxes[agent] = Toolbox(agent)
            listing = toolbox.unchanged() or await toolbox.listing(gate.resources)
            model = self._models.get(agent, agent.model)
            name, settings = described(model)
            chat = Chat(
                history.messages(agent.instructions),
                listing.specs,
                position=(position := self._replies.get(id(model), 0)),
                model=name,
                settings=settings,
            )
            reply = await gate.ask(chat, asking(model, chat))
            self._replies[id(model)] = position + 1
            batch = [(call, self._target(call, listing, gate)) for call in reply.calls]
            try:
                await run_batch(gate, history, reply, batch)
            finally:
                if self._handoffs:  # The model was told so, even if the turn is then abandoned.
                    self._hand_over(reply.calls, gate)
            if not reply.calls:
                return reply.text or ""

    def _hand_over(self, calls: Sequence[ToolCall], gate: Invocation) -> None:
        """Of several handoffs in one reply, the last counts."""
        self._agent = [self._handoffs[call.id] for call in calls if call.id in self._handoffs][-1]
        self._handoffs.clear()
        gate.handoff(self._agent.name)

    def _target(self, call: ToolCall, listing: Listing, gate: Branch) -> Target:
        agent = self._agent
        if call.name not in listing.tools:
            return Target(validate=partial(_no_such_tool, call.name, listing), owner=agent)
        if (known := self._targets.get(call.name)) is not None and known[0] is listing:
            return known[1]
        tool, lease = listing.tools[call.name]
        body = body_of(tool)
        if isinstance(tool, Handoff):
            accept = partial(self._accept_handoff, call.id, tool.agent)
            return Target(accept, body.validate, agent, delegates=True, rerun=True)
        if isinstance(tool, AgentTool):
            delegate = partial(self._delegate, tool.agent, gate)
            return Target(delegate, body.validate, agent, tool.timeout, delegates=True)
        run = body.run if lease is None else partial(lease.call, body)
        target = Target(
            run, body.validate, agent, tool.timeout, False, tool.rerun, body.context_name
        )
        self._targets[call.name] = listing, target
        return target

    async def _accept_handoff(self, call_id: str | None, to: Agent, _: dict[str, Any]) -> str:
        self._handoffs[call_id] = to
        return f"Transferred to {to.name}."

    async def _delegate(self, agent: Agent, gate: Branch, arguments: dict[str, Any]) -> str:
        with gate.child(agent.name) as inner:
            return await _Dialogue(agent, self._toolboxes, self._models).answer(
                arguments["request"], inner
            )


def _no_such_tool(name: str, listing: Listing, _: Any) -> NoReturn:
    raise ToolError(f"there is no tool named {name!r}. {suggest(name, listing.tools)}")
