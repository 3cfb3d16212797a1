"""Counting a pause when the agent's code runs in threads and on event loops of its own."""

import asyncio
import gc
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import monotonic
from types import FrameType

from agentsim.engine.gate import Gate

_START = inspect.unwrap(threading.Thread.start).__code__
_frames = sys._current_frames  # noqa: SLF001 (public, in spite of its name)
_POLL = 0.001
_PATIENCE = 5.0  # A thread that works or sleeps for longer is not waited for. Its call comes later.
_gc_lock = threading.RLock()


class Workers:
    """The threads that may bring a call. While one is not waiting, the run has not paused."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._threads: set[int] = set()
        self._waking: dict[object, int] = {}
        self._blocked: dict[int, object] = {}
        """What each thread waits for. An event loop on it hears of nothing else meanwhile."""
        self._on_the_way: set[object] = set()
        self._until = 0.0
        self._polls = False
        self.on_waking: Callable[[], None] | None = None

    def watch(self, idents: Iterable[int | None] = ()) -> None:
        """The current thread, and these."""
        self._threads.update(filter(None, (threading.get_ident(), *idents)))
        self._until = monotonic() + _PATIENCE
        self._gate.branches.add(self)

    def forget(self) -> None:
        self._threads.discard(threading.get_ident())

    def sends(self, token: object, blocks: bool) -> None:
        """The current thread sends work to the gate, and may be waiting before that is there."""
        self._on_the_way.add(token)
        if blocks:
            self._blocked.setdefault(threading.get_ident(), token)
        self.watch()

    def has_arrived(self, token: object) -> None:
        self._on_the_way.discard(token)

    def wakes(self, token: object, thread: int) -> None:
        """A call has ended, and its worker has yet to hear of it."""
        self._waking[token] = thread
        self._until = monotonic() + _PATIENCE

    def has_woken(self, token: object) -> None:
        self.watch()
        if self._blocked.get(thread := threading.get_ident()) is token:
            del self._blocked[thread]
        self._waking.pop(token, None)
        if self.on_waking is not None:
            self.on_waking()

    def holds_up(self, thread: int) -> bool:
        """Whether the thread may wait until a call is released."""
        return thread in self._blocked and self._has_a_pending_call

    @property
    def _has_a_pending_call(self) -> bool:
        return any(call.state == "pending" for call in self._gate.calls.copy().values())

    @property
    def is_alone(self) -> bool:
        """Whether nothing else of the agent's could be under way beside the current code."""
        others = self._threads - {threading.get_ident()}
        if any(thread.ident in others for thread in threading.enumerate()):
            return False
        return not isinstance(current_worker(), asyncio.Task) or len(asyncio.all_tasks()) == 1

    @property
    def busy(self) -> bool:
        if not self._has_a_pending_call:
            return False  # With no call to pause at, the branches say all that there is to say.
        waking, blocked = self._waking.copy(), self._blocked.copy()
        is_waking = any(token is blocked.get(thread, token) for token, thread in waking.items())
        moving = self._moving()
        if not (moving or is_waking or self._on_the_way):
            return False
        if monotonic() > self._until:
            self._threads -= moving
            self._waking.clear()
            self._on_the_way.clear()
            return False
        if not self._polls:
            self._polls, loop = True, self._gate.loop
            loop.call_soon_threadsafe(loop.call_later, _POLL, self._poll)
        return True

    def _moving(self) -> set[int]:
        """Threads run on, and wake each other, while they are looked at. So each is seen twice."""
        with _gc_paused():
            threads, first = self._threads.copy(), _frames()
            moving = {ident for ident in [*threads, *threads] if not _waits(first.get(ident))}
            last = _frames()
        moved = {ident for ident in threads if first.get(ident) is not last.get(ident)}
        return moving | moved | (self._threads - threads)

    def _poll(self) -> None:
        self._polls = False
        if not self.busy:
            self._gate.changed()


def workers_of(gate: Gate) -> Workers:
    return gate.kept(Workers, lambda: Workers(gate))


def current_worker() -> object:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Keep the garbage collector from running while another thread's frames are read.

    Python 3.11 can collect in the middle of such a read. That lets the other threads go on, which
    frees the frame or deadlocks the process (CPython's gh-106883).
    """
    with _gc_lock:
        was_enabled = gc.isenabled()
        try:
            gc.disable()
            yield
        finally:
            if was_enabled:
                gc.enable()


def _waits(frame: FrameType | None) -> bool:
    """Whether the thread has ended, or is blocked with nothing on the way to wake it."""
    if frame is None:
        return True
    match frame.f_globals.get("__name__"), frame.f_code.co_name:
        case "selectors" | "asyncio.windows_events", "select" | "_poll":
            loop = frame.f_back and frame.f_back.f_locals.get("self")
            return not getattr(loop, "_ready", None)
        case "threading", "wait":
            known, caller = frame.f_locals, frame.f_back and frame.f_back.f_back
            if caller and caller.f_code is _START:
                return False
            return known.get("waiter") in getattr(known["self"], "_waiters", ())
        case "concurrent.futures.thread", "_worker":
            known = frame.f_locals
            return known["work_queue"].empty() and "work_item" not in known
        case "threading", "join" | "_wait_for_tstate_lock":
            return True
        case "agentsim.engine.threads", "next_job":
            return True
    return False
