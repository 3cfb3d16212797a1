"""A call of one of the program's tools, at the gate."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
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
from agentsim.adapters.transport.traffic import Sender, traffic_of
from agentsim.engine.targets import NoOutput, Target, ToolResult, TurnAborted
from agentsim.errors import StateError, ToolError
from agentsim.hooks.loops import POLL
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
    if not called or is_part_of_a_call({tool.name for tool in called}, tools.owner):
        return run()
    sender, arguments = Sender.here(is_async(original)), called[0].arguments(args, kwargs)
    target = Target(None, lambda _: dict(arguments), tools.owner, function=called[0].function)
    target.changes_the_program = tools.runs_again(called[0])
    held = partial(hold, sender, [tool.name for tool in called], arguments, target)
    portal = host.portal
    if not is_async(original):

        async def in_its_turn(run_here: RunInWaiter) -> Any:
            await _let_async_tools_start(
                {loop for loop in tools.waiting_loops.copy() if loop is not sender.blocked_loop}
            )
            return await run_here(run)

        return _value_of(portal.block_and_serve(lambda here: held(partial(in_its_turn, here))))

    async def wait() -> Any:
        tools.waiting_loops.append(loop := asyncio.get_running_loop())
        try:
            return _value_of(await portal.wait(held(on_this_loop(portal, run))))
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


def is_part_of_a_call(names: set[str], owner: object) -> bool:
    """A tool that another calls is a part of that one's body, unless it is mocked or asked for."""
    if (call := Invocation.current_call()) is None:
        return False
    body = tool_body()
    announced = body.sub_agent.announced() if body and body.sub_agent else ()
    is_asked_for = any(each.name in names for each in announced)
    return not (is_asked_for or any(call.mocks_inner(name, owner) for name in names))


async def hold(
    sender: Sender,
    names: list[str],
    arguments: dict[str, Any],
    target: Target,
    run: Callable[[], Awaitable[Any]],
) -> ToolResult:
    """Take a call of a function that is held under `names` through the gate. `run` is its body."""
    outer, invocation = Invocation.current_call(), Invocation.current()
    assert invocation is not None
    await traffic_of(invocation).before_a_call(sender, is_for_a_tool=True)
    if outer is None or tool_body() is not None:
        return await _call(invocation_here(), names, arguments, target, run)
    with invocation.child(outer.tool or "") as gate:  # A framework's tool is calling it.
        gate.as_program()
        return await _call(gate, names, arguments, target, run)


async def _call(
    gate: Invocation,
    names: list[str],
    arguments: dict[str, Any],
    target: Target,
    run: Callable[[], Awaitable[Any]],
) -> ToolResult:
    data = capture(arguments)
    learn_fields(data)  # The log has only the model's arguments, and the program may add a key.
    host, asked = host_of(gate), gate.announced_like(set(names), data)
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

    result = await gate.tool(asked or ToolCall(names[0], data), replace(target, run=body))
    if result.source is None:
        raise host.ending(NoOutput())
    return result


def _value_of(result: ToolResult) -> Any:
    if result.is_error and result.source != "guard":
        raise result.error or ToolError(str(result.output).removeprefix("Error: "))
    return result.value
