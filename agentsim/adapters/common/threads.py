"""Reaching the gate from sync code, which frameworks run in worker threads."""

import asyncio
import concurrent.futures
import concurrent.futures.thread
import threading
import weakref
from collections.abc import Coroutine
from typing import Any, TypeVar

from agentsim.engine.runners import running_loop
from agentsim.errors import StateError

T = TypeVar("T")

_bridges: "weakref.WeakSet[Bridge]" = weakref.WeakSet()
# Work is either submitted before a bridge closes, and so cancelled, or else finds it closed.
_lock = threading.RLock()


class Bridge:
    """Runs coroutines on the gate's loop, in the caller's context, until it is closed."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self.closed = loop, False
        self._waiting: set[concurrent.futures.Future[Any]] = set()
        with _lock:
            _bridges.add(self)

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        if running_loop() is self.loop:
            work.close()
            raise StateError(
                "A blocking call in async code cannot be paused, as it would stop the loop that "
                "runs it. Await its async form (ainvoke), or make the function sync."
            )
        try:
            return self._submit(work).result()
        except concurrent.futures.CancelledError:
            raise asyncio.CancelledError from None  # which no `except Exception` can swallow

    async def wait(self, work: Coroutine[Any, Any, T]) -> T:
        if running_loop() is self.loop:
            return await work
        return await asyncio.wrap_future(self._submit(work))

    def close(self) -> None:
        with _lock:
            self.closed, waiting = True, self._waiting.copy()
        for future in waiting:
            future.cancel()

    def _submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        with _lock:
            future = asyncio.run_coroutine_threadsafe(work, self.loop)
            self._waiting.add(future)
        future.add_done_callback(self._waiting.discard)
        return future


def _release_threads() -> None:
    with _lock:
        for bridge in list(_bridges):
            bridge.close()


# Python joins pool threads before `atexit` runs, so one that is paused would hang the exit.
threading._register_atexit(_release_threads)  # type: ignore[attr-defined]
