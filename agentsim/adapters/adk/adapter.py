"""A Google ADK agent, workflow or app in a simulator."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent, RunConfig
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.apps import App
from google.adk.artifacts import InMemoryArtifactService
from google.adk.flows.llm_flows.extensions._agent_transfer import _get_transfer_targets
from google.adk.memory import InMemoryMemoryService
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.example_tool import ExampleTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.preload_memory_tool import PreloadMemoryTool
from google.adk.workflow._base_node import BaseNode, _walk_static_nodes
from google.adk.workflow._tool_node import _ToolNode
from google.genai import types

from agentsim.adapters.adk.hooks import FRAMEWORK, hold_toolsets
from agentsim.adapters.common.link import Link
from agentsim.adapters.common.survey import referred_to
from agentsim.engine.adapter import Adapter, Conversation
from agentsim.engine.invocation import Invocation
from agentsim.engine.resources import Resources
from agentsim.errors import UsageError
from agentsim.mocks.catalog import ToolEntry

_SESSION = "agentsim"
_NO_CALL = "the model's provider or ADK runs it, with no call that could be held"


class ADKAdapter(Adapter):
    def __init__(
        self,
        agent: BaseNode | App,
        *,
        state: Mapping[str, Any] | None = None,
        user_id: str = "user",
        run_config: RunConfig | None = None,
        artifact_service: Any = None,
        memory_service: Any = None,
    ) -> None:
        if not isinstance(state, Mapping | None):
            raise UsageError(f"state must be a dict, not {type(state).__name__}.")
        if not isinstance(run_config, RunConfig | None) or (run_config and run_config.support_cfc):
            raise UsageError("run_config must be an ADK RunConfig, without support_cfc.")
        self.app = agent if isinstance(agent, App) else App(name=_SESSION, root_agent=agent)
        root: Any = self.app.root_agent
        self.root, self.name, self.state = root, root.name, dict(state or {})
        self.user_id, self.run_config = user_id, run_config
        self.artifact_service, self.memory_service = artifact_service, memory_service

    def start(self) -> Conversation:
        return _Talk(self)

    def is_agent(self, owner: object, agent: object) -> bool:
        """ADK runs shallow copies of an agent, which keep its name, model and instruction."""
        return owner is agent or (
            isinstance(owner, LlmAgent)
            and isinstance(agent, LlmAgent)
            and owner.name == agent.name
            and owner.model is agent.model
            and owner.instruction is agent.instruction
        )

    def tools(self) -> Sequence[ToolEntry]:
        found = []
        for member in self._members():
            if isinstance(member, _ToolNode):
                why = "it is a node of a workflow, which no model calls"
                found.append(ToolEntry(self.name, member.tool.name, "", self.root, why))
            tools = getattr(member, "tools", ())
            found += [_entry(member, t) for t in tools if not isinstance(t, BaseToolset)]
            if _get_transfer_targets(member):
                found.append(ToolEntry(member.name, "transfer_to_agent", "", member))
            if getattr(member, "code_executor", None) is not None:
                found.append(ToolEntry(member.name, "code_executor", "", member, _NO_CALL))
            if type(member).__name__ == "RemoteA2aAgent":
                why = "it is a remote agent, whose tools run on its own server"
                found.append(ToolEntry(member.name, member.name, "", member, why))
        return found

    async def find_tools(self, resources: Resources) -> Sequence[ToolEntry]:
        found = []
        for member in self._members():
            toolsets = [t for t in getattr(member, "tools", ()) if isinstance(t, BaseToolset)]
            hold_toolsets(resources, toolsets)
            for toolset in toolsets:
                found += [_entry(member, tool) for tool in await toolset.get_tools_with_prefix()]
        return found

    def _members(self) -> Iterator[Any]:
        """Each agent and node: below the root, wrapped as a tool, or that a tool refers to."""
        members = list(_walk_static_nodes(self.root))
        for member in members:  # which grows as more are met
            yield member
            leads = [
                tool.agent if isinstance(tool, AgentTool) else getattr(tool, "func", tool)
                for tool in getattr(member, "tools", ())
                if not isinstance(tool, BaseToolset)
            ]
            for _, other in referred_to(leads, (BaseNode,)):
                members += [n for n in _walk_static_nodes(other) if id(n) not in map(id, members)]


def _entry(agent: Any, tool: Any) -> ToolEntry:
    if not isinstance(tool, BaseTool | BaseNode):
        tool = FunctionTool(tool)
    # Such a tool has no body: it only adds to the model's request.
    hosted = getattr(type(tool), "run_async", None) is BaseTool.run_async
    hosted &= not isinstance(tool, ExampleTool | PreloadMemoryTool)
    return ToolEntry(agent.name, tool.name, tool.description, agent, _NO_CALL if hosted else None)


class _Talk(Conversation):
    def __init__(self, adapter: ADKAdapter) -> None:
        self._adapter = adapter
        self._runner: Runner | None = None
        self.is_workflow = not isinstance(adapter.root, BaseAgent)

    async def turn(self, text: str, gate: Invocation) -> None:
        adapter = self._adapter
        self._runner = self._runner or await self._open()
        with Link(FRAMEWORK, gate, self).bound() as link:
            events = self._runner.run_async(
                user_id=adapter.user_id,
                session_id=_SESSION,
                new_message=types.Content(role="user", parts=[types.Part(text=text)]),
                run_config=adapter.run_config,
            )
            try:
                async with aclosing(events):
                    async for event in events:
                        if event.actions.requested_tool_confirmations:
                            link.awaits_approval()
            except LlmCallsLimitExceededError as error:
                link.capped(error, "adapt(agent, run_config=RunConfig(max_llm_calls=...))")

    async def _open(self) -> Runner:
        adapter = self._adapter
        sessions = InMemorySessionService()
        await sessions.create_session(
            app_name=adapter.app.name,
            user_id=adapter.user_id,
            session_id=_SESSION,
            state=copy.deepcopy(adapter.state),
        )
        return Runner(
            app=adapter.app,
            session_service=sessions,
            artifact_service=adapter.artifact_service or InMemoryArtifactService(),
            memory_service=adapter.memory_service or InMemoryMemoryService(),
        )
