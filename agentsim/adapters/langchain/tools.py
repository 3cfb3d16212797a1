"""Hooks that put LangChain's tools behind the gate, whichever node calls them."""

import contextvars
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException, base
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from agentsim.adapters.common.runs import AgentRun, logged_as
from agentsim.adapters.langchain.messages import decode, encode, text_in_blocks, tool_messages
from agentsim.engine.targets import ToolResult
from agentsim.errors import describe
from agentsim.log.replies import ToolCall
from agentsim.log.values import capture
from agentsim.runtime.threads import in_thread

_format = base._format_output
tool_values: contextvars.ContextVar[list[Any] | None]
tool_values = contextvars.ContextVar("agentsim_tool_values", default=None)


class _RawReturn(NamedTuple):
    """Holds what a tool returned, when that cannot be rebuilt from the logged output."""

    returned: Any


def note_value(values: list[Any], original: Any, content: Any, *args: Any) -> Any:
    values[:] = [content]
    return original(content, *args)


def ainvoke(_: AgentRun, __: Any, *args: Any, **options: Any) -> Any:
    return BaseTool.ainvoke(*args, **options)


def arun_tool(
    run: AgentRun, original: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any
) -> Any:
    start = partial(original, tool, tool_input, *args, **options)
    return _call(run, start, tool, tool_input, options.get("tool_call_id"))


def run_tool(
    run: AgentRun, original: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any
) -> Any:
    start = partial(in_thread, partial(original, tool, tool_input, *args, **options))
    return run.portal.block(_call(run, start, tool, tool_input, options.get("tool_call_id")))


async def _call(
    run: AgentRun,
    start: Callable[[], Awaitable[Any]],
    tool: BaseTool,
    given: Any,
    call_id: str | None,
) -> Any:
    message_id = run.conversation.message_id(f"{run.notes['lane']}/{tool.name}/{call_id}")
    made: list[ToolMessage] = []
    raised: list[GraphInterrupt] = []

    async def body() -> Any:
        values: list[Any] = []
        tool_values.set(values)
        try:
            returned = await start()
        except GraphInterrupt as stop:
            raised[:], said = [stop], describe(stop)
            asks = [asked.value for asked in stop.args[0]]
            return ToolResult(said, said, "real", True, stop, {"interrupts": asks})
        own = [m for m in tool_messages(returned) if m.tool_call_id == call_id]
        if not own and not isinstance(returned, Command):
            return returned
        value = values[0] if values and values[0] is not returned else own and own[0].content
        failed = bool(own) and own[0].status == "error"
        if (text := text_in_blocks(value)) is not None:
            value = text
        elif isinstance(returned, ToolMessage) and returned.artifact is None and not failed:
            made[:] = [returned]
            return value
        for message in own:
            _set_id(message, message_id)
        return logged_as(
            _RawReturn(returned), value if own else None, {"whole": encode(returned)}, failed
        )

    arguments = given if isinstance(given, dict) else {"input": given}
    if call_id not in [call.id for call in run.gate.announced()]:
        arguments = tool._filter_injected_args(arguments)
    function = getattr(tool, "coroutine", None) or getattr(tool, "func", None)
    result = await run.tool(ToolCall(tool.name, arguments, call_id), body, function)
    if result.is_error and not raised and str(result.output).startswith(GraphInterrupt.__name__):
        # A replayed interrupt is raised anew, so that it gets an id in this run. The tool's
        # earlier interrupts have their answers and return, so the loop ends at the open one.
        while True:
            interrupt(((result.data or {}).get("interrupts") or [result.output])[0])
    is_unchanged = made and result.source == "real" and not result.is_error
    returned = made[0] if is_unchanged else _return_value(run, result, tool, call_id)
    if isinstance(returned, ToolMessage):
        _set_id(returned, message_id)
    elif isinstance(returned, Command) and returned.graph and isinstance(returned.goto, str):
        run.portal.call(run.gate.handoff, returned.goto)
    return returned


def _set_id(message: ToolMessage, message_id: str) -> None:
    """Give a message a stable id. It would otherwise get a random one, which differs in a fork."""
    if not message.id or "id" not in message.model_fields_set:
        message.id = message_id


def _return_value(run: AgentRun, result: ToolResult, tool: BaseTool, call_id: str | None) -> Any:
    """Return what the tool would have returned for `result`, or raise its failure."""
    if isinstance(result.value, _RawReturn):
        return result.value.returned
    if result.data and "whole" in result.data:
        return decode(capture(result.data["whole"]))
    value = result.value
    if isinstance(result.error, ToolException) and tool.handle_tool_error:
        value = _error_content(result.error, tool.handle_tool_error)
    elif result.is_error and result.source != "guard":
        raise run.failure(result)
    return _format(value, None, call_id, tool.name, "error" if result.is_error else "success")


def _error_content(error: ToolException, handler: Any) -> Any:
    """Apply a tool's `handle_tool_error`, which is True, a text or a function."""
    if handler is True:
        return error.args[0] if error.args else "Tool execution error"
    return handler(error) if callable(handler) else handler


async def arun_one(run: AgentRun, original: Any, node: ToolNode, call: Any, *args: Any) -> Any:
    try:
        return await original(node, call, *args)
    except Exception as error:
        return _error_message(run, error, call)


def run_one(run: AgentRun, original: Any, node: ToolNode, call: Any, *args: Any) -> Any:
    try:
        return original(node, call, *args)
    except Exception as error:
        return _error_message(run, error, call)


def _error_message(run: AgentRun, error: Exception, call: Any) -> ToolMessage:
    """Return a message for a tool's failure that nothing handled. Raise any other error."""
    if isinstance(error, GraphBubbleUp) or (text := run.unhandled(error)) is None:
        raise error
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")
