"""Where LangChain's tools meet the gate, whether a ToolNode calls them or the user's own node."""

import contextvars
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException, base
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from agentsim.adapters.common.hooks import allow_as_key, intercept
from agentsim.adapters.common.link import Link, logged_as
from agentsim.adapters.langchain.hooks import outside_tools
from agentsim.adapters.langchain.messages import decode, encode, text_in_blocks, tool_messages
from agentsim.engine.calls import ToolResult
from agentsim.engine.functions import in_thread
from agentsim.log.replies import ToolCall
from agentsim.log.values import capture

allow_as_key(BaseTool)
_format = base._format_output
_values: contextvars.ContextVar[list[Any] | None]
_values = contextvars.ContextVar("agentsim_tool_values", default=None)


class _Whole(NamedTuple):
    """What a tool returned, when its value alone would not give it back."""

    returned: Any


@intercept(base, "_format_output", _values.get)
def _note_value(values: list[Any], original: Any, content: Any, *args: Any) -> Any:
    """The tool's value, before it becomes a message's text."""
    values[:] = [content]
    return original(content, *args)


@intercept(StructuredTool, "ainvoke", outside_tools)
def _ainvoke(_: Link, __: Any, *args: Any, **options: Any) -> Any:
    """A sync tool then takes a thread only once it is released, and not while it waits."""
    return BaseTool.ainvoke(*args, **options)


@intercept(BaseTool, "arun", outside_tools)
def _arun(
    link: Link, original: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any
) -> Any:
    run = partial(original, tool, tool_input, *args, **options)
    return _call(link, run, tool, tool_input, options.get("tool_call_id"))


@intercept(BaseTool, "run", outside_tools)
def _run(
    link: Link, original: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any
) -> Any:
    run = partial(in_thread, partial(original, tool, tool_input, *args, **options))
    return link.bridge.block(_call(link, run, tool, tool_input, options.get("tool_call_id")))


async def _call(
    link: Link, run: Callable[[], Awaitable[Any]], tool: BaseTool, given: Any, call_id: str | None
) -> Any:
    message_id = link.talk.message_id(f"{link.notes['lane']}/{tool.name}/{call_id}")
    made: list[ToolMessage] = []

    async def body() -> Any:
        values: list[Any] = []
        _values.set(values)
        returned = await run()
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
            _name(message, message_id)
        return logged_as(
            _Whole(returned), value if own else None, {"whole": encode(returned)}, failed
        )

    arguments = given if isinstance(given, dict) else {"input": given}
    if not link.expects(call_id):
        arguments = tool._filter_injected_args(arguments)
    result = await link.tool(ToolCall(tool.name, arguments, call_id), body)
    is_as_made = made and result.source == "real" and not result.is_error
    returned = made[0] if is_as_made else _returned(link, result, tool, call_id)
    if isinstance(returned, ToolMessage):
        _name(returned, message_id)
    elif isinstance(returned, Command) and returned.graph and isinstance(returned.goto, str):
        link.gate.handoff(returned.goto)
    return returned


def _name(message: ToolMessage, message_id: str) -> None:
    """A message that is given no id gets a random one, which would differ in a fork."""
    if not message.id or "id" not in message.model_fields_set:
        message.id = message_id


def _returned(link: Link, result: ToolResult, tool: BaseTool, call_id: str | None) -> Any:
    if isinstance(result.value, _Whole):
        return result.value.returned
    if result.data and "whole" in result.data:
        return decode(capture(result.data["whole"]))
    value = result.value
    if isinstance(result.error, ToolException) and tool.handle_tool_error:
        value = base._handle_tool_error(result.error, flag=tool.handle_tool_error)
    elif result.is_error and result.source != "guard":
        raise link.failure(result)
    return _format(value, None, call_id, tool.name, "error" if result.is_error else "success")


@intercept(ToolNode, "_arun_one", outside_tools)
async def _arun_one(link: Link, original: Any, node: ToolNode, call: Any, *args: Any) -> Any:
    try:
        return await original(node, call, *args)
    except Exception as error:
        return _tell_the_model(link, error, call)


@intercept(ToolNode, "_run_one", outside_tools)
def _run_one(link: Link, original: Any, node: ToolNode, call: Any, *args: Any) -> Any:
    try:
        return original(node, call, *args)
    except Exception as error:
        return _tell_the_model(link, error, call)


def _tell_the_model(link: Link, error: Exception, call: Any) -> ToolMessage:
    if isinstance(error, GraphBubbleUp) or (text := link.unhandled(error)) is None:
        raise error
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")
