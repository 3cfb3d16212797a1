"""Runs an OpenAI Agents agent in a simulator."""

from collections.abc import Iterator, Sequence
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunConfig, RunContextWrapper, Runner
from agents.exceptions import MaxTurnsExceeded
from agents.run import DEFAULT_MAX_TURNS

from agentsim.adapters.common.runs import AgentRun
from agentsim.adapters.common.survey import referred_to
from agentsim.adapters.openai_agents.hooks import FRAMEWORK
from agentsim.adapters.openai_agents.models import UNREACHABLE
from agentsim.adapters.openai_agents.patches import PATCHES, USES
from agentsim.adapters.openai_agents.servers import keep_connected
from agentsim.hooks.patching import apply
from agentsim.log.replies import ToolCall
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Adapter, Conversation
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.resources import Resources

apply(PATCHES, USES)


class OpenAIAgentsAdapter(Adapter):
    def __init__(
        self,
        agent: Agent[Any],
        *,
        context: Any = None,
        hooks: Any = None,
        max_turns: int | None = DEFAULT_MAX_TURNS,
        run_config: Any = None,
        stream: bool = False,
    ) -> None:
        self.agent, self.name, self.stream = agent, agent.name, stream
        self.options: dict[str, Any] = {
            "context": context,
            "hooks": hooks,
            "max_turns": max_turns,
            "run_config": run_config or RunConfig(tracing_disabled=True),
        }
        self._servers = [server for member in self.members() for server in member.mcp_servers]

    def start(self) -> Conversation:
        return OpenAIAgentsConversation(self)

    def tools(self) -> Sequence[ToolEntry]:
        found = []
        for member in self.members():
            found += [_entry(member, tool) for tool in member.tools]
            for handoff in member.handoffs:
                if isinstance(handoff, Handoff):
                    name, about = handoff.tool_name, handoff.tool_description
                else:
                    name = Handoff.default_tool_name(handoff)
                    about = Handoff.default_tool_description(handoff)
                found.append(ToolEntry(member.name, name, about, member))
        return found

    async def find_tools(self, resources: Resources) -> Sequence[ToolEntry]:
        await self.connect(resources)
        context = RunContextWrapper(self.options["context"])
        return [_entry(m, tool) for m in self.members() for tool in await m.get_mcp_tools(context)]

    async def connect(self, resources: Resources) -> None:
        for server in self._servers:
            await keep_connected(server, resources)

    def members(self) -> Iterator[Agent[Any]]:
        """Yield the agent, and each agent that its handoffs, guardrails and tools lead to."""
        members = [self.agent]
        for member in members:  # The list grows during the loop.
            yield member
            roots = [getattr(handoff, "on_invoke_handoff", handoff) for handoff in member.handoffs]
            roots += [member.input_guardrails, member.output_guardrails]
            for tool in member.tools:
                if isinstance(tool, FunctionTool):
                    body = getattr(tool, "__wrapped__", tool.on_invoke_tool)
                    roots.append(tool._agent_instance or body)
            for _, other in referred_to([*roots, self.options["context"]], (Agent,)):
                if not any(other is known for known in members):
                    members.append(other)


def _entry(agent: Agent[Any], tool: Any) -> ToolEntry:
    if isinstance(tool, FunctionTool):
        return ToolEntry(agent.name, tool.name, tool.description, agent)
    return ToolEntry(agent.name, tool.name, "", agent, UNREACHABLE)


class OpenAIAgentsConversation(Conversation):
    """Keeps the history across turns, and the agent that was last handed off to."""

    def __init__(self, adapter: OpenAIAgentsAdapter) -> None:
        self._adapter, self._agent = adapter, adapter.agent
        self._items: list[Any] = []

    async def turn(self, text: str, gate: Invocation) -> Any:
        await self._adapter.connect(gate.resources)
        items: list[Any] = [*self._items, {"role": "user", "content": text}]
        with AgentRun(FRAMEWORK, gate, self).bound() as run:
            try:
                result = await self._run(items)
                while result.interruptions:
                    result = await self._run(await _with_approvals(run, result))
                run.notes["history"], run.owner = result.to_input_list(), result.last_agent
                return result.final_output
            except MaxTurnsExceeded as error:
                run.capped(error, "adapt(agent, max_turns=...)")
                if error.run_data is not None:
                    made = [item.to_input_item() for item in error.run_data.new_items]
                    run.notes["history"] = items + made
                return None
            finally:
                # After any other early end, the next turn goes on from what the model last got.
                self._items = list(run.notes.get("history", self._items))
                self._agent = run.owner or self._agent

    async def _run(self, given: Any) -> Any:
        if not self._adapter.stream:
            return await Runner.run(self._agent, given, **self._adapter.options)
        result = Runner.run_streamed(self._agent, given, **self._adapter.options)
        try:
            async for _ in result.stream_events():
                pass
        finally:
            if not result.is_complete:
                result.cancel()
        return result


async def _with_approvals(run: AgentRun, result: Any) -> Any:
    """Ask for the approvals that ended `result`, and return the state to resume from."""
    state, items = result.to_state(), result.interruptions
    calls = [ToolCall(item.name, item.arguments or {}, item.call_id) for item in items]
    for item, (approved, reason) in zip(items, await run.approvals(calls), strict=True):
        if approved:
            state.approve(item)
        else:
            state.reject(item, rejection_message=reason or None)
    return state
