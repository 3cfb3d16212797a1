"""An OpenAI Agents agent in a simulator."""

from collections.abc import Iterator, Sequence
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunConfig, RunContextWrapper, Runner
from agents.exceptions import MaxTurnsExceeded
from agents.run import DEFAULT_MAX_TURNS

from agentsim.adapters.common.link import Link
from agentsim.adapters.common.survey import referred_to
from agentsim.adapters.openai_agents.hooks import FRAMEWORK, UNREACHABLE
from agentsim.adapters.openai_agents.servers import keep_connected
from agentsim.engine.adapter import Adapter, Conversation
from agentsim.engine.invocation import Invocation
from agentsim.engine.resources import Resources
from agentsim.mocks.catalog import ToolEntry


class OpenAIAgentsAdapter(Adapter):
    def __init__(
        self,
        agent: Agent[Any],
        *,
        context: Any = None,
        hooks: Any = None,
        max_turns: int | None = DEFAULT_MAX_TURNS,
        run_config: Any = None,
    ) -> None:
        self.agent, self.name = agent, agent.name
        self.options: dict[str, Any] = {
            "context": context,
            "hooks": hooks,
            "max_turns": max_turns,
            "run_config": run_config or RunConfig(tracing_disabled=True),
        }
        self._servers = [server for member in self.members() for server in member.mcp_servers]

    def start(self) -> Conversation:
        return _Talk(self)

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
        """The agent, and those that its handoffs and tools lead to."""
        members = [self.agent]
        for member in members:  # which grows as more are met
            yield member
            leads = [getattr(handoff, "on_invoke_handoff", handoff) for handoff in member.handoffs]
            leads += [member.input_guardrails, member.output_guardrails]
            for tool in member.tools:
                if isinstance(tool, FunctionTool):
                    body = getattr(tool, "__wrapped__", tool.on_invoke_tool)
                    leads.append(tool._agent_instance or body)
            for _, other in referred_to([*leads, self.options["context"]], (Agent,)):
                if not any(other is known for known in members):
                    members.append(other)


def _entry(agent: Agent[Any], tool: Any) -> ToolEntry:
    if isinstance(tool, FunctionTool):
        return ToolEntry(agent.name, tool.name, tool.description, agent)
    return ToolEntry(agent.name, tool.name, "", agent, UNREACHABLE)


class _Talk(Conversation):
    def __init__(self, adapter: OpenAIAgentsAdapter) -> None:
        self._adapter, self._agent = adapter, adapter.agent
        self._items: list[Any] = []

    async def turn(self, text: str, gate: Invocation) -> None:
        await self._adapter.connect(gate.resources)
        items: list[Any] = [*self._items, {"role": "user", "content": text}]
        with Link(FRAMEWORK, gate, self).bound() as link:
            try:
                result = await Runner.run(self._agent, items, **self._adapter.options)
                if result.interruptions:
                    link.awaits_approval()
                else:
                    link.notes["history"], link.owner = result.to_input_list(), result.last_agent
            except MaxTurnsExceeded as error:
                link.capped(error, "adapt(agent, max_turns=...)")
                if error.run_data is not None:
                    made = [item.to_input_item() for item in error.run_data.new_items]
                    link.notes["history"] = items + made
            finally:
                # After any other early end, the next turn goes on from what the model last got.
                self._items = list(link.notes.get("history", self._items))
                self._agent = link.owner or self._agent
