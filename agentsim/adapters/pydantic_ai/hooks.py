"""Adds a capability to every run, which puts its model and tools behind the gate."""

import dataclasses
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import Agent, RunContext, ToolReturn, exceptions
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset

from agentsim.adapters.common.runs import AgentRun, logged_as, starter_finder
from agentsim.adapters.pydantic_ai.messages import entries
from agentsim.adapters.pydantic_ai.models import gated
from agentsim.log.replies import ToolCall

FRAMEWORK = "pydantic_ai"


class _AgentNaming:
    """Names agents. It stands in for a conversation when other code runs an agent."""

    def name_of(self, agent: Agent[Any, Any]) -> str:
        return agent.name or "agent"


find_parent_run = starter_finder(FRAMEWORK, _AgentNaming)
_SIGNALS = (exceptions.ApprovalRequired, exceptions.CallDeferred, exceptions.SkipToolExecution)


@asynccontextmanager
async def iterate(
    outer: AgentRun, original: Any, agent: Agent[Any, Any], *args: Any, **options: Any
) -> AsyncIterator[Any]:
    with outer.run_of(agent, outer.conversation.name_of(agent)) as run:
        given = options.get("capabilities") or ()
        options["capabilities"] = [*given, GatedCapability(run)]
        async with original(agent, *args, **options | {"infer_name": False}) as steps:
            try:
                yield steps
            finally:
                history = run.notes["history"] = steps.all_messages()
                run.settle(lambda: entries(history))


@dataclasses.dataclass
class GatedCapability(AbstractCapability[Any]):
    run: AgentRun

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return gated(model, self.run)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return GatedToolset(toolset, self.run)

    async def on_tool_execute_error(
        self, ctx: RunContext[Any], *, error: Exception, **_: Any
    ) -> Any:
        if isinstance(error, _SIGNALS) or (text := self.run.unhandled(error)) is None:
            raise error
        raise exceptions.ToolFailed(text) from error


@dataclasses.dataclass
class GatedToolset(WrapperToolset[Any]):
    run: AgentRun

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        # The gate keeps the time, as its clock stops while a sub-agent is paused.
        if (timeout := _timeout_of(tool)) is not None:
            untimed = dataclasses.replace(tool.tool_def, timeout=math.inf)
            tool = dataclasses.replace(tool, tool_def=untimed)

        async def body() -> Any:
            value = await self.wrapped.call_tool(name, tool_args, ctx, tool)
            return logged_as(value, value.return_value) if isinstance(value, ToolReturn) else value

        schema = getattr(getattr(_source_of(tool), "call_func", None), "__self__", None)
        function = getattr(schema, "function", None)
        result = await self.run.tool(
            ToolCall(name, tool_args, ctx.tool_call_id),
            body,
            function,
            validate=lambda _: tool_args,
            timeout=timeout,
        )
        if timeout is not None and isinstance(result.error, TimeoutError):
            raise exceptions.ModelRetry(f"Timed out after {timeout} seconds.")
        if result.is_error:
            raise self.run.failure(result)
        return result.value


def _timeout_of(tool: ToolsetTool[Any]) -> float | None:
    """Return the tool's own timeout, or else that of the toolset which it first came from."""
    if tool.tool_def.timeout is not None:
        return tool.tool_def.timeout
    toolset = _source_of(tool).toolset
    return toolset.timeout if isinstance(toolset, FunctionToolset) else None


def _source_of(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    while (source := getattr(tool, "source_tool", None)) is not None:
        tool = source
    return tool
