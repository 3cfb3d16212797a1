"""Calling users' functions, sync or async, without blocking the loop or losing their context."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

Outcome = tuple[Any, BaseException | None]
"""What a function returned, or what it raised."""


def is_async(function: Callable[..., Any]) -> bool:
    if type(function) is FunctionType and not vars(function):  # No decorator has marked it.
        return bool(function.__code__.co_flags & inspect.CO_COROUTINE)
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or run a sync one in a thread."""
    if is_async(function):
        return await function(*args, **kwargs)
    return await in_thread(functools.partial(function, *args, **kwargs))


async def in_thread(function: Callable[[], Any], finished: Callable[[], None] | None = None) -> Any:
    """Run `function` in a thread with the current context, and await what it returns if need be.

    A thread cannot be cancelled, so `finished` is called when the function has really ended. It is
    a daemon of its own: a bounded pool would let tools that wait on each other deadlock.
    """

    def start(work: Callable[[], None]) -> None:
        threading.Thread(target=work, name="agentsim-call", daemon=True).start()

    result = await run_by(start, function, finished)
    return await result if inspect.isawaitable(result) else result


async def run_by(
    start: Callable[[Callable[[], None]], None],
    function: Callable[[], Any],
    finished: Callable[[], None] | None = None,
) -> Any:
    """Await `function`, run in the current context by whichever thread `start` gives it to."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    future: asyncio.Future[Outcome] = loop.create_future()

    def deliver(outcome: Outcome) -> None:
        if finished is not None:
            finished()
        if not future.done():
            future.set_result(outcome)

    def work() -> None:
        try:
            outcome: Outcome = None if future.cancelled() else context.run(function), None
        except BaseException as error:
            outcome = None, error
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(deliver, outcome)

    start(work)
    result, error = await future
    if error is not None:
        raise error
    return result
