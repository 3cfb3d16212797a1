"""Runs a LiveKit agent in a simulator, in text mode and with no room."""

from collections.abc import Iterator, Sequence
from inspect import isfunction
from typing import Any

from livekit.agents import NOT_GIVEN, Agent
from livekit.agents import llm as models
from livekit.agents.utils.misc import camel_to_snake_case

from agentsim.adapters.common.runs import HOSTED, AgentRun
from agentsim.adapters.common.survey import referred_to, variables
from agentsim.adapters.livekit.copies import SharedToolset, share_toolsets
from agentsim.adapters.livekit.messages import entries
from agentsim.adapters.livekit.patches import PATCHES, USES
from agentsim.adapters.livekit.session import NEEDS_TEXT_LLM, TextSession
from agentsim.errors import UsageError
from agentsim.hooks.patching import apply
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Adapter, Conversation
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.resources import Resources

apply(PATCHES, USES)


class LiveKitAdapter(Adapter):
    def __init__(
        self,
        agent: Agent,
        *,
        llm: Any = NOT_GIVEN,
        userdata: Any = NOT_GIVEN,
        tools: Sequence[Any] = (),
        max_tool_steps: int = 3,
    ) -> None:
        has_own = isinstance(agent.llm, models.LLM)
        if not isinstance(llm, models.LLM | str) and (llm is not NOT_GIVEN or not has_own):
            raise UsageError(NEEDS_TEXT_LLM.format(agent.id))
        self.agent, self.name, self.session_tools = agent, agent.id, list(tools)
        self.options = {"llm": llm, "userdata": userdata, "max_tool_steps": max_tool_steps}

    def start(self) -> Conversation:
        return LiveKitConversation(self)

    def tools(self) -> Sequence[ToolEntry]:
        return [
            entry
            for member, tools in self._members()
            for entry in _entries(member, [*tools, *self.session_tools])
        ]

    async def find_tools(self, resources: Resources) -> Sequence[ToolEntry]:
        found: list[ToolEntry] = []
        for member, tools in self._members():
            servers = member.mcp_servers if isinstance(member, Agent) else ()
            for toolset in share_toolsets([*tools, *self.session_tools], servers, resources):
                if isinstance(toolset, SharedToolset):
                    found += _entries(member, (await toolset.setup()).tools)
        return found

    def _members(self) -> Iterator[tuple[Any, list[Any]]]:
        """Yield the agent, and each agent or agent class that tools refer to, with its tools."""
        members: list[Any] = [self.agent]
        for member in members:  # The list grows during the loop.
            made = isinstance(member, Agent)
            tools = member.tools if made else models.find_function_tools(member)
            yield member, tools
            bodies = [t._func for t in [*tools, *self.session_tools] if hasattr(t, "_func")]
            roots = [*bodies, vars(member) if made else None, self.options["userdata"]]
            others = [other for _, other in referred_to(roots, (Agent,))]
            others += [
                value
                for body in bodies
                if isfunction(body)
                for _, value in variables(body)
                if isinstance(value, type) and issubclass(value, Agent)
            ]
            for other in others:
                if not any(other is known or other is type(known) for known in members):
                    members.append(other)


def _entries(member: Any, tools: Sequence[Any]) -> Iterator[ToolEntry]:
    if isinstance(member, Agent):
        name, owner = member.id, member
    else:  # An empty instance stands in, for `mock_tools` to match the class against.
        name, owner = camel_to_snake_case(member.__name__), object.__new__(member)
    for tool in models.ToolContext(tools).flatten():
        if isinstance(tool, models.FunctionTool | models.RawFunctionTool):
            yield ToolEntry(name, tool.id, getattr(tool.info, "description", None) or "", owner)
        else:
            yield ToolEntry(name, tool.id, "", owner, HOSTED)


class LiveKitConversation(Conversation):
    """Keeps one LiveKit session open across turns."""

    def __init__(self, adapter: LiveKitAdapter) -> None:
        self._adapter = adapter
        self._session: TextSession | None = None
        self._run: Any = None

    async def turn(self, text: str, gate: Invocation) -> str | None:
        adapter, run = self._adapter, AgentRun("livekit", gate, self)
        first = self._session is None
        session = self._session = self._session or TextSession(
            gate.resources, adapter.session_tools, **adapter.options
        )
        if self._run is not None and not self._run.done():  # The last turn failed part-way.
            await session.interrupt(force=True)
            await self._run
        session.begin_turn(run)
        try:
            if first:  # This waits for a greeting, if the agent makes one as it enters.
                await session.start(session.own_copy(adapter.agent), capture_run=True, record=False)
            self._run = session.run(user_input=text)
            await self._run
            run.settle(lambda: entries(session.history.items))
            await session.run_for(session.current_agent)
        finally:
            session.end_turn()
        said = [event.item.text_content for event in self._run.events if event.type == "message"]
        return said[-1] if said else None

    async def close(self) -> None:
        if self._session is not None:
            self._session.end_turn(is_last=True)
            await self._session.aclose()
