"""The one way to get work done on an event loop from another thread or another loop."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import AbstractContextManager
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from agentsim.errors import StateError
from agentsim.hooks.loops import POLL, call_soon, running_loop
from agentsim.runtime.threads import run_by

T = TypeVar("T")
RunInWaiter = Callable[[Callable[[], Any]], Awaitable[Any]]

CANCEL_GRACE = 3.0
"""Seconds that cancelled code is given to end. Code that ignores it is then left behind."""


class Deferred(Coroutine[Any, Any, T]):
    """A call of an async function, which is made only once it is awaited.

    An interrupt can land before work has reached its loop, and a coroutine that is lost so warns.
    """

    def __init__(self, function: Callable[..., Coroutine[Any, Any, T]], *args: Any) -> None:
        self._make = functools.partial(function, *args)

    @functools.cached_property
    def _coroutine(self) -> Coroutine[Any, Any, T]:
        return self._make()

    def __await__(self) -> Generator[Any, Any, T]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        if "_coroutine" in vars(self):
            self._coroutine.close()


class Job(Generic[T]):
    """A coroutine on a loop, which any thread can cancel and wait for.

    An interrupt can land between any two lines of a waiter, and leave a lock held for good. So the
    loop never waits for a lock that a waiter takes.
    """

    future: concurrent.futures.Future[T]
    """For work that was submitted: any number of threads may wait on it."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        work: Coroutine[Any, Any, T],
        around: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        self._loop, self._work, self._around = loop, work, around
        self._task: asyncio.Task[None] | None = None
        self._outcomes: list[tuple[Any, BaseException | None]] = []
        self._callbacks: list[Callable[[], object]] = []

    @property
    def done(self) -> bool:
        return bool(self._outcomes)

    def start(self) -> None:
        if self._loop.is_closed():
            self._work.close()
            self.abandon()
            raise StateError("The event loop that this simulator was made on has closed.")
        call_soon(self._loop, self._start)

    def cancel(self) -> None:
        call_soon(self._loop, self._cancel)

    def abandon(self) -> None:
        """Cancel the work, and let its waiters go at once, even if the loop stands still."""
        self._end(None, asyncio.CancelledError())
        self.cancel()

    def result(self) -> T:
        value, error = self._outcomes[0]
        if error is not None:
            raise error
        result: T = value
        return result

    def when_done(self, callback: Callable[[], object]) -> None:
        """Call `callback` at the end, on any thread, and possibly more than once."""
        self._callbacks.append(callback)
        if self.done:
            callback()

    def wait(self, timeout: float) -> bool:
        """Block until the work has ended, and return whether it has."""
        ended: SimpleQueue[None] = SimpleQueue()
        self.when_done(functools.partial(ended.put, None))
        with contextlib.suppress(Empty):
            ended.get(timeout=timeout)
        return self.done

    async def ended(self) -> None:
        """Wait on any loop. Waiters wake in the order in which their jobs end, however early."""
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        alarm: asyncio.TimerHandle

        def keep_waking() -> None:  # A loop that sleeps may miss an interrupt.
            nonlocal alarm
            alarm = loop.call_later(POLL, woken.set if self.done else keep_waking)

        alarm = loop.call_later(POLL, keep_waking)
        self.when_done(functools.partial(call_soon, loop, woken.set))
        try:
            await woken.wait()
        finally:
            alarm.cancel()

    async def finished(self) -> T:
        await self.ended()
        return self.result()

    def _start(self) -> None:
        if self.done:
            self._work.close()
        else:
            self._task = self._loop.create_task(self._run(), context=contextvars.copy_context())
            self._task.add_done_callback(self._cancelled_early)

    async def _run(self) -> None:
        if self._task is not None:  # An eager task starts before it is known here.
            self._task.remove_done_callback(self._cancelled_early)
        try:
            with self._around():
                value = await self._work
        except BaseException as error:  # KeyboardInterrupt would otherwise stop the loop.
            self._end(None, error)
        else:
            self._end(value, None)

    def _cancel(self) -> None:
        if self._task is None:
            self._cancelled_early()
        elif not self._task.done():
            self._task.cancel()

    def _cancelled_early(self, _: object = None) -> None:
        self._work.close()
        self._end(None, asyncio.CancelledError())

    def _end(self, value: Any, error: BaseException | None) -> None:
        if not self.done:
            self._outcomes.append((value, error))
            callbacks, self._callbacks = self._callbacks, []  # They may hold much, and this job.
            for callback in callbacks:
                callback()


class _JobFuture(concurrent.futures.Future[T]):
    """A future that is resolved from a thread of its own if an interrupted waiter has its lock."""

    def __init__(self, job: Job[T]) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        job.when_done(functools.partial(self._take_over, job))

    def _take_over(self, job: Job[T]) -> None:
        if self._condition.acquire(timeout=POLL):
            try:
                self._resolve(job)
            finally:
                self._condition.release()
        else:
            threading.Thread(target=self._resolve, args=(job,), daemon=True).start()

    def _resolve(self, job: Job[T]) -> None:
        try:
            result = job.result()
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(result)


class Portal:
    """An event loop, and the ways to get work done on it. The work keeps its caller's context."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop

    @property
    def is_away(self) -> bool:
        """Whether the current code runs elsewhere than on the loop."""
        return running_loop() is not self.loop

    def job(self, work: Coroutine[Any, Any, T], blocks: bool) -> Job[T]:
        """Return `work` as a job to start. `blocks` says that sync code will wait for it."""
        if blocks and not self.is_away:
            work.close()
            raise StateError(self._why_not_block)
        return self._job(work, blocks)

    def submit(self, work: Coroutine[Any, Any, T]) -> Job[T]:
        """Start `work` and return at once."""
        job = Job(self.loop, work)
        job.future = _JobFuture(job)
        job.start()
        return job

    async def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` from any loop. To cancel the wait cancels the work."""
        job = self._job(work, blocks=False)
        job.start()
        try:
            await job.ended()
        except asyncio.CancelledError:
            job.cancel()
            await job.ended()
            raise
        return job.result()

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for `work` from sync code. An interrupt cancels it."""
        return self.block_and_serve(lambda _: work)

    def block_and_serve(self, make_work: Callable[[RunInWaiter], Coroutine[Any, Any, T]]) -> T:
        """Do as `block`. The work is given a way to have the waiting thread run a function."""
        inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        work = make_work(functools.partial(run_by, inbox.put))
        job = self.job(work, blocks=True)
        try:
            job.when_done(functools.partial(inbox.put, lambda: None))
            job.start()  # The work may be well under way, and interrupted, before this returns.
            while not job.done:
                with contextlib.suppress(Empty):
                    inbox.get(timeout=POLL)()
        except BaseException:
            job.cancel()
            job.wait(CANCEL_GRACE)
            raise
        return job.result()

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Call a sync function on the loop, from any thread."""

        async def work() -> T:
            return function(*args)

        return self.block(work()) if self.is_away else function(*args)

    def soon(self, function: Callable[..., object], *args: Any) -> None:
        """Do as `call`, with no wait. It comes before whatever this thread sends next."""
        call_soon(self.loop, function, *args) if self.is_away else function(*args)

    _why_not_block = (
        "An async tool, model or mock cannot wait like this, as it would block the loop that runs "
        "it. Await astep(), arun() or aclose(), or make the function sync."
    )

    def _job(self, work: Coroutine[Any, Any, T], blocks: bool) -> Job[T]:
        return Job(self.loop, work)


async def ended(future: concurrent.futures.Future[Any]) -> None:
    """Wait on any loop for `future` to end. To cancel the wait leaves the future alone."""
    if not future.done():
        loop, event = asyncio.get_running_loop(), asyncio.Event()
        future.add_done_callback(lambda _: call_soon(loop, event.set))
        await event.wait()
