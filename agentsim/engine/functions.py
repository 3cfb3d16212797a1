"""Calling users' functions, sync or async, without blocking the loop or losing their context."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")


def is_async(function: Callable[..., Any]) -> bool:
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

    A thread cannot be cancelled, so `finished` is called when it has really ended. Each call has
    its own daemon thread: a pool would let tools that wait on each other deadlock, and would let
    one that never returns keep the process from exiting.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def deliver(result: Any, error: BaseException | None) -> None:
        if finished is not None:
            finished()
        if not future.done():
            future.set_result((result, error))

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = context.run(function), None
        except BaseException as error:
            outcome = None, error
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(deliver, *outcome)

    thread = threading.Thread(target=work, name="agentsim-call", daemon=True)
    thread.start()
    result, error = await future
    thread.join()  # It has only to return.
    if error is not None:
        raise error
    return await result if inspect.isawaitable(result) else result


@types.coroutine
def in_context(
    context: contextvars.Context, coroutine: Coroutine[Any, Any, T]
) -> Generator[Any, Any, T]:
    """Await `coroutine` in `context`. A task would do the same, at the cost of a whole round."""
    advance: Callable[[Any], Any] = coroutine.send
    sent: Any = None
    while True:
        try:
            awaited = context.run(advance, sent)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            advance, sent = coroutine.send, (yield awaited)
        except GeneratorExit:
            context.run(coroutine.close)
            raise
        except BaseException as error:
            advance, sent = coroutine.throw, error
