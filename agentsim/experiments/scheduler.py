"""Plays many cases on an executor, within a budget, and until an interrupt.

Short runs end first, and failures often run long. So results are given in the order in which their
runs started, and none counts once an earlier run has been cut short.
"""

import contextlib
import math
import os
import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Generic, TypeVar

from agentsim.adapters.script.script import Script
from agentsim.errors import DivergenceError, NotTheProgram, UsageError, describe
from agentsim.experiments.cases import Case, RunResult
from agentsim.experiments.endings import CUT_SHORT, STOPPED, Ending, RunOutcome
from agentsim.experiments.independence import Independence
from agentsim.experiments.judging import BadExperiment
from agentsim.experiments.meters import shared_meter
from agentsim.experiments.plans import RunPlan, Setup
from agentsim.hooks.loops import POLL
from agentsim.log.values import shorten
from agentsim.runtime.portal import CANCEL_GRACE

K = TypeVar("K")

THREADS = 8
_HEAD_START = 2.0  # seconds, at most
MOST_SUBMITTED = 256  # The size of a user's executor is not known.
_WORKER_GONE = ("BrokenExecutor", "KilledWorker", "CancelledError")
_DEFERRED = "It has ended, but a run that started before it has not, so to count it would skew."


@dataclass
class _Started(Generic[K]):
    key: K
    case: Case | None = None
    result: RunResult | None = None
    plan: RunPlan | None = None
    ended_before: int = 0
    """How many runs had ended when it started."""


class Scheduler(Generic[K]):
    """Runs plans, each under a key of the caller's choice.

    It calls `on_progress` as each run ends, and `on_result` in the order in which the runs started.
    Both are called in the thread that called `run`.
    """

    def __init__(
        self,
        setup: Setup,
        on_result: Callable[[K, RunResult], None],
        on_progress: Callable[[], object],
        executor: Executor | None = None,
        concurrency: int | None = None,
        budget: int | None = None,
    ) -> None:
        check_limits(concurrency, budget)
        self._setup, self._on_result, self._on_progress = setup, on_result, on_progress
        self._executor, self._budget = executor, budget or math.inf
        # A script's runs are processes, so they can keep every core busy.
        threads = max(THREADS, os.cpu_count() or 1) if isinstance(setup.agent, Script) else THREADS
        self._at_once = concurrency or (threads if executor is None else MOST_SUBMITTED)
        self.spent = 0
        """The model calls that have been made, once `run` has returned."""
        self._longest = self._ended = 0
        self._is_stopped = False
        self._cut_short: RunOutcome | None = None
        self._independence, self._reached = Independence(), dict[str, bool]()
        self._unseen: dict[str, Sequence[str]] = {}
        self._in_order = deque[_Started[K]]()
        self._running: dict[Future[RunResult], _Started[K]] = {}

    def stop(self) -> None:
        """Make `run` raise KeyboardInterrupt. Any thread may call this."""
        self._is_stopped = True

    def run(self, plans: Iterable[tuple[K, RunPlan | RunResult]]) -> bool:
        """Run the plans, and return whether the budget was enough.

        A result in place of a plan is not run again, but is delivered in its turn.
        """
        with contextlib.ExitStack() as stack:
            if (executor := self._executor) is None:
                executor = ThreadPoolExecutor(self._at_once, "agentsim-case")
                stack.callback(executor.shutdown, wait=False)
            self._meter = stack.enter_context(shared_meter(executor, self._budget))
            self._meter.add(self.spent)
            stack.enter_context(self._interrupt_as_a_stop())
            waiting = deque(plans)
            try:
                self._run_all(waiting, executor)
            except KeyboardInterrupt:
                self._is_stopped = True
                self._take_what_was_running()
                raise
            finally:
                self._cancel()
                self.spent = self._meter.spent
        return not waiting and self._cut_short is None

    @contextlib.contextmanager
    def _interrupt_as_a_stop(self) -> Iterator[None]:
        """Make the first Ctrl-C call `stop`.

        An exception could land between a run's end and its delivery, and so lose the run.
        """

        def on_interrupt(*_: object) -> None:
            if self._is_stopped:
                raise KeyboardInterrupt
            self.stop()

        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, on_interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _run_all(self, waiting: deque[tuple[K, RunPlan | RunResult]], executor: Executor) -> None:
        ended = queue.SimpleQueue[Future[RunResult]]()
        while not self._is_stopped:
            if waiting and isinstance(waiting[0][1], RunResult):
                key, known = waiting.popleft()
                assert isinstance(known, RunResult)
                self._in_order.append(_Started(key, result=known))
                self._on_progress()
            elif waiting and (allowance := self._allowance()):
                key, plan = waiting.popleft()
                assert isinstance(plan, RunPlan)
                started = _Started(key, case := Case(self._setup, plan, self._meter, allowance))
                started.plan, started.ended_before = plan, self._independence.ended
                is_first = not (self._ended or self._running)
                self._in_order.append(started)
                submit = _submit_first if is_first else _submit
                self._running[future := submit(executor, case)] = started
                future.add_done_callback(ended.put)
            elif self._running:
                with contextlib.suppress(queue.Empty):
                    self._take(ended.get(timeout=POLL))
            else:
                break
            self._deliver()
        if self._is_stopped:
            raise KeyboardInterrupt

    def _allowance(self) -> float:
        """Return the calls that are kept free for one more run, or 0 if none is to start now.

        Near the end of the budget runs go one at a time, so that it seldom cuts more than one.
        """
        if len(self._running) >= self._at_once or self._cut_short is not None:
            return 0
        if math.isinf(self._budget):
            return math.inf
        left = self._budget - self._meter.spent
        if not self._running:
            return max(left, 0)
        if not self._ended:  # Nothing is known yet of how long a run is.
            return 0
        # Keep twice the longest run so far, and more while only a few runs have ended.
        ample = max(self._longest, 1) * (2 + 16 / self._ended)
        return ample if left >= ample * (len(self._running) + 1) else 0

    def _take(self, future: Future[RunResult]) -> None:
        started = self._running.pop(future)
        started.result = result = _result_of(future)
        assert started.plan is not None
        self._check(started.plan, result, started.ended_before)
        if result.outcome == "stopped":
            self._is_stopped = True
        elif result.outcome == "over_budget" and self._is_stopped:  # A stop empties the meter.
            result.outcome, result.reason = STOPPED.outcome, STOPPED.reason
        if not result.shared_the_meter:
            self._meter.add(result.spent)
            self._at_once = self._at_once if math.isinf(self._budget) else 1
        self._longest, self._ended = max(self._longest, result.spent), self._ended + 1
        self._on_progress()

    def _check(self, plan: RunPlan, result: RunResult, ended_before: int) -> None:
        changes = plan.changes
        task = tuple(plan.messages), plan.labels.get("task_id"), changes.get("message")
        if not result.is_in_a_sandbox:
            key = task, id(changes.get("agent"))
            self._independence.check(key, result.recording, ended_before)
        if result.success is not None and (variant := plan.labels.get("variant")):
            self._reached[variant] = self._reached.get(variant) or not result.missed_its_change
            unseen = self._unseen.get(variant, result.unseen_texts)
            self._unseen[variant] = [text for text in unseen if text in result.unseen_texts]

    def check_variants(self, unknown: Container[str] = ()) -> None:
        """Refuse a variant whose change reached no request in any run that counts."""
        for variant, texts in self._unseen.items():
            if texts and variant not in unknown:
                raise UsageError(
                    f"The variant {variant!r} has no rate, as it replaces {shorten(texts[0])!r}, "
                    "which was in no request. Case, spaces and line breaks count."
                )
        for variant in (name for name, has_reached in self._reached.items() if not has_reached):
            if variant not in unknown:
                raise DivergenceError(
                    f"The variant {variant!r} has no rate, as its change never reached a request: "
                    "the agent that it is for asked no model, or a function left the instructions "
                    "as they were. Start from an earlier step, or give a dict by the agent's name."
                )

    def _deliver(self) -> None:
        while self._in_order and (result := self._in_order[0].result) is not None:
            if result.outcome in CUT_SHORT:
                self._cut_short = self._cut_short or result.outcome
            elif self._cut_short is not None and result.success is not None:
                result = RunResult(self._cut_short, _DEFERRED, result.recording, deferred=result)
            key = self._in_order.popleft().key
            has_begun = result.spent or result.deferred or result.outcome not in CUT_SHORT
            if has_begun:
                self._on_result(key, result)

    def _cancel(self) -> None:
        self._meter.stop()
        for future, started in self._running.items():
            if not future.done():
                future.cancel()
                assert started.case is not None
                started.case.cancel()

    def _take_what_was_running(self) -> None:
        self._cancel()
        with contextlib.suppress(KeyboardInterrupt):  # A second one ends the wait.
            wait([future for future in self._running if not future.cancelled()], CANCEL_GRACE)
        for future in list(self._running):
            if future.done() and not future.cancelled():
                self._take(future)
        for started in self._in_order:
            started.result = started.result or RunResult.without_a_run(STOPPED)
        self._deliver()


def check_limits(concurrency: object, budget: object) -> None:
    if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
        raise UsageError(f"concurrency must be 1 or more, not {concurrency!r:.40}.")
    if budget is not None and (type(budget) is not int or budget < 1):
        raise UsageError(f"budget is a number of model calls, not {budget!r:.40}.")


def _submit_first(executor: Executor, case: Case) -> Future[RunResult]:
    """Let it make its first request alone, so that any state that runs share shows in the next."""
    if case.is_a_script or not isinstance(executor, ThreadPoolExecutor):
        return _submit(executor, case)
    has_asked = threading.Event()
    case.on_first_request = has_asked.set
    (future := _submit(executor, case)).add_done_callback(lambda _: has_asked.set())
    has_asked.wait(_HEAD_START)
    return future


def _submit(executor: Executor, case: Case) -> Future[RunResult]:
    try:
        return executor.submit(case)
    except Exception as error:  # For example, a mock cannot be sent to a worker.
        failed: Future[RunResult] = Future()
        failed.set_exception(error)
        return failed


def _result_of(future: Future[RunResult]) -> RunResult:
    """Return the case's result. It catches the run's errors, so any other is the executor's."""
    try:
        return future.result()
    except (BadExperiment, NotTheProgram):
        raise
    except KeyboardInterrupt:
        return RunResult.without_a_run(STOPPED)
    except Exception as error:
        is_gone = any(kind.__name__ in _WORKER_GONE for kind in type(error).__mro__)
        reason = f"Its worker was lost: {describe(error)}" if is_gone else describe(error)
        return RunResult.without_a_run(Ending("lost", reason))
