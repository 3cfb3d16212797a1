"""A Google ADK agent, workflow or app in a simulator."""

import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent, RunConfig
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.apps import App
from google.adk.artifacts import InMemoryArtifactService
from google.adk.flows.llm_flows.extensions._agent_transfer import _get_transfer_targets
from google.adk.memory import InMemoryMemoryService
from google.adk.models import BaseLlm
from google.adk.plugins import BasePlugin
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

from agentsim.adapters.adk.hooks import FRAMEWORK, hold_toolsets, is_news
from agentsim.adapters.adk.messages import gate_id
from agentsim.adapters.adk.patches import FILTERED_LOGGERS, PATCHES, USES
from agentsim.adapters.adk.results import CONFIRM, SESSION, confirmations_in, result_of
from agentsim.adapters.common.patching import apply
from agentsim.adapters.common.runs import AgentRun
from agentsim.adapters.common.survey import may_catch, referred_to
from agentsim.engine.adapter import Adapter, Conversation, Stateful
from agentsim.engine.invocation import Invocation
from agentsim.engine.resources import Resources
from agentsim.errors import UsageError
from agentsim.log.replies import ToolCall
from agentsim.mocks.catalog import ToolEntry

_NO_CALL = "the model's provider or ADK runs it, with no call that could be held"

apply(PATCHES, USES)
for _logger in FILTERED_LOGGERS:
    _logger.addFilter(is_news)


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

    def is_plain(self) -> bool:
        """Whether the root is a model's loop whose requests nothing of the user's is handed."""
        root, app = self.root, self.app
        return (
            type(root) is LlmAgent
            and not (root.before_model_callback or app.plugins or app.events_compaction_config)
            and all(inspect.isroutine(tool) or type(tool) is FunctionTool for tool in root.tools)
        )

    def has_handler(self) -> bool:
        """Whether a callback, a plugin, a retry or an agent's own code might take a failure."""
        hook = "on_model_error_callback"
        members = list(self._members())
        own_code = [
            getattr(m, "_run_async_impl", None) or getattr(m, "_func", None) for m in members
        ]
        return (
            any(getattr(type(p), hook) is not getattr(BasePlugin, hook) for p in self.app.plugins)
            or any(getattr(m, hook, None) or m.retry_config for m in members)
            or may_catch([getattr(f, "__func__", f) for f in own_code], apart=(BaseNode, BaseLlm))
        )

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


async def _confirmations(run: AgentRun, asks: list[types.FunctionCall]) -> list[types.Part]:
    """ADK has no place for a reason, except in the payload that a tool's own code may read."""
    originals = [(ask.args or {})["originalFunctionCall"] for ask in asks]
    calls = [ToolCall(c["name"], c.get("args", {}), gate_id(c.get("id"))) for c in originals]
    parts = []
    for ask, (approved, reason) in zip(asks, await run.approvals(calls), strict=True):
        answer = {"confirmed": approved, "payload": {"reason": reason} if reason else None}
        response = types.FunctionResponse(id=ask.id, name=CONFIRM, response=answer)
        parts.append(types.Part(function_response=response))
    return parts


class _Talk(Stateful):
    def __init__(self, adapter: ADKAdapter) -> None:
        self._adapter, self._sessions = adapter, InMemorySessionService()
        self._runner: Runner | None = None
        self.is_workflow = not isinstance(adapter.root, BaseAgent)

    def state(self) -> dict[str, Any]:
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
            run.handlers.append(adapter.has_handler)
            run.grows_only = adapter.is_plain()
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
