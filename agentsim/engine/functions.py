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

from agentsim.engine import threads
from agentsim.engine.invocation import position

T = TypeVar("T")
Outcome = tuple[Any, BaseException | None]

_MOMENT = 0.0002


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
    return await in_worker(functools.partial(function, *args, **kwargs))


async def in_worker(function: Callable[[], Any], finished: Callable[[], None] | None = None) -> Any:
    """As `in_thread`, but quicker for a call that is all that its run has under way.

    That gets a thread that is kept, and the loop waits a moment for it, as to be woken would cost
    more than a quick function does. Among other calls, this would make their order a race.
    """
    if not ((found := position.get()) and found[0].is_alone):
        return await in_thread(function, finished)
    context, ended = contextvars.copy_context(), threading.Lock()
    # Whoever is second to add to it delivers: the thread its outcome, or the loop its future.
    meeting: list[Any] = []

    def work(be_free: Callable[[], None]) -> None:
        outcome = _outcome(context, function)
        be_free()
        meeting.append(outcome)
        ended.release()
        if meeting[0] is not outcome:
            _deliver(meeting[0], outcome, finished)

    ended.acquire()
    threads.start(work)
    future = None
    if not ended.acquire(timeout=_MOMENT):
        meeting.append(future := asyncio.get_running_loop().create_future())
    if future is not None and meeting[0] is future:
        return await _result(await future)
    if finished is not None:
        finished()
    return await _result(meeting[0])


async def in_thread(function: Callable[[], Any], finished: Callable[[], None] | None = None) -> Any:
    """Run `function` in a thread with the current context, and await what it returns if need be.

    A thread cannot be cancelled, so `finished` is called when the function has really ended. It is
    a daemon of its own: a bounded pool would let tools that wait on each other deadlock.
    """
    future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
    context = contextvars.copy_context()
    thread = threading.Thread(
        target=lambda: _deliver(future, _outcome(context, function), finished),
        name="agentsim-call",
        daemon=True,
    )
    thread.start()
    outcome = await future
    thread.join()  # It has only to return.
    return await _result(outcome)


async def in_kept_thread(function: Callable[[], Any]) -> Any:
    """As `in_thread`, for work whose order of starting does not count, such as a request."""
    future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
    context = contextvars.copy_context()

    def work(be_free: Callable[[], None]) -> None:
        outcome = _outcome(context, function)
        be_free()
        _deliver(future, outcome)

    threads.start(work)
    return await _result(await future)


def _outcome(context: contextvars.Context, function: Callable[[], Any]) -> Outcome:
    try:
        return context.run(function), None
    except BaseException as error:
        return None, error


def _deliver(
    future: asyncio.Future[Outcome], outcome: Outcome, finished: Callable[[], None] | None = None
) -> None:
    def on_the_loop() -> None:
        if finished is not None:
            finished()
        if not future.done():
            future.set_result(outcome)

    with contextlib.suppress(RuntimeError):  # the loop has closed
        future.get_loop().call_soon_threadsafe(on_the_loop)


async def _result(outcome: Outcome) -> Any:
    result, error = outcome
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
