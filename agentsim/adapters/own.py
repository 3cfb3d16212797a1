"""Our own agent's loop: the first adapter."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from agentsim.agents.agent import Agent, AgentTool, Handoff, Model, own_tools
from agentsim.agents.models import HumanModel, ScriptedModel, described
from agentsim.agents.toolbox import Listing, Survey, Toolbox
from agentsim.agents.tools import body_of
from agentsim.agents.toolsets import Toolset
from agentsim.engine.targets import ModelTarget, Target, ToolResult
from agentsim.errors import ToolError
from agentsim.log.chat import Chat, History
from agentsim.log.messages import Output
from agentsim.log.names import suggest
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.tree import ModelNode
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Adapter, Conversation
from agentsim.runtime.attempts import ask_model
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.resources import Resources


class OwnAdapter(Adapter):
    """With `model`, that stands in for the agent's own."""

    def __init__(self, agent: Agent, model: Model | None = None) -> None:
        self.agent, self.name = agent, agent.name
        self._models = {} if model is None else {agent: model}
        self.lists_all_tools = not any(
            isinstance(item, Toolset) for member in self._survey().agents for item in member.tools
        )

    def start(self) -> Conversation:
        return OwnConversation(self.agent, {}, self._models)

    def tools(self) -> Sequence[ToolEntry]:
        return self._survey().entries

    async def find_tools(self, resources: Resources) -> Sequence[ToolEntry]:
        survey = Survey(self.agent)
        for agent in survey.agents:
            listing = await Toolbox(agent).listing(resources)
            survey.add(agent, [tool for tool, _ in listing.tools.values()])
        return survey.entries

    def _survey(self) -> Survey:
        """Return what is known with no toolset opened."""
        survey = Survey(self.agent)
        for agent in survey.agents:
            survey.add(agent, [tool for tool, _ in own_tools(agent)])
        return survey


def model_target(model: Model | None, chat: Chat, logged: ModelNode | None = None) -> ModelTarget:
    """No code of the user's is round our own loop, so a call that fails is simply pending again."""
    if model is None or isinstance(model, HumanModel):
        return ModelTarget(stays_pending=True, logged=logged)
    run = partial(_play if type(model) is ScriptedModel else ask_model, model, chat)
    return ModelTarget(run, own_model=model, stays_pending=True, logged=logged)


async def _play(model: Model, chat: Chat) -> Any:
    return model(chat)  # It cannot block, so it needs no thread.


async def run_batch(
    gate: Invocation, history: History, reply: Reply, targets: Sequence[Target]
) -> list[ToolResult]:
    """Make a reply's calls, and add it to `history` with their outputs in the model's order."""
    results: dict[int, ToolResult] = {}

    async def make(index: int) -> None:
        results[index] = await gate.tool(reply.calls[index], targets[index])

    try:
        if len(targets) == 1 and not targets[0].delegates:  # A task keeps the stack short.
            await make(0)
        else:
            async with asyncio.TaskGroup() as group:
                for index in range(len(targets)):
                    group.create_task(make(index))
    finally:  # A turn that is abandoned keeps the outputs that it has.
        history.add_reply(reply)
        for index, result in sorted(results.items()):
            if result.source is not None:
                call, value = reply.calls[index], result.value if result.value_type else None
                history.add_output(
                    Output(call.id, call.name, result.output, result.is_error, value)
                )
    return list(results.values())


class OwnConversation(Conversation):
    """A history, and the agent that has it. A sub-agent's call has one of its own."""

    def __init__(
        self, agent: Agent, toolboxes: dict[Agent, Toolbox], models: dict[Agent, Model]
    ) -> None:
        self._agent, self._toolboxes, self._models = agent, toolboxes, models
        self._history = History()
        self._replies: dict[int, int] = {}
        self._handoffs: dict[str | None, Agent] = {}

    async def turn(self, text: str, gate: Invocation) -> str:
        history = self._history
        history.add_user(text)
        while True:
            agent = self._agent
            if (toolbox := self._toolboxes.get(agent)) is None:
                toolbox = self._toolboxes[agent] = Toolbox(agent)
            listing = await toolbox.listing(gate.resources)
            model = self._models.get(agent, agent.model)
            name, settings = described(model)
            chat = Chat(
                history.messages(agent.instructions),
                listing.specs,
                position=(position := self._replies.get(id(model), 0)),
                model=name,
                settings=settings,
            )
            reply = await gate.model(chat, model_target(model, chat))
            self._replies[id(model)] = position + 1
            targets = [self._target(call, listing, gate) for call in reply.calls]
            try:
                results = await run_batch(gate, history, reply, targets)
            finally:
                if self._handoffs:  # The model was told so, even if the turn is then abandoned.
                    self._hand_over(reply.calls, gate)
            for result in results:  # A sub-agent's model that fails is no fault of the tool's.
                if result.error is not None and gate.is_model_failure(result.error):
                    raise result.error
            if not reply.calls:
                return reply.text or ""

    def _hand_over(self, calls: Sequence[ToolCall], gate: Invocation) -> None:
        """Of several handoffs in one reply, the last counts."""
        self._agent = [self._handoffs[call.id] for call in calls if call.id in self._handoffs][-1]
        self._handoffs.clear()
        gate.handoff(self._agent.name)

    def _target(self, call: ToolCall, listing: Listing, gate: Invocation) -> Target:
        agent = self._agent
        if call.name not in listing.tools:
            return Target(
                validate=partial(_no_such_tool, call.name, listing), owner=agent, keeps_flags=True
            )
        tool, lease = listing.tools[call.name]
        body = body_of(tool)
        if isinstance(tool, Handoff):
            accept = partial(self._accept_handoff, call.id, tool.agent)
            return Target(accept, body.validate, agent, delegates=True, rerun=True)
        if isinstance(tool, AgentTool):
            delegate = partial(self._delegate, tool.agent, gate)
            return Target(delegate, body.validate, agent, tool.timeout, delegates=True)
        return Target(
            body.run if lease is None else partial(lease.call, body),
            body.validate,
            agent,
            tool.timeout,
            rerun=tool.rerun,
            context_name=body.context_name,
            function=tool.function,
            keeps_flags=True,
        )

    async def _accept_handoff(self, call_id: str | None, to: Agent, _: dict[str, Any]) -> str:
        self._handoffs[call_id] = to
        return f"Transferred to {to.name}."

    async def _delegate(self, agent: Agent, gate: Invocation, arguments: dict[str, Any]) -> str:
        with gate.child(agent.name) as inner:
            return await OwnConversation(agent, self._toolboxes, self._models).turn(
                arguments["request"], inner
            )


def _no_such_tool(name: str, listing: Listing, _: Any) -> NoReturn:
    raise ToolError(f"there is no tool named {name!r}. {suggest(name, listing.tools)}")
