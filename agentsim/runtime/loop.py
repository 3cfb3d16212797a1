"""The event loop on which agents run: a thread of ours, or the caller's own loop."""

import asyncio
import concurrent.futures
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from agentsim.errors import UsageError
from agentsim.hooks.loops import POLL, running_loop
from agentsim.runtime.portal import Job, Portal

T = TypeVar("T")


class NestedPortal(Portal):
    """The caller's own loop, which is entered again while the caller waits."""

    _driving = threading.RLock()

    async def wait(self, work: Coroutine[Any, Any, T]) -> T:
        return await super().wait(work) if self.loop.is_running() else self.block(work)

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        job = Job(self.loop, work)
        with _interrupt_cancels(job):
            job.start()
            while not job.done:
                if not self.is_away:
                    self._drive(job)
                elif self.loop.is_running() or not self._driving.acquire(blocking=False):
                    job.wait(POLL)  # Another thread runs the loop, for now.
                else:
                    try:
                        self._drive(job)
                    finally:
                        self._driving.release()
        return job.result()

    def _drive(self, job: Job[Any]) -> None:
        if running_loop() is not None:
            _allow_nesting(self.loop)
        self.loop.run_until_complete(job.ended())


def _allow_nesting(loop: asyncio.AbstractEventLoop) -> None:
    """nest-asyncio breaks timeouts on Python 3.14 and drops cells on ipykernel 7; its fork not."""
    kernel = sys.modules.get("ipykernel")
    if sys.version_info >= (3, 14) or (kernel is not None and kernel.version_info >= (7,)):
        import nest_asyncio2 as patch
    else:
        import nest_asyncio as patch
    try:
        patch.apply(loop)
    except ValueError as error:
        raise UsageError(f'runner="nested" cannot re-enter this loop ({error}).') from error


@contextlib.contextmanager
def _interrupt_cancels(job: Job[Any]) -> Iterator[None]:
    """The engine runs on this thread, so a first interrupt must not land inside it."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    interrupted = False

    def on_interrupt(*_: object) -> None:
        nonlocal interrupted
        if interrupted:
            raise KeyboardInterrupt
        interrupted = True
        job.cancel()

    signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupted:
        raise KeyboardInterrupt


_lock = threading.Lock()
_shared: dict[str, Portal] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.clear)  # The loop thread is not copied.


def _once(name: str, make: Callable[[], Portal]) -> Portal:
    if name not in _shared:
        with _lock:
            if name not in _shared:
                _shared[name] = make()
    return _shared[name]


def loop_thread() -> Portal:
    """Return the default runner's: one daemon thread for the process, started on first use."""
    return _once("thread", _start_loop_thread)


def _start_loop_thread() -> Portal:
    # Jupyter sets a selector policy on Windows, whose loops cannot start processes.
    loop = getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop)()
    if sys.version_info >= (3, 14):
        import _asyncio  # To import it before asyncio would break current_task() for everyone.

        # nest_asyncio.apply() swaps in the Python Task, which current_task() now misses.
        loop.set_task_factory(lambda loop, work, **more: _asyncio.Task(work, loop=loop, **more))
    # A framework's sync code may hold a pool thread while it is paused. Threads start on demand.
    loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(4096, "agentsim-pool"))

    def serve() -> None:
        asyncio.set_event_loop(loop)
        while True:
            # A task that a tool started may raise either; the other simulators must go on.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=serve, name="agentsim-loop", daemon=True).start()
    return Portal(loop)


def portal_to(loop: asyncio.AbstractEventLoop) -> Portal:
    default = _shared.get("thread")
    return default if default is not None and default.loop is loop else NestedPortal(loop)


def portal_for_runner(name: str) -> Portal:
    if name == "thread":
        return loop_thread()
    if name != "nested":
        raise UsageError(f'runner must be "thread" or "nested", not {name!r}.')
    if (loop := running_loop()) is not None:
        return NestedPortal(loop)
    return _once("nested", lambda: NestedPortal(asyncio.new_event_loop()))
