"""Where agents run, and how code that is not async waits for them."""

import _asyncio
import asyncio
import concurrent.futures
import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

from agentsim.errors import StateError, UsageError

T = TypeVar("T")

POLL = 0.25  # A wait without a timeout can miss an interrupt.
_CANCEL_GRACE = 5.0


class Errand(Generic[T]):
    """A coroutine on a loop, which any thread can cancel, and then wait for until it has ended.

    An interrupt can land between any two lines of a waiter, and leave a lock held for good. So a
    waiter takes no lock that the loop needs, which rules out a `concurrent.futures.Future`.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> None:
        self.done = False
        self._loop, self._work = loop, work
        self._task: asyncio.Task[None] | None = None
        self._result: Any = None
        self._error: BaseException | None = None
        self._under_way = threading.Lock()
        self._under_way.acquire()

    def start(self) -> None:
        if self._loop.is_closed():
            self._cancelled_early()
            raise StateError("The event loop that this simulator was made on has closed.")
        self._loop.call_soon_threadsafe(self._start)

    def cancel(self) -> None:
        if not self.done:
            self._loop.call_soon_threadsafe(self._cancel)

    def wait(self, timeout: float) -> bool:
        """Whether the work has ended. For one waiter at a time."""
        return self.done or self._under_way.acquire(timeout=timeout)

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        result: T = self._result
        return result

    def _start(self) -> None:
        if not self.done:
            self._task = self._loop.create_task(self._run())
            self._task.add_done_callback(self._cancelled_early)

    async def _run(self) -> None:
        try:
            self._result = await self._work
        except BaseException as error:  # KeyboardInterrupt would otherwise stop the loop
            self._error = error
        self._end()

    def _cancel(self) -> None:
        if self._task is None:
            self._cancelled_early()
        else:
            self._task.cancel()

    def _cancelled_early(self, _: object = None) -> None:
        if not self.done:
            self._work.close()
            self._error = asyncio.CancelledError()
            self._end()

    def _end(self) -> None:
        self.done = True
        self._under_way.release()


class Outcome(concurrent.futures.Future[T]):
    """A future that is resolved from a thread of its own if its lock is taken.

    Whoever waits on it may have been interrupted with that lock held, and the loop must go on.
    """

    def resolve(self, get: Callable[[], T]) -> None:
        if not self._condition.acquire(timeout=POLL):
            threading.Thread(target=self._resolve, args=(get,), daemon=True).start()
            return
        try:
            self._resolve(get)
        finally:
            self._condition.release()

    def _resolve(self, get: Callable[[], T]) -> None:
        try:
            result = get()
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(result)


class Job(Errand[T]):
    """Work in the background. Any number of threads may wait on its `future`."""

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> None:
        self.future: Outcome[T] = Outcome()
        self.future.set_running_or_notify_cancel()
        super().__init__(loop, work)

    async def finished(self) -> T:
        await ended(self.future)
        return self.result()

    def _end(self) -> None:
        super()._end()
        self.future.resolve(self.result)


async def ended(future: concurrent.futures.Future[Any]) -> None:
    """Wait on any loop for `future` to end. Cancelling the wait leaves the future alone."""
    if future.done():
        return
    loop = asyncio.get_running_loop()
    event = asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # the waiter's loop has closed
            loop.call_soon_threadsafe(event.set)

    future.add_done_callback(wake)
    await event.wait()


class _Awaited(Errand[T]):
    """Work that a coroutine on any loop waits for."""

    _wake: Callable[[], object] | None = None

    async def ended(self) -> None:
        """The waiter's loop keeps waking, as one that sleeps may not notice an interrupt."""
        loop = asyncio.get_running_loop()
        while not self.done:
            woken = asyncio.Event()
            alarm = loop.call_later(POLL, woken.set)
            self._wake = functools.partial(loop.call_soon_threadsafe, woken.set)
            try:
                if not self.done:
                    await woken.wait()
            finally:
                alarm.cancel()

    def _end(self) -> None:
        super()._end()
        if self._wake is not None:
            with contextlib.suppress(RuntimeError):  # the waiter's loop has closed
                self._wake()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Runner:
    """An event loop, and three ways to get work done on it from anywhere."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop

    def submit(self, work: Coroutine[Any, Any, T]) -> Job[T]:
        """Start `work` and return at once."""
        job = Job(self.loop, work)
        job.start()
        return job

    async def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` from any loop. Cancelling the wait cancels the work."""
        job = _Awaited(self.loop, work)
        job.start()
        try:
            await job.ended()
        except asyncio.CancelledError:
            job.cancel()
            await job.ended()
            raise
        return job.result()

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for `work`. An interrupt cancels it."""
        if running_loop() is self.loop:
            work.close()
            raise StateError(
                "An async tool, model or mock cannot wait like this, as it would block the loop "
                "that runs it. Await astep(), arun() or aclose(), or make the function sync."
            )
        job = Errand(self.loop, work)
        try:
            job.start()  # The work may be well under way, and interrupted, before this returns.
            while not job.wait(POLL):
                pass
        except BaseException:
            job.cancel()
            job.wait(_CANCEL_GRACE)
            raise
        return job.result()


class NestedRunner(Runner):
    """The caller's own loop, entered again while it waits."""

    _driving = threading.RLock()

    async def wait(self, work: Coroutine[Any, Any, T]) -> T:
        return await super().wait(work) if self.loop.is_running() else self.block(work)

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        job = _Awaited(self.loop, work)
        with _interrupt_cancels(job):
            job.start()
            while not job.done:
                if running_loop() is self.loop:
                    self._drive(job)
                elif self.loop.is_running() or not self._driving.acquire(blocking=False):
                    job.wait(POLL)  # Another thread runs the loop, for now.
                else:
                    try:
                        self._drive(job)
                    finally:
                        self._driving.release()
        return job.result()

    def _drive(self, job: _Awaited[Any]) -> None:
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
def _interrupt_cancels(job: Errand[Any]) -> Iterator[None]:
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
_shared: dict[str, Runner] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.clear)  # The loop thread is not copied.


def _once(name: str, make: Callable[[], Runner]) -> Runner:
    if name not in _shared:
        with _lock:
            if name not in _shared:
                _shared[name] = make()
    return _shared[name]


def loop_thread() -> Runner:
    """The default runner: one daemon thread for the process, started on first use."""
    return _once("thread", _start_loop_thread)


def _start_loop_thread() -> Runner:
    # Jupyter sets a selector policy on Windows, whose loops cannot start processes.
    loop = getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop)()
    if sys.version_info >= (3, 14):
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
    return Runner(loop)


def runner_of(loop: asyncio.AbstractEventLoop) -> Runner:
    default = _shared.get("thread")
    return default if default is not None and default.loop is loop else NestedRunner(loop)


def make_runner(name: str) -> Runner:
    if name == "thread":
        return loop_thread()
    if name != "nested":
        raise UsageError(f'runner must be "thread" or "nested", not {name!r}.')
    if (loop := running_loop()) is not None:
        return NestedRunner(loop)
    return _once("nested", lambda: NestedRunner(asyncio.new_event_loop()))
