"""Where LangChain's tools meet the gate, whether a ToolNode calls them or the user's own node."""

import contextvars
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, ToolException, base
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from agentsim.adapters.common.runs import AgentRun, logged_as
from agentsim.adapters.langchain.messages import decode, encode, text_in_blocks, tool_messages
from agentsim.engine.calls import ToolResult
from agentsim.engine.functions import in_thread
from agentsim.engine.state import Call
from agentsim.errors import describe
from agentsim.log.replies import ToolCall
from agentsim.log.values import capture

_format = base._format_output
tool_values: contextvars.ContextVar[list[Any] | None]
tool_values = contextvars.ContextVar("agentsim_tool_values", default=None)


class _Whole(NamedTuple):
    """What a tool returned, when its value alone would not give it back."""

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
    return run.bridge.block(_call(run, start, tool, tool_input, options.get("tool_call_id")))


async def _call(
    run: AgentRun,
    start: Callable[[], Awaitable[Any]],
    tool: BaseTool,
    given: Any,
    call_id: str | None,
) -> Any:
    message_id = run.talk.message_id(f"{run.notes['lane']}/{tool.name}/{call_id}")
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
            _name(message, message_id)
        return logged_as(
            _Whole(returned), value if own else None, {"whole": encode(returned)}, failed
        )

    arguments = given if isinstance(given, dict) else {"input": given}
    if not run.expects(call_id):
        arguments = tool._filter_injected_args(arguments)
    result = await run.tool(ToolCall(tool.name, arguments, call_id), body, vars(tool))
    if result.is_error and not raised and str(result.output).startswith(GraphInterrupt.__name__):
        # Its id is this run's own. Those that it had before have their answers, and return.
        while True:
            interrupt(((result.data or {}).get("interrupts") or [result.output])[0])
    is_as_made = made and result.source == "real" and not result.is_error
    returned = made[0] if is_as_made else _returned(run, result, tool, call_id)
    if not is_as_made or getattr(tool, "_injected_args_keys", True):  # It may edit messages.
        run.grows_only = False
    if isinstance(returned, ToolMessage):
        _name(returned, message_id)
    elif isinstance(returned, Command) and returned.graph and isinstance(returned.goto, str):
        run.bridge.call(run.gate.handoff, returned.goto)
    return returned


def _name(message: ToolMessage, message_id: str) -> None:
    """A message that is given no id gets a random one, which would differ in a fork."""
    if not message.id or "id" not in message.model_fields_set:
        message.id = message_id


def _returned(run: AgentRun, result: ToolResult, tool: BaseTool, call_id: str | None) -> Any:
    if isinstance(result.value, _Whole):
        return result.value.returned
    if result.data and "whole" in result.data:
        return decode(capture(result.data["whole"]))
    value = result.value
    if isinstance(result.error, ToolException) and tool.handle_tool_error:
        value = base._handle_tool_error(result.error, flag=tool.handle_tool_error)
    elif result.is_error and result.source != "guard":
        raise run.failure(result)
    return _format(value, None, call_id, tool.name, "error" if result.is_error else "success")


async def arun_one(run: AgentRun, original: Any, node: ToolNode, call: Any, *args: Any) -> Any:
    if is_one_of_many := run.has_parallel_calls:
        run.starts_on_all(call["id"], _started_together(node, args[-1].state))
        run.starts_on(call["id"])
    try:
        return await original(node, call, *args)
    except Exception as error:
        return _tell_the_model(run, error, call)
    finally:
        if is_one_of_many:
            run.passes_over(call["id"])


def run_one(run: AgentRun, original: Any, node: ToolNode, call: Any, *args: Any) -> Any:
    soon = run.bridge.loop.call_soon_threadsafe
    if is_one_of_many := run.has_parallel_calls:
        soon(run.starts_on_all, call["id"], _started_together(node, args[-1].state))
    try:
        return original(node, call, *args)
    except Exception as error:
        return _tell_the_model(run, error, call)
    finally:
        if is_one_of_many and not run.bridge.closed:
            soon(run.gate.batch.pass_over, call["id"])


def _started_together(node: ToolNode, state: Any) -> Callable[[Call], bool]:
    """Tells the calls that are sure to come. Each has a task or a thread that starts unseen."""
    takes_turns = (var_child_runnable_config.get() or {}).get("max_concurrency")
    tools = () if takes_turns else node.tools_by_name.keys()
    messages = state.get("messages") if isinstance(state, dict) else None
    answered: set[str | None] = set()
    for message in reversed(messages if isinstance(messages, list) else []):
        if isinstance(message, AIMessage):  # Middleware may have answered some, or taken them out.
            left = {call["id"] for call in message.tool_calls} - answered
            return lambda call: call.tool in tools and call.call_id in left
        answered.add(getattr(message, "tool_call_id", None))
    return lambda call: call.tool in tools


def _tell_the_model(run: AgentRun, error: Exception, call: Any) -> ToolMessage:
    if isinstance(error, GraphBubbleUp) or (text := run.unhandled(error)) is None:
        raise error
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")
