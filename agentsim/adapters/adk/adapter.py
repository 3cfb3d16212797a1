"""Runs a Google ADK agent, workflow or app in a simulator."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent, RunConfig
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.apps import App
from google.adk.artifacts import InMemoryArtifactService
from google.adk.memory import InMemoryMemoryService
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.example_tool import ExampleTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.preload_memory_tool import PreloadMemoryTool
from google.adk.workflow import BaseNode
from google.genai import types

from agentsim.adapters.adk.hooks import FRAMEWORK, hold_toolsets, should_log
from agentsim.adapters.adk.messages import logged_id
from agentsim.adapters.adk.patches import FILTERED_LOGGERS, PATCHES, USES
from agentsim.adapters.adk.results import CONFIRM, SESSION, confirmations_in, result_of
from agentsim.adapters.common.runs import AgentRun
from agentsim.adapters.common.survey import referred_to
from agentsim.errors import UsageError
from agentsim.hooks.patching import apply
from agentsim.log.replies import ToolCall
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Adapter, Conversation, Stateful
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.resources import Resources

_NO_CALL = "the model's provider or ADK runs it, with no call that could be held"

apply(PATCHES, USES)
for _logger in FILTERED_LOGGERS:
    _logger.addFilter(should_log)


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
        self.app = agent if isinstance(agent, App) else App(name=SESSION, root_agent=agent)
        root: Any = self.app.root_agent
        self.root, self.name, self.state = root, root.name, dict(state or {})
        self.user_id, self.run_config = user_id, run_config
        self.artifact_service, self.memory_service = artifact_service, memory_service

    def start(self) -> Conversation:
        return ADKConversation(self)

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
            # A workflow wraps a tool in a node, whose class is private.
            tool = None if isinstance(member, BaseAgent) else getattr(member, "tool", None)
            if isinstance(tool, BaseTool):
                why = "it is a node of a workflow, which no model calls"
                found.append(ToolEntry(self.name, tool.name, "", self.root, why))
            tools = getattr(member, "tools", ())
            found += [_entry(member, t) for t in tools if not isinstance(t, BaseToolset)]
            if isinstance(member, LlmAgent) and _can_transfer(member):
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
        """Yield each agent and node that is below the root, or that a tool wraps or refers to."""
        members = [self.root]
        for member in members:  # The list grows during the loop.
            yield member
            roots = [
                tool.agent if isinstance(tool, AgentTool) else getattr(tool, "func", tool)
                for tool in getattr(member, "tools", ())
                if not isinstance(tool, BaseToolset)
            ]
            referred = [node for _, node in referred_to(roots, (BaseNode,))]
            for other in (*member._iter_static_children(), *referred):
                if not any(other is known for known in members):
                    members.append(other)


def _can_transfer(agent: LlmAgent) -> bool:
    """Return whether ADK gives the agent's model the tool `transfer_to_agent`."""
    targets, parent = list(agent.sub_agents), agent.parent_agent
    if isinstance(parent, LlmAgent):
        if not agent.disallow_transfer_to_parent:
            return True
        if not agent.disallow_transfer_to_peers:
            targets += [peer for peer in parent.sub_agents if peer.name != agent.name]
    return any(getattr(target, "mode", None) not in ("single_turn", "task") for target in targets)


def _entry(agent: Any, tool: Any) -> ToolEntry:
    if not isinstance(tool, BaseTool | BaseNode):
        tool = FunctionTool(tool)
    # Such a tool has no body: it only adds to the model's request.
    hosted = getattr(type(tool), "run_async", None) is BaseTool.run_async
    hosted &= not isinstance(tool, ExampleTool | PreloadMemoryTool)
    return ToolEntry(agent.name, tool.name, tool.description, agent, _NO_CALL if hosted else None)


async def _confirmations(run: AgentRun, asks: list[types.FunctionCall]) -> list[types.Part]:
    """Ask for approvals, and return ADK's responses to its requests for confirmation.

    ADK has no field for a reason, so that goes in the payload, which a tool's code may read.
    """
    originals = [(ask.args or {})["originalFunctionCall"] for ask in asks]
    calls = [ToolCall(c["name"], c.get("args", {}), logged_id(c.get("id"))) for c in originals]
    parts = []
    for ask, (approved, reason) in zip(asks, await run.approvals(calls), strict=True):
        answer = {"confirmed": approved, "payload": {"reason": reason} if reason else None}
        response = types.FunctionResponse(id=ask.id, name=CONFIRM, response=answer)
        parts.append(types.Part(function_response=response))
    return parts


class ADKConversation(Stateful):
    """Keeps one in-memory ADK session across turns."""

    def __init__(self, adapter: ADKAdapter) -> None:
        self._adapter, self._sessions = adapter, InMemorySessionService()
        self._runner: Runner | None = None
        self.is_workflow = not isinstance(adapter.root, BaseAgent)

    def state(self) -> dict[str, Any]:
        """Return the session's state. It reads the service's dicts, as `get_session` is async."""
        adapter, kept = self._adapter, self._sessions
        app, user = adapter.app.name, adapter.user_id
        if (session := kept.sessions.get(app, {}).get(user, {}).get(SESSION)) is None:
            return adapter.state
        shared = {"app": kept.app_state.get(app), "user": kept.user_state.get(app, {}).get(user)}
        return session.state | {
            f"{scope}:{key}": value
            for scope, state in shared.items()
            for key, value in (state or {}).items()
        }

    async def turn(self, text: str, gate: Invocation) -> Any:
        adapter, result, parts = self._adapter, None, [types.Part(text=text)]
        self._runner = self._runner or await self._open()
        with AgentRun(FRAMEWORK, gate, self).bound() as run:
            while parts:
                events = self._runner.run_async(
                    user_id=adapter.user_id,
                    session_id=SESSION,
                    new_message=types.Content(role="user", parts=parts),
                    run_config=adapter.run_config,
                )
                asks: list[types.FunctionCall] = []
                try:
                    async with aclosing(events):
                        async for event in events:
                            if event.long_running_tool_ids:
                                asks += confirmations_in(event)
                            if (given := result_of(event)) is not None:
                                result = given
                except LlmCallsLimitExceededError as error:
                    run.capped(error, "adapt(agent, run_config=RunConfig(max_llm_calls=...))")
                    return None
                parts = await _confirmations(run, asks) if asks else []
        return result

    async def _open(self) -> Runner:
        adapter, sessions = self._adapter, self._sessions
        await sessions.create_session(
            app_name=adapter.app.name,
            user_id=adapter.user_id,
            session_id=SESSION,
            state=copy.deepcopy(adapter.state),
        )
        return Runner(
            app=adapter.app,
            session_service=sessions,
            artifact_service=adapter.artifact_service or InMemoryArtifactService(),
            memory_service=adapter.memory_service or InMemoryMemoryService(),
        )
