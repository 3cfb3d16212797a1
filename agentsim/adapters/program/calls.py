"""A call of one of the program's tools, at the gate."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from agentsim.adapters.common.hosts import host_of
from agentsim.adapters.common.threads import on_this_loop
from agentsim.adapters.program.tools import Listed
from agentsim.adapters.sdks.exchange import Place, branch_at, find_place, inner_branch
from agentsim.engine.branch import Branch
from agentsim.engine.calls import NoOutput, Target, ToolResult, TurnAborted
from agentsim.engine.functions import is_async
from agentsim.engine.invocation import position
from agentsim.engine.state import Call
from agentsim.errors import ToolError
from agentsim.log.replies import ToolCall
from agentsim.log.values import canonical, capture
from agentsim.secrets import learn_fields


class Tools:
    """A program's. Two of its agents may each have one of the same name."""

    def __init__(self, listed: Sequence[Listed], owner: object) -> None:
        self.listed, self.owner = listed, owner

    def __contains__(self, name: object) -> bool:
        return any(tool.name == name for tool in self.listed)


def call_tool(function: Any, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What a swapped function does. For an async one, it gives an awaitable."""
    run = partial(original, *args, **kwargs)
    if (place := find_place()) is None:
        return run()
    host = host_of(place.branch.gate)
    tools = host.held if isinstance(host.held, Tools) else Tools((), None)
    names = [tool for tool in tools.listed if tool.is_called(function, args)]
    # A tool that another calls is a part of that one's body, unless a model asked for it.
    if not names or (place.call is not None and not _announced(inner_branch(place), names)):
        return run()
    hold = partial(_hold, place, names, names[0].arguments(args, kwargs), tools.owner)
    bridge = host.bridge
    if not is_async(original):
        return _value_of(bridge.block_at_hand(lambda errand: hold(partial(errand, run))))

    async def wait() -> Any:
        return _value_of(await bridge.wait(hold(on_this_loop(run) if bridge.is_away else run)))

    return wait()


def _announced(branch: Branch | None, tools: list[Listed]) -> list[tuple[Branch, Call]]:
    names = {tool.name for tool in tools}
    sides = [*branch.sides.values()] if branch else []
    calls = [(side, call) for side in sides for call in [*side.batch.calls.values()]]
    return sorted((pair for pair in calls if pair[1].tool in names), key=lambda pair: pair[1].step)


def _agreement(asked: Any, given: dict[str, Any]) -> int:
    """A program may add arguments of its own, or convert those of the model."""
    if not isinstance(asked, dict):
        return 0
    same = (name in given and canonical(given[name]) == canonical(asked[name]) for name in asked)
    return sum(1 if is_same else -1 for is_same in same)


async def _hold(
    place: Place,
    tools: list[Listed],
    arguments: dict[str, Any],
    owner: object,
    run: Callable[[], Awaitable[Any]],
) -> ToolResult:
    branch, data = branch_at(place, None), capture(arguments)
    learn_fields(data)  # The log has only the model's arguments, and the program may add a key.
    host = host_of(branch.gate)
    if branch.aborted:
        raise host.ending(TurnAborted())
    side, asked = branch, ToolCall(tools[0].name, data)
    if announced := _announced(branch, tools):
        side, call = announced[0]
        if len(announced) > 1:
            side, call = max(announced, key=lambda pair: _agreement(pair[1].arguments, data))
        asked = ToolCall(str(call.tool), call.arguments, call.call_id)

    async def body(_: dict[str, Any]) -> Any:
        _, call = position.get()
        with host.bodies.setdefault(call, ExitStack()):
            try:
                return await run()
            except asyncio.CancelledError as error:  # A sub-agent's turn may be over.
                why, host.ended_for = host.ended_for, None
                raise why or error from None
            finally:
                del host.bodies[call]

    result = await side.tool(asked, Target(body, lambda _: dict(arguments), owner))
    if not side.batch.calls or side is branch:
        branch.aborted |= side.aborted
    if result.source is None:
        raise host.ending(NoOutput())
    return result


def _value_of(result: ToolResult) -> Any:
    if result.is_error and result.source != "guard":
        raise result.error or ToolError(str(result.output).removeprefix("Error: "))
    return result.value
