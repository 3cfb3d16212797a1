"""The gate on an event loop: waiting for it to change, and reaching it from other threads."""

import asyncio
import concurrent.futures.thread  # noqa: F401 (Its exit hook has to be registered before ours.)
import contextlib
import itertools
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any, TypeVar

from agentsim.engine.call import Call, Plan
from agentsim.engine.gate import Gate
from agentsim.engine.releaser import Releaser
from agentsim.engine.settings import Settings
from agentsim.hooks import position
from agentsim.hooks.loops import running_loop
from agentsim.runtime.portal import Job, Portal
from agentsim.runtime.resources import Resources
from agentsim.runtime.threads import Outcome

T = TypeVar("T")

SETTLING_TIME = 0.1
"""Seconds for which a pause waits, from the last call to come or go, for calls that may follow.

They are those that a model has asked for, and those of a thread or task that the agent has started.
One that takes longer is pending from when it comes.
"""
PATIENCE = 15.0
"""Seconds for which a playback waits for a logged call, before it takes it for one that is gone."""
_SETTLING_STEPS = 20
_CALLS_IN_A_ROW = 50


class AsyncGate(Gate):
    loop: asyncio.AbstractEventLoop
    """It is known from the first turn on."""

    def __init__(
        self, settings: Settings, resources: Resources, seed: object, is_sandboxed: bool
    ) -> None:
        super().__init__(settings, seed, is_sandboxed)
        self.resources = resources
        self.running: dict[Call, Any] = {}
        """The `RunningCall` of each call that an agent's task is waiting for."""
        self.unfinished: dict[int, asyncio.Task[Outcome]] = {}
        """By step: the bodies of sync tools that have gone on after an interrupt."""
        self.kept: dict[object, Any] = {}
        self.release_hooks: list[Callable[[], None]] = []
        self.state_lock = asyncio.Lock()
        self._model_calls = itertools.count(1)
        self._waiters: list[asyncio.Future[None]] = []
        self._waiters_for_a_pause: list[asyncio.Future[None]] = []
        """These are not woken while calls are released as they come."""
        self._settling: asyncio.TimerHandle | None = None

    def changed(self) -> None:
        # While an agent is at work, those who wait for a pause sleep on.
        if self._pending or not self.actors or self.closed or self.refusal:
            self._waiters += self._waiters_for_a_pause
            self._waiters_for_a_pause.clear()
        while self._waiters:
            if not (waiter := self._waiters.pop(0)).done():
                waiter.set_result(None)
        if self._settling is not None:
            self._settling.cancel()
            self._settling = None
        if self._pending and self.is_settling and not self.closed:
            self._count_down(_SETTLING_STEPS)
        self.settings.listeners.notify()

    def release(self, call: Call, plan: Plan) -> None:
        for hook in self.release_hooks:
            hook()
        super().release(call, plan)
        running = self.running.get(call)
        if running and running.released and not running.released.done():
            running.released.set_result(None)

    def expect_more(self) -> None:
        super().expect_more()
        self.changed()

    def take_turns(self) -> bool:
        """Return True now and then. A run whose calls never wait must let other work through."""
        return next(self._model_calls) % _CALLS_IN_A_ROW == 0

    def _count_down(self, steps: int) -> None:
        """The time passes in steps, so that a stall of the whole process uses up only one."""
        if steps:
            pause = SETTLING_TIME / _SETTLING_STEPS
            self._settling = self.loop.call_later(pause, self._count_down, steps - 1)
        else:
            self.settle()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        """Return when `condition` holds, or after `timeout` seconds."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await _wait_among(self._waiters, condition)

    async def drive(self, releaser: Releaser) -> None:
        """Return when the turn is over, or all that is pending has to stay so."""

        def has_to_decide() -> object:
            return releaser.next_in_order() or self.quiet or self.closed or is_refused()

        def is_refused() -> bool:  # A framework may wait for ever for the code that was stopped.
            return self.refusal is not None and self.playback.cut is not None

        is_patient = True
        while True:
            await _wait_among(self._waiters_for_a_pause, has_to_decide)
            if is_refused():
                return
            if not releaser.has_queued:
                if self.quiet or self.closed:
                    return
            elif is_patient and self._is_late(due := self.playback.due()):
                await self.until(lambda: releaser.halted or not self._is_late(due), PATIENCE)
                is_patient = not self._is_late(due)
            else:
                releaser.release_next()

    def _is_late(self, due: Any) -> bool:
        """Return whether the call whose outcome is due may still come from a thread or a task."""
        return due is not None and self.is_concurrent and self.may_yet_come(due)


async def _wait_among(waiters: list[asyncio.Future[None]], condition: Callable[[], object]) -> None:
    while not condition():
        waiters.append(waiter := asyncio.get_running_loop().create_future())
        await waiter


class GatePortal(Portal):
    """A way to the gate for the agent's own threads and loops. To close it unwinds them."""

    _why_not_block = (
        "A blocking call in async code cannot be paused, as it would stop the loop that runs it. "
        "Await its async form, or make the function sync."
    )

    def __init__(self, gate: AsyncGate) -> None:
        super().__init__(gate.loop)
        self.closed, self._gate = False, gate
        self._jobs: set[Job[Any]] = set()
        with _lock:
            _portals.add(self)

    def wait(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        return super().wait(work) if self.is_away else work

    def close(self) -> None:
        with _lock:
            self.closed, jobs = True, self._jobs.copy()
        for job in jobs:
            job.abandon()

    def _job(self, work: Coroutine[Any, Any, T], blocks: bool) -> Job[T]:
        blocked = running_loop() if blocks else None
        job = Job(self.loop, work, partial(self._in_place, position.current(), blocked))
        job.when_done(lambda: self._jobs.discard(job))
        with _lock:  # A job is either there when the portal closes, or finds it closed.
            self._jobs.add(job)
            if self.closed:
                job.abandon()
        return job

    @contextlib.contextmanager
    def _in_place(self, caller: position.Position | None, blocked_loop: object) -> Iterator[None]:
        position.move_to(caller)
        with self.blocking(blocked_loop):
            yield

    @contextlib.contextmanager
    def blocking(self, blocked_loop: object) -> Iterator[None]:
        """Say, on the gate's loop, that a sync call keeps a program's loop from going on."""
        self._gate.blocked_loops[blocked_loop] += blocked_loop is not None
        try:
            yield
        finally:
            self._gate.blocked_loops[blocked_loop] -= blocked_loop is not None


_portals: "weakref.WeakSet[GatePortal]" = weakref.WeakSet()
_lock = threading.RLock()


def _close_all_portals() -> None:
    with _lock:
        for portal in list(_portals):
            portal.close()


# Python joins pool threads before `atexit` runs, so one that is paused would hang the exit.
threading._register_atexit(_close_all_portals)  # type: ignore[attr-defined]  # noqa: SLF001
