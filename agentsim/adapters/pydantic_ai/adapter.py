"""Runs a Pydantic AI agent in a simulator."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelResponse,
    RunContext,
    RunUsage,
    ToolDenied,
)
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.exceptions import UsageLimitExceeded
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset

from agentsim.adapters.common.fastmcp import connections_held_by
from agentsim.adapters.common.runs import HOSTED, AgentRun
from agentsim.adapters.common.survey import referred_to
from agentsim.adapters.pydantic_ai.hooks import FRAMEWORK
from agentsim.adapters.pydantic_ai.messages import hosted_names
from agentsim.adapters.pydantic_ai.patches import PATCHES, USES
from agentsim.hooks.patching import apply
from agentsim.log.replies import ToolCall
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Adapter, Conversation
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.resources import Resources

apply(PATCHES, USES)


class PydanticAIAdapter(Adapter):
    def __init__(
        self,
        agent: AbstractAgent[Any, Any],
        *,
        deps: Any = None,
        model: Any = None,
        model_settings: Any = None,
        toolsets: Sequence[AbstractToolset[Any]] = (),
        usage_limits: Any = None,
        stream: bool = False,
    ) -> None:
        self.agent, self.name = agent, agent.name or "agent"
        self.options: dict[str, Any] = {
            "deps": deps,
            "model": model,
            "model_settings": model_settings,
            "toolsets": toolsets,
            "usage_limits": usage_limits,
        }
        if stream:
            self.options["event_stream_handler"] = _drain_events
        # An unnamed agent takes a name at its first run, and a fork must see the same one.
        self.names = {id(member): (member, name) for member, name, _ in self._members()}

    def start(self) -> Conversation:
        return PydanticAIConversation(self)

    def is_agent(self, owner: object, agent: object) -> bool:
        return owner is _unwrapped(agent)

    def tools(self) -> Sequence[ToolEntry]:
        found = []
        for member, name, toolsets in self._members():
            for toolset in toolsets:
                if isinstance(toolset, FunctionToolset):
                    found += [
                        ToolEntry(name, tool.name, tool.description or "", member)
                        for tool in toolset.tools.values()
                    ]
            for label in hosted_names(member.root_capability.get_native_tools()):
                found.append(ToolEntry(name, label, "", member, HOSTED))
        return found

    async def find_tools(self, resources: Resources) -> Sequence[ToolEntry]:
        found = []
        for member, name, toolsets in self._members():
            context = RunContext(deps=self.options["deps"], model=TestModel(), usage=RunUsage())
            with connections_held_by(resources):
                async with await CombinedToolset(toolsets).for_run(context) as opened:
                    tools = await (await opened.for_run_step(context)).get_tools(context)
            found += [
                ToolEntry(name, tool, listed.tool_def.description or "", member)
                for tool, listed in tools.items()
            ]
        return found

    def _members(self) -> Iterator[tuple[Agent[Any, Any], str, list[AbstractToolset[Any]]]]:
        """Yield the agent and each agent that tools refer to, with its name and its toolsets."""
        root = _unwrapped(self.agent)
        members = [(self.name, root)]
        for name, member in members:  # The list grows during the loop.
            toolsets = [*member.toolsets, *(self.options["toolsets"] if member is root else ())]
            yield member, name, toolsets
            leaves: list[Any] = []
            CombinedToolset(toolsets).apply(leaves.append)
            bodies = [
                tool.function
                for leaf in leaves
                if isinstance(leaf, FunctionToolset)
                for tool in leaf.tools.values()
            ]
            for variable, other in referred_to([*bodies, self.options["deps"]], (Agent,)):
                if not any(other is known for _, known in members):
                    members.append((other.name or variable or "agent", other))


async def _drain_events(_: Any, events: Any) -> None:
    """Discard the events. An agent streams from its model only if it has such a handler."""
    async for _ in events:
        pass


def _unwrapped(agent: Any) -> Any:
    return _unwrapped(agent.wrapped) if isinstance(agent, WrapperAgent) else agent


class PydanticAIConversation(Conversation):
    """Keeps the message history across turns."""

    def __init__(self, adapter: PydanticAIAdapter) -> None:
        self._adapter = adapter
        self._messages: list[Any] = []

    def name_of(self, agent: Agent[Any, Any]) -> str:
        return self._adapter.names.get(id(agent), (agent, agent.name or "agent"))[1]

    async def turn(self, text: str, gate: Invocation) -> Any:
        agent, options = self._adapter.agent, self._adapter.options
        with AgentRun(FRAMEWORK, gate, self).bound() as run, connections_held_by(gate.resources):
            try:
                start = partial(agent.run, infer_name=False, **options)
                result = await start(text, message_history=self._messages)
                while isinstance(asks := result.output, DeferredToolRequests) and not asks.calls:
                    decisions = await _ask_for_approvals(run, asks)
                    history, usage = result.all_messages(), result.usage
                    result = await start(
                        message_history=history, deferred_tool_results=decisions, usage=usage
                    )
            except UsageLimitExceeded as error:
                run.capped(error, "adapt(agent, usage_limits=...)")
                return None
            else:
                if isinstance(result.output, DeferredToolRequests):
                    run.awaits_results(_as_calls(result.output.calls))
                return result.output
            finally:
                self._messages = _without_open_calls(run.notes.get("history", self._messages))


def _as_calls(parts: Sequence[Any]) -> list[ToolCall]:
    return [ToolCall(part.tool_name, part.args, part.tool_call_id) for part in parts]


async def _ask_for_approvals(run: AgentRun, asks: DeferredToolRequests) -> DeferredToolResults:
    results, decisions = DeferredToolResults(), await run.approvals(_as_calls(asks.approvals))
    for part, (approved, reason) in zip(asks.approvals, decisions, strict=True):
        results.approvals[part.tool_call_id] = ToolDenied(reason) if reason else approved
    return results


def _without_open_calls(messages: list[Any]) -> list[Any]:
    """Drop a last reply that has unanswered calls, since no run can go on from there."""
    for index in reversed(range(len(messages))):
        if isinstance(reply := messages[index], ModelResponse):
            later = [part for message in messages[index + 1 :] for part in message.parts]
            answered = {getattr(part, "tool_call_id", None) for part in later}
            complete = all(call.tool_call_id in answered for call in reply.tool_calls)
            return messages if complete else messages[:index]
    return messages
