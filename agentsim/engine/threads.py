"""Threads for sync tools and models, kept for a moment: to start one costs more than a round.

A call never waits for a thread, so tools that wait on each other cannot deadlock. They are daemons,
so one that never returns does not keep the process from exiting.
"""

import contextlib
import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

Job = Callable[[Callable[[], None]], None]
"""It is given what to call once its thread is free, ahead of telling anyone that it has ended."""

_LINGER = 1.0


class _Worker(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="agentsim-call", daemon=True)
        self.jobs: SimpleQueue[Job | None] = SimpleQueue()

    def run(self) -> None:
        while job := self.next_job():
            job(self._be_free)
            del job  # It holds the call's arguments and result.

    def _be_free(self) -> None:
        _idle.append(self)

    def next_job(self) -> Job | None:
        try:
            return self.jobs.get(timeout=_LINGER)
        except Empty:
            try:
                _idle.remove(self)
            except ValueError:  # It has just been taken, so a job is on its way.
                return self.jobs.get()
            return None


_idle: list[_Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # Threads are not copied.


def start(job: Job) -> None:
    try:
        worker = _idle.pop()
    except IndexError:
        worker = _Worker()
        worker.jobs.put(job)
        worker.start()
    else:
        worker.jobs.put(job)


def end_idle() -> None:
    """So that a run which has closed leaves no thread behind."""
    with contextlib.suppress(IndexError):
        while True:
            (worker := _idle.pop()).jobs.put(None)
            worker.join()
