"""A call of one of the program's tools, at the gate."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from agentsim.adapters.common.hosts import (
    ToolBody,
    host_of,
    invocation_here,
    on_this_loop,
    tool_body,
)
from agentsim.adapters.program.held import HeldTools
from agentsim.adapters.transport.traffic import traffic_of
from agentsim.engine.targets import NoOutput, Target, ToolResult, TurnAborted
from agentsim.errors import StateError, ToolError
from agentsim.hooks.loops import POLL, running_loop
from agentsim.hooks.sdk_calls import current_worker
from agentsim.hooks.tools import Listed
from agentsim.log.replies import ToolCall
from agentsim.log.values import capture
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.portal import Job, RunInWaiter
from agentsim.runtime.threads import is_async
from agentsim.secrets import learn_fields


def call_tool(function: Any, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Stand in for a swapped function. For an async one, return an awaitable."""
    run, invocation = partial(original, *args, **kwargs), Invocation.current()
    if invocation is None:
        return run()
    host = host_of(invocation)
    tools = host.held if isinstance(host.held, HeldTools) else HeldTools((), None)
    called = [tool for tool in tools.listed if tool.is_called(function, args)]
    if not called or _is_part_of_a_call({tool.name for tool in called}, tools.owner):
        return run()
    blocked_loop = None if is_async(original) else running_loop()
    replies_logged = partial(
        traffic_of(invocation).before_a_call, current_worker(), blocked_loop, True
    )
    hold = partial(_hold, replies_logged, called, called[0].arguments(args, kwargs), tools)
    portal = host.portal
    if not is_async(original):

        async def in_its_turn(run_here: RunInWaiter) -> Any:
            await _let_async_tools_start(set(tools.waiting_loops) - {blocked_loop})
            return await run_here(run)

        return _value_of(portal.block_and_serve(lambda here: hold(partial(in_its_turn, here))))

    async def wait() -> Any:
        tools.waiting_loops.append(loop := asyncio.get_running_loop())
        try:
            return _value_of(await portal.wait(hold(on_this_loop(portal, run))))
        finally:
            tools.waiting_loops.remove(loop)

    return wait()


async def _let_async_tools_start(loops: set[asyncio.AbstractEventLoop]) -> None:
    """Keep a tool in a thread from overtaking an async one that was released before it.

    Unwatched, an async tool that waits for nothing ends first, and a program may rely on that.
    """

    async def nothing() -> None:
        pass

    for loop in loops:
        job = Job(loop, nothing())
        with contextlib.suppress(TimeoutError, StateError):  # That loop is blocked, or has closed.
            job.start()
            async with asyncio.timeout(POLL):
                await job.ended()


def _is_part_of_a_call(names: set[str], owner: object) -> bool:
    """A tool that another calls is a part of that one's body, unless it is mocked or asked for."""
    if (call := Invocation.current_call()) is None:
        return False
    body = tool_body()
    announced = body.sub_agent.announced() if body and body.sub_agent else ()
    is_asked_for = any(each.name in names for each in announced)
    return not (is_asked_for or any(call.mocks_inner(name, owner) for name in names))


async def _hold(
    replies_logged: Callable[[], Awaitable[None]],
    tools: list[Listed],
    arguments: dict[str, Any],
    held: HeldTools,
    run: Callable[[], Awaitable[Any]],
) -> ToolResult:
    await replies_logged()
    outer, invocation = Invocation.current_call(), Invocation.current()
    if invocation is None or outer is None or tool_body() is not None:
        return await _call(invocation_here(), tools, arguments, held, run)
    with invocation.child(outer.tool or "") as gate:  # A framework's tool is calling it.
        gate.as_program()
        return await _call(gate, tools, arguments, held, run)


async def _call(
    gate: Invocation,
    tools: list[Listed],
    arguments: dict[str, Any],
    held: HeldTools,
    run: Callable[[], Awaitable[Any]],
) -> ToolResult:
    data = capture(arguments)
    learn_fields(data)  # The log has only the model's arguments, and the program may add a key.
    host, asked = host_of(gate), gate.announced_like({tool.name for tool in tools}, data)
    if gate.is_aborted and asked is None:
        raise host.ending(TurnAborted())

    async def body(_: dict[str, Any]) -> Any:
        call = Invocation.current_call()
        assert call is not None
        with ToolBody() as call.kept[ToolBody]:
            try:
                value = await run()
            except asyncio.CancelledError as error:  # A sub-agent's turn may be over.
                why, host.ended_for = host.ended_for, None
                raise why or error from None
            except Exception as error:
                await traffic_of(gate).at_the_end(call, error)
                raise
            else:
                await traffic_of(gate).at_the_end(call)
                return value
            finally:
                del call.kept[ToolBody]

    target = Target(body, lambda _: dict(arguments), held.owner, function=tools[0].function)
    target.changes_the_program = held.runs_again(tools[0])
    result = await gate.tool(asked or ToolCall(tools[0].name, data), target)
    if result.source is None:
        raise host.ending(NoOutput())
    return result


def _value_of(result: ToolResult) -> Any:
    if result.is_error and result.source != "guard":
        raise result.error or ToolError(str(result.output).removeprefix("Error: "))
    return result.value
