"""The one way to run many cases: on an executor, within a budget, and until an interrupt."""

import contextlib
import queue
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from agentsim.engine.runners import POLL
from agentsim.errors import UsageError, describe
from agentsim.experiments.cases import BadVerdict, Case, Plan, Result, Setup
from agentsim.recording import Recording

K = TypeVar("K")

THREADS = 8
_SUBMITTED = 256  # for an executor of the user's, whose size is not known
_WORKER_GONE = ("BrokenExecutor", "KilledWorker", "CancelledError")


class Budget:
    """Model calls. Each run is allotted its share before it starts, so none can overspend."""

    def __init__(self, calls: int | None) -> None:
        if calls is not None and (type(calls) is not int or calls < 1):
            raise UsageError(f"budget is a number of model calls, not {calls!r:.40}.")
        self._left, self._longest = calls, 0

    def allot(self, is_alone: bool) -> int | None:
        """None for no limit, and 0 if no run is to start now."""
        if self._left is None:
            return None
        ample = 2 * self._longest  # Nothing is known before the first, so that runs alone.
        if 0 < ample <= self._left:
            share = ample
        else:
            share = self._left if is_alone and self._left >= self._longest else 0
        self._left -= share
        return share

    def settle(self, allowance: int | None, result: Result) -> None:
        if self._left is not None and allowance is not None:
            self._left += 0 if result.ending == "lost" else allowance - result.spent
            self._longest = max(self._longest, result.spent + (result.ending == "over budget"))


class Runs(Generic[K]):
    """`on_result` is told of each plan's result as it comes, in the calling thread."""

    def __init__(
        self,
        setup: Setup,
        on_result: Callable[[K, Result], None],
        executor: Executor | None,
        concurrency: int | None = None,
        budget: int | None = None,
    ) -> None:
        if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
            raise UsageError(f"concurrency must be 1 or more, not {concurrency!r:.40}.")
        self._setup, self._on_result, self._executor = setup, on_result, executor
        self._at_once = concurrency or (THREADS if executor is None else _SUBMITTED)
        self._budget = Budget(budget)
        self.spent = 0
        self._is_stopped = False

    def stop(self) -> None:
        """From any thread: as an interrupt in the one that is in `run`."""
        self._is_stopped = True

    def run(self, plans: Iterable[tuple[K, Plan]]) -> int:
        """Returns how many were never started, for want of budget."""
        executor = self._executor or ThreadPoolExecutor(self._at_once, "agentsim-case")
        waiting, ended = deque(plans), queue.SimpleQueue[Future[Result]]()
        started: dict[Future[Result], tuple[K, Plan, Case]] = {}
        try:
            while True:
                while waiting and not self._is_stopped and len(started) < self._at_once:
                    if (allowance := self._budget.allot(not started)) == 0:
                        break
                    key, plan = waiting.popleft()
                    future = _submit(executor, case := Case(self._setup, plan, allowance))
                    started[future] = key, plan, case
                    future.add_done_callback(ended.put)
                if not started and not self._is_stopped:
                    return len(waiting)
                key, plan, case = started.pop(future := self._next(ended))
                self._budget.settle(case.allowance, result := _result_of(future))
                self.spent += result.spent
                if result.ending == "over budget":  # To leave out long runs would skew the rest.
                    waiting.appendleft((key, plan))
                else:
                    self._on_result(key, result)
        finally:
            for future, (_, _, case) in started.items():
                future.cancel()
                case.cancel()
            if self._executor is None:
                executor.shutdown(wait=False)

    def _next(self, ended: "queue.SimpleQueue[Future[Result]]") -> Future[Result]:
        while not self._is_stopped:
            with contextlib.suppress(queue.Empty):
                return ended.get(timeout=POLL)
        raise KeyboardInterrupt


def _submit(executor: Executor, case: Case) -> Future[Result]:
    try:
        return executor.submit(case)
    except Exception as error:  # such as a mock that cannot be sent to a worker
        failed: Future[Result] = Future()
        failed.set_exception(error)
        return failed


def _result_of(future: Future[Result]) -> Result:
    """A case raises nothing of the run's own, so an error here is the executor's."""
    try:
        return future.result()
    except BadVerdict:
        raise
    except Exception as error:
        is_gone = any(kind.__name__ in _WORKER_GONE for kind in type(error).__mro__)
        reason = f"Its worker was lost: {describe(error)}" if is_gone else describe(error)
        return Result("lost", reason, Recording(()))
