"""A framework's toolset that several simulators use closes when the last of them does."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from agentsim.errors import ToolsetError
from agentsim.runtime.resources import Resources

_holders: Counter[int] = Counter()


def is_elsewhere(task: asyncio.Task[Any] | None) -> bool:
    """Whether the task that serves a connection is on another event loop."""
    return task is not None and task.get_loop() is not asyncio.get_running_loop()


def is_open_elsewhere(task: Any) -> bool:
    return is_elsewhere(task) and not task.done()


def open_elsewhere() -> ToolsetError:
    """A request would never be answered, as a notebook's loop stands still while a cell waits."""
    return ToolsetError(
        "An MCP connection of this agent is open on another event loop, where the simulator cannot "
        'use it. Leave it to the simulator to connect, or use Simulator(..., runner="nested").'
    )


def is_held(shared: object) -> bool:
    return id(shared) in _holders


def hold(resources: Resources, shared: object, close: Callable[[], Awaitable[object]]) -> None:
    if shared in resources:
        return
    key = id(shared)  # It stays this object's, as `resources` keeps it alive.
    _holders[key] += 1

    async def release() -> None:
        _holders[key] -= 1
        if not _holders[key]:
            try:
                await close()
            finally:
                if not _holders[key]:  # It counts as ours until it has closed.
                    del _holders[key]

    resources.hold(shared, release)
