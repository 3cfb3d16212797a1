"""Hooks that put the Agents SDK's runs, tools and handoffs behind the gate."""

import copy
import inspect
from typing import Any

from agents import FunctionTool, Handoff
from agents import tool as tools
from agents.exceptions import ToolTimeoutError

from agentsim.adapters.common.runs import AgentRun, logged_as, run_finder, starter_finder
from agentsim.adapters.openai_agents.messages import entries
from agentsim.engine.targets import ToolResult
from agentsim.errors import ToolError
from agentsim.log.replies import ToolCall
from agentsim.log.results import JSON_TEXT
from agentsim.log.values import as_text

FRAMEWORK = "openai_agents"
find_run, find_parent_run = run_finder(FRAMEWORK), starter_finder(FRAMEWORK)


def _value_of(result: ToolResult) -> Any:
    """The framework would send data as Python writes it, and not as the log has it."""
    return result.output if result.value_type == JSON_TEXT else result.value


async def run_agent(
    outer: AgentRun, original: Any, runner: Any, starting_agent: Any, *args: Any, **options: Any
) -> Any:
    with outer.run_of(starting_agent, starting_agent.name) as run:
        result = await original(runner, starting_agent, *args, **options)
        run.settle(lambda: entries(result.to_input_list()))
        return result


async def run_streamed(outer: AgentRun, original: Any, **options: Any) -> None:
    agent = options["starting_agent"]
    with outer.run_of(agent, agent.name):
        await original(**options)


async def list_handoffs(run: AgentRun, original: Any, *args: Any) -> list[Any]:
    return [_gated(run, handoff) for handoff in await original(*args)]


async def note_input(run: AgentRun, original: Any, **options: Any) -> Any:
    """Note which agent acts, and keep its input in case the turn ends early."""
    run.acting(options["agent"], options["agent"].name)
    run.notes["history"] = options["input_items"]
    return await original(**options)


async def invoke_tool(
    run: AgentRun,
    original: Any,
    *,
    function_tool: FunctionTool,
    context: Any,
    arguments: str,
    **options: Any,
) -> Any:
    # This skips the SDK's own handler, which would turn a failure into a result.
    invoker = function_tool.on_invoke_tool
    invoke = getattr(invoker, "_invoke_tool_impl", invoker)

    async def body() -> Any:
        bare = _without_handler_or_timeout(function_tool, invoke)
        done = await original(function_tool=bare, context=context, arguments=arguments, **options)
        value = done.output
        if isinstance(value, dict) and value.keys() == {"type", "text"}:  # MCP tools return this.
            return logged_as(value, value["text"] if value["type"] == "text" else value)
        return value

    origin = tools.get_function_tool_origin(function_tool)
    result = await run.tool(
        ToolCall(function_tool.name, arguments, context.tool_call_id),
        body,
        getattr(function_tool, "__wrapped__", None),
        timeout=function_tool.timeout_seconds,
        delegates=origin is not None and origin.type is tools.ToolOriginType.AGENT_AS_TOOL,
    )
    output = (
        await _failure_output(run, function_tool, context, result)
        if result.is_error
        else _value_of(result)
    )
    # The SDK does not check its own errors against the tool's output schema, so ours pass as such.
    unchecked = result.is_error or result.source == "guard"
    return tools._FunctionToolInvocationResult(output, is_sdk_generated_error=unchecked)


def _without_handler_or_timeout(tool: FunctionTool, invoke: Any) -> FunctionTool:
    bare = object.__new__(type(tool))  # `copy.copy` would check the schema again.
    vars(bare).update(vars(tool), timeout_seconds=None)
    if invoke is not tool.on_invoke_tool:
        # The SDK would pass another kind of context if it saw `invoke`'s own annotations.
        bare.on_invoke_tool = lambda context, arguments: invoke(context, arguments)
    return bare


async def _failure_output(
    run: AgentRun, tool: FunctionTool, context: Any, result: ToolResult
) -> Any:
    """Return what the model is told of a failure. The tool's handler words it, if there is one."""
    if result.source == "guard":
        return result.output
    if tool.timeout_seconds is not None and isinstance(result.error, TimeoutError):
        late = ToolTimeoutError(tool_name=tool.name, timeout_seconds=tool.timeout_seconds)
        if tool.timeout_behavior == "raise_exception":
            raise late
        text = tool.timeout_error_function(context, late) if tool.timeout_error_function else late
        return await text if inspect.isawaitable(text) else str(text)
    handled = await tools.maybe_invoke_function_tool_failure_error_function(
        function_tool=tool, context=context, error=result.error or ToolError(result.output)
    )
    if handled is None and result.error is not None and run.gate.is_model_failure(result.error):
        raise result.error
    return result.output if handled is None else handled


class _HandoffIntercepted(Exception):
    """Carries the output of a handoff's call that a mock, a person or the guard answered."""


def _gated(run: AgentRun, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
    """Return a copy of `handoff` that is held as a tool call."""

    async def invoke(context: Any, arguments: str) -> Any:
        chosen: list[Any] = []

        async def body() -> str:
            chosen[:] = [await handoff.on_invoke_handoff(context, arguments)]
            return handoff.get_transfer_message(chosen[0])

        call = ToolCall(handoff.tool_name, arguments)
        result = await run.tool(call, body, delegates=True, rerun=True)
        if chosen:
            return chosen[0]
        if isinstance(result.error, Exception) and handoff.failure_error_function is not None:
            raise result.error
        raise _HandoffIntercepted(as_text(result.output))

    def explain(context: Any, error: Exception) -> Any:
        if isinstance(error, _HandoffIntercepted):
            return error.args[0]
        if handoff.failure_error_function is None:
            raise error
        return handoff.failure_error_function(context, error)

    gated = copy.copy(handoff)
    gated.on_invoke_handoff, gated.failure_error_function = invoke, explain
    return gated
