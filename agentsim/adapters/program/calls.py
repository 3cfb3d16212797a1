"""A call of one of the program's tools, at the gate."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from agentsim.adapters.common.hosts import (
    ToolBody,
    held_here,
    host_of,
    invocation_here,
    on_this_loop,
    tool_body,
)
from agentsim.adapters.program.tools import Listed
from agentsim.adapters.transport.sdk_calls import current_worker
from agentsim.adapters.transport.traffic import traffic_of
from agentsim.engine.targets import NoOutput, Target, ToolResult, TurnAborted
from agentsim.errors import ToolError
from agentsim.log.replies import ToolCall
from agentsim.log.values import capture
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.portal import running_loop
from agentsim.runtime.threads import is_async
from agentsim.secrets import learn_fields


class HeldTools:
    """A program's tools. Two of its agents may each have one of the same name."""

    def __init__(self, listed: Sequence[Listed], owner: object) -> None:
        self.listed, self.owner = listed, owner

    def __contains__(self, name: object) -> bool:
        return any(tool.name == name for tool in self.listed)


def call_tool(function: Any, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Stand in for a swapped function. For an async one, return an awaitable."""
    run, invocation = partial(original, *args, **kwargs), Invocation.current()
    if invocation is None or not held_here():
        return run()
    host = host_of(invocation)
    tools = host.held if isinstance(host.held, HeldTools) else HeldTools((), None)
    called = [tool for tool in tools.listed if tool.is_called(function, args)]
    if not called or _is_part_of_a_tool({tool.name for tool in called}):
        return run()
    blocked_loop = None if is_async(original) else running_loop()
    replies_logged = partial(
        traffic_of(invocation).before_a_call, current_worker(), blocked_loop, True
    )
    hold = partial(_hold, replies_logged, called, called[0].arguments(args, kwargs), tools.owner)
    portal = host.portal
    if not is_async(original):
        return _value_of(portal.block_and_serve(lambda run_here: hold(partial(run_here, run))))

    async def wait() -> Any:
        return _value_of(await portal.wait(hold(on_this_loop(portal, run))))

    return wait()


def _is_part_of_a_tool(names: set[str]) -> bool:
    """A tool that another calls is a part of that one's body, unless a model asked for it."""
    if (body := tool_body()) is None:
        return False
    announced = body.sub_agent.announced() if body.sub_agent else ()
    return not any(call.name in names for call in announced)


async def _hold(
    replies_logged: Callable[[], Awaitable[None]],
    tools: list[Listed],
    arguments: dict[str, Any],
    owner: object,
    run: Callable[[], Awaitable[Any]],
) -> ToolResult:
    await replies_logged()
    gate, data = invocation_here(), capture(arguments)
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

    target = Target(body, lambda _: dict(arguments), owner, function=tools[0].function)
    result = await gate.tool(asked or ToolCall(tools[0].name, data), target)
    if result.source is None:
        raise host.ending(NoOutput())
    return result


def _value_of(result: ToolResult) -> Any:
    if result.is_error and result.source != "guard":
        raise result.error or ToolError(str(result.output).removeprefix("Error: "))
    return result.value
