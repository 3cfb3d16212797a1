"""Reaching the gate from sync code, and from event loops that are not its own."""

import asyncio
import concurrent.futures
import concurrent.futures.thread
import contextlib
import contextvars
import queue
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from functools import partial
from typing import Any, TypeVar

from agentsim.adapters.common.workers import workers_of
from agentsim.engine.gate import Gate
from agentsim.engine.invocation import position
from agentsim.engine.runners import running_loop
from agentsim.errors import StateError

T = TypeVar("T")
Errand = Callable[[Callable[[], Any]], Awaitable[Any]]

_bridges: "weakref.WeakSet[Bridge]" = weakref.WeakSet()
# Work is either submitted before a bridge closes, and so cancelled, or else finds it closed.
_lock = threading.RLock()


class Bridge:
    """Runs coroutines on the gate's loop, in the caller's context, until it is closed."""

    def __init__(self, gate: Gate) -> None:
        self.loop, self.closed, self._gate = gate.loop, False, gate
        self._waiting: set[concurrent.futures.Future[Any]] = set()
        with _lock:
            _bridges.add(self)

    @property
    def is_away(self) -> bool:
        return running_loop() is not self.loop

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        if not self.is_away:
            work.close()
            raise StateError(
                "A blocking call in async code cannot be paused, as it would stop the loop that "
                "runs it. Await its async form, or make the function sync."
            )
        with self._submitted(work, blocks=True) as future:
            return _result_of(future)

    def block_at_hand(self, work: Callable[[Errand], Coroutine[Any, Any, T]]) -> T:
        """As `block`. `work` is given a way to have a function run by the thread that waits."""
        errands: queue.Queue[Callable[[], None] | None] = queue.Queue()
        workers = workers_of(self._gate)

        async def errand(function: Callable[[], Any]) -> Any:
            done: concurrent.futures.Future[Any] = concurrent.futures.Future()
            context = contextvars.copy_context()

            def run() -> None:
                if done.set_running_or_notify_cancel():
                    workers.forget()  # The call that it is the body of is counted.
                    try:
                        done.set_result((context.run(function), None))
                    except BaseException as error:
                        done.set_result((None, error))

            errands.put(run)
            value, error = await asyncio.wrap_future(done)
            if error is not None:
                raise error
            return value

        if not self.is_away:
            return self.block(work(errand))
        with self._submitted(work(errand), blocks=True) as future:
            future.add_done_callback(lambda _: errands.put(None))
            while (run := errands.get()) is not None:
                run()
            return _result_of(future)

    async def wait(self, work: Coroutine[Any, Any, T]) -> T:
        if not self.is_away:
            return await work
        with self._submitted(work, blocks=False) as future:
            return await asyncio.wrap_future(future)

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Change something at the gate, from any thread."""

        async def work() -> T:
            return function(*args)

        return self.block(work()) if self.is_away else function(*args)

    def soon(self, function: Callable[..., object], *args: Any) -> None:
        """As `call`, with no wait. It comes before whatever this thread submits next."""
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(function, *args)

    def close(self) -> None:
        with _lock:
            self.closed, waiting = True, self._waiting.copy()
        for future in waiting:
            future.cancel()

    @contextlib.contextmanager
    def _submitted(
        self, work: Coroutine[Any, Any, T], blocks: bool
    ) -> Iterator[concurrent.futures.Future[T]]:
        workers, thread = workers_of(self._gate), threading.get_ident()

        async def counted() -> T:
            workers.has_arrived(work)
            try:
                return await work
            finally:
                if not future_was_left:
                    workers.wakes(work, thread)

        future_was_left = False
        with _lock:
            if self.closed:
                work.close()
                raise asyncio.CancelledError
            workers.sends(work, blocks)
            future = asyncio.run_coroutine_threadsafe(counted(), self.loop)
            self._waiting.add(future)
        try:
            yield future
        finally:
            future_was_left = True
            self._waiting.discard(future)
            workers.has_arrived(work)  # It may have been cancelled on its way.
            workers.has_woken(work)


def _result_of(future: concurrent.futures.Future[T]) -> T:
    try:
        return future.result()
    except concurrent.futures.CancelledError:
        raise asyncio.CancelledError from None  # which no `except Exception` can swallow


def on_this_loop(function: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
    """For the gate to await from its own. The program's clients and locks belong to this one."""
    loop, thread = asyncio.get_running_loop(), threading.get_ident()

    async def here(*args: Any) -> tuple[Any, BaseException | None]:
        await asyncio.sleep(0)  # If it was cancelled while this loop was blocked, it ends here.
        try:
            return await function(*args), None
        except (SystemExit, KeyboardInterrupt) as error:  # These would end the program's loop.
            return None, error

    async def from_the_gate(*args: Any) -> T:
        branch, call = position.get()
        call.is_held_up = partial(workers_of(branch.gate).holds_up, thread)
        if not call.can_go_on:
            branch.gate.changed()
        try:
            sent = asyncio.run_coroutine_threadsafe(here(*args), loop)
            value, error = await asyncio.wrap_future(sent)
        finally:
            call.is_held_up = None
        if error is not None:
            raise error
        result: T = value
        return result

    return from_the_gate


def _release_threads() -> None:
    with _lock:
        for bridge in list(_bridges):
            bridge.close()


# Python joins pool threads before `atexit` runs, so one that is paused would hang the exit.
threading._register_atexit(_release_threads)  # type: ignore[attr-defined]  # noqa: SLF001
