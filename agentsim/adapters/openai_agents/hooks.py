"""Where the Agents SDK's runs, model calls, tools and handoffs meet the gate.

The hooks sit outside the SDK's timeouts and retries, so that a pause uses up neither.
"""

import copy
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from agents import AgentBase, FunctionTool, Handoff, Model, ModelResponse, MultiProvider, Usage
from agents import run as runs
from agents import tool as tools
from agents.exceptions import ModelBehaviorError, ToolTimeoutError
from agents.run_internal import run_loop, tool_execution
from openai import OpenAIError
from openai.types.responses import Response, ResponseCompletedEvent

from agentsim.adapters.common.chats import Snapshot, spec
from agentsim.adapters.common.hooks import allow_as_key, intercept
from agentsim.adapters.common.link import Link, finder, logged_as
from agentsim.adapters.openai_agents.messages import entries, read, write
from agentsim.engine.calls import ToolResult
from agentsim.errors import ToolError
from agentsim.log.replies import ToolCall
from agentsim.log.values import as_text

FRAMEWORK = "openai_agents"
_find = finder(FRAMEWORK)
allow_as_key(FunctionTool)
UNREACHABLE = "it is no function tool, so the model's provider or the SDK runs it directly"


@intercept(runs.AgentRunner, "run", _find)
async def _run(
    outer: Link, original: Any, runner: Any, starting_agent: Any, *args: Any, **options: Any
) -> Any:
    async def run() -> Any:
        with outer.run_of(starting_agent, starting_agent.name) as link:
            result = await original(runner, starting_agent, *args, **options)
            link.settle(lambda: entries(result.to_input_list()))
            return result

    return await outer.bridge.wait(run())  # A sync tool's run_sync has a loop of its own.


@intercept(runs, "start_streaming", _find)
async def _run_streamed(outer: Link, original: Any, **options: Any) -> None:
    agent = options["starting_agent"]
    with outer.run_of(agent, agent.name):
        await original(**options)


@intercept(AgentBase, "get_all_tools", _find)
async def _list_tools(link: Link, original: Any, *args: Any, **options: Any) -> Any:
    link.notes["tools"] = listed = await original(*args, **options)
    return listed


@intercept(run_loop, "get_handoffs", _find)
async def _list_handoffs(link: Link, original: Any, *args: Any) -> list[Any]:
    link.notes["handoffs"] = listed = [_gated(link, h) for h in await original(*args)]
    return listed


@intercept(run_loop, "maybe_filter_model_input", _find)
async def _note_input(link: Link, original: Any, **options: Any) -> Any:
    link.acting(options["agent"], options["agent"].name)
    link.notes["history"] = options["input_items"]
    link.notes["input"] = filtered = await original(**options)
    return filtered


class _Later(Model):
    """A model that could not be made, as for want of a key. A replay or a person needs none."""

    def __init__(self, make: Callable[[], Model]) -> None:
        self._make = make

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        return await self._make().get_response(*args, **options)

    def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        return self._make().stream_response(*args, **options)


@intercept(MultiProvider, "get_model", _find)
def _get_model(_: Link, original: Any, *args: Any, **options: Any) -> Any:
    try:
        return original(*args, **options)
    except OpenAIError:
        return _Later(partial(original, *args, **options))


@intercept(run_loop, "get_response_with_retry", _find)
async def _respond(link: Link, original: Any, **options: Any) -> ModelResponse:
    return await _ask(link, partial(original, **options))


@intercept(run_loop, "stream_response_with_retry", _find)
async def _stream(link: Link, original: Any, **options: Any) -> AsyncIterator[Any]:
    events: list[Any] = []

    async def ask() -> ModelResponse:
        events[:] = [event async for event in original(**options)]
        if not events or not isinstance(events[-1], ResponseCompletedEvent):
            raise ModelBehaviorError("The model's stream ended without a complete response.")
        done = events[-1].response
        counts = done.usage or Usage()
        usage = Usage(input_tokens=counts.input_tokens, output_tokens=counts.output_tokens)
        return ModelResponse(done.output, usage, done.id)

    response = await _ask(link, ask)
    for event in events[:-1]:
        yield event
    done = events[-1].response if events else Response.model_construct(id="", usage=None)
    yield ResponseCompletedEvent(
        type="response.completed",
        sequence_number=len(events),
        response=done.model_copy(update={"output": response.output}),
    )


async def _ask(link: Link, ask: Callable[[], Awaitable[ModelResponse]]) -> ModelResponse:
    notes = link.notes
    specs = []
    for tool in notes.get("tools", ()):
        if isinstance(tool, FunctionTool):
            specs.append(spec(tool.name, tool.description, tool.params_json_schema))
        else:
            link.offers_hosted(tool.name, UNREACHABLE)
    specs += [spec(h.tool_name, h.tool_description, h.input_json_schema) for h in notes["handoffs"]]
    transcript = Snapshot(notes["input"].input, entries, notes["input"].instructions)
    return write(*await link.model(link.chat(transcript, specs), ask, read))


@intercept(tool_execution, "_invoke_function_tool_with_metadata", _find)
async def _invoke(
    link: Link, _: Any, *, function_tool: FunctionTool, context: Any, arguments: str
) -> Any:
    # Past the SDK's own handler, which would turn a failure into a result.
    invoker = function_tool.on_invoke_tool
    invoke = getattr(invoker, "_invoke_tool_impl", invoker)

    async def body() -> Any:
        given: Any = tools._get_function_tool_invoke_context(function_tool, context)
        value = await invoke(given, arguments)
        if isinstance(value, dict) and value.keys() == {"type", "text"}:  # as from an MCP server
            return logged_as(value, value["text"] if value["type"] == "text" else value)
        return value

    result = await link.tool(
        ToolCall(function_tool.name, arguments, context.tool_call_id),
        body,
        timeout=function_tool.timeout_seconds,
        delegates=function_tool._is_agent_tool,
    )
    output = await _handle(function_tool, context, result) if result.is_error else result.value
    unchecked = result.is_error or result.source == "guard"  # by the tool's output schema
    return tools._FunctionToolInvocationResult(output, is_sdk_generated_error=unchecked)


async def _handle(tool: FunctionTool, context: Any, result: ToolResult) -> Any:
    """What the model is told of a failure: the words of the tool's handler, if it has one."""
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
    return result.output if handled is None else handled


class _NotHandedOver(Exception):
    """A mock, a person or the guard answered a handoff's call, and this is the answer."""


def _gated(link: Link, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
    async def invoke(context: Any, arguments: str) -> Any:
        chosen: list[Any] = []

        async def body() -> str:
            chosen[:] = [await handoff.on_invoke_handoff(context, arguments)]
            return handoff.get_transfer_message(chosen[0])

        call = ToolCall(handoff.tool_name, arguments)
        result = await link.tool(call, body, delegates=True, rerun=True)
        if chosen:
            return chosen[0]
        if isinstance(result.error, Exception) and handoff.failure_error_function is not None:
            raise result.error
        raise _NotHandedOver(as_text(result.output))

    def explain(context: Any, error: Exception) -> Any:
        if isinstance(error, _NotHandedOver):
            return error.args[0]
        if handoff.failure_error_function is None:
            raise error
        return handoff.failure_error_function(context, error)

    gated = copy.copy(handoff)
    gated.on_invoke_handoff, gated.failure_error_function = invoke, explain
    return gated
