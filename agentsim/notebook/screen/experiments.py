"""The panel's Trials and Why. One runs at a time, in its own thread, and shows its progress."""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from agentsim.engine.changes import Change, name_of_model
from agentsim.errors import StateError, UsageError
from agentsim.experiments.tally import Tally, describe_missing
from agentsim.log.events import USER, Event, starts_turn
from agentsim.log.names import names_tool
from agentsim.log.values import as_text, canonical
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip, preview
from agentsim.recording import Readable, Recording, finished
from agentsim.runtime.threads import in_thread
from agentsim.simulator.cell import Cell, scope_of
from agentsim.simulator.resuming import snapshot_of
from agentsim.simulator.travel import Destination, LeftRun
from agentsim.simulator.view import LiveRun

# The experiments are slow to import, so each method imports them when it is first used.
if TYPE_CHECKING:
    from agentsim.experiments.cases import RunResult
    from agentsim.experiments.plans import RunPlan, Setup
    from agentsim.experiments.scheduler import Scheduler

CheckKind = Literal["code", "called", "not_called", "reply"]
_MOST_ENTRIES = 10
_MOST_FAILURES = 20


@dataclass(frozen=True)
class SuccessCheck:
    """A test of success that the user chose in the panel's form."""

    kind: CheckKind
    text: str

    def __call__(self, run: Readable) -> bool:
        if self.kind == "reply":
            return self.text.casefold() in _answer(run).casefold()
        calls = (event for event in run.events if event.kind == "function_call")
        is_called = any(names_tool(self.text, e.agent, e.tool) for e in calls)
        return is_called == (self.kind == "called")


def _answer(run: Readable) -> str:
    """Return the reply that ends the last turn, or the arguments of the call that ends it."""
    for event in reversed(run.events):
        if starts_turn(event):
            break
        if event.model_step is not None and not event.depth:
            return as_text(event.text or "" if event.kind == "message" else event.arguments)
    return ""


def describe_change(change: Change) -> str:
    parts = [] if change.instructions is None else ["new instructions"]
    parts += ["replaced text"] if change.replace else []
    parts += ["new settings"] if change.settings else []
    if change.model is not None:
        name = name_of_model(change.model) or getattr(change.model, "__name__", "of your own")
        parts.append(f"model {clip(name, 40)}")
    return f"{' and '.join(parts)} from step {change.at}"


@dataclass(eq=False)
class TrialsEntry:
    """The result of one press of Trials, which the panel shows as one entry."""

    number: int
    label: str
    at: int
    wanted: int
    question: object
    """Two entries' rates can be compared if this is equal."""
    changes: tuple[Change, ...]
    tally: Tally = field(default_factory=Tally)
    failures: list[Recording] = field(default_factory=list)
    shown: Data = field(default_factory=dict)

    def show(self, **more: object) -> None:
        from agentsim.experiments.statistics import rate

        tally = self.tally
        shown: Data = {"label": self.label, "at": self.at, "wanted": self.wanted, **more}
        shown |= {"passed": tally.passed, "counted": tally.counted}
        shown["failures"] = [_last_words(run) for run in self.failures]
        if tally.counted:
            shown["rate"], shown["low"], shown["high"] = rate([tally.known])
        if missing := describe_missing([tally]):
            first = preview(tally.first_reason or "", 200).rstrip(".")
            shown["uncounted"] = f"{missing}. The first: {first}."
        self.shown = shown


class Experiments:
    def __init__(self, cell: Cell, changed: Callable[[], None]) -> None:
        self._cell, self._changed = cell, changed
        self._entries: list[TrialsEntry] = []
        self._running: Data | None = None
        self._why: Data | None = None
        self._stop: Callable[[], None] | None = None
        self._is_stopped = False
        self.found_cause: tuple[Destination, Destination] | None = None
        """Where to find the step that Why named, and the fork that went right from that step."""

    def describe(self) -> Data:
        success = scope_of(self._cell).success
        name = getattr(success, "__name__", "<")
        about = inspect.isfunction(success) and success.__doc__
        return {
            "check": success
            and clip(about or ("success=" if "<" in name else f"{name}(run)"), 120),
            "running": self._running,
            "why": self._why,
            "batches": {str(entry.number): entry.shown for entry in self._entries},
        }

    def stop(self) -> None:
        self._is_stopped = True
        if self._stop is not None:
            self._stop()

    def start_of_trials(self) -> int | None:
        """Return the step to fork at, or None for the present. A finished run starts over."""
        live = LiveRun(self._cell)
        if live.in_turn or live.awaits_start:
            return None
        if not self._cell.events:
            raise StateError("There is nothing to try yet. Send a message first.")
        return 1

    async def trials(self, check: SuccessCheck, n: int, budget: int, allow_real: bool) -> None:
        at, place = self.start_of_trials(), LiveRun(self._cell).position
        work = partial(self._trials, check, n, budget, allow_real, at, at or place)
        await self._run_alone("Trials", work)

    async def why(self, check: SuccessCheck, budget: int, allow_real: bool) -> int | None:
        """Search for the cause, and return its step if one is found."""
        self.refuse_unless_over()
        step: int | None = await self._run_alone(
            "Why", partial(self._search, check, budget, allow_real)
        )
        return step

    def refuse_unless_over(self) -> None:
        if self._cell.status not in ("idle", "aborted", "failed") or not self._cell.events:
            raise StateError("Why looks into a run that has failed. Run this one to its end first.")

    def failure(self, number: int, index: int) -> LeftRun:
        entry = next((entry for entry in self._entries if entry.number == number), None)
        if entry is None or not 0 <= index < len(entry.failures):
            raise StateError("That trial is no longer kept.")
        return _as_branch(entry.failures[index], entry.changes)

    async def _run_alone(self, name: str, work: Callable[[], Any]) -> Any:
        if self._running is not None:
            raise StateError(f"{self._running['name']} is still running. Wait for it, or Stop it.")
        self._running, self._is_stopped = {"name": name, "forks": 0}, False
        self._changed()
        try:
            return await in_thread(work)
        finally:
            self._running = self._stop = None
            self._changed()

    # The methods below run in the experiment's thread. The panel reads their dicts from another
    # thread, so they replace each dict and never change one.

    def _count_a_fork(self) -> None:
        self._progress(forks=(self._running or {})["forks"] + 1)

    def _show_guess(self, text: str) -> None:
        self._progress(note=f"likeliest so far is {text}")

    def _progress(self, **figures: object) -> None:
        self._running = (self._running or {}) | figures
        self._changed()

    def _prepare(self, check: SuccessCheck, allow_real: bool) -> tuple["Setup", "RunPlan"]:
        from agentsim.experiments.plans import NOT_GIVEN, Setup, with_start

        success = scope_of(self._cell).success if check.kind == "code" else check
        if success is None:
            raise UsageError("This cell was given no success=. Choose what counts as one.")
        if check.kind != "code" and not check.text.strip():
            raise UsageError("Say which tool, or which words, make a run a success.")
        # The checkbox only gives permission. A simulator that has real tools off keeps them off.
        given = True if allow_real and self._cell.allow_real else NOT_GIVEN
        cure = 'tick "Real tools may run"'
        return with_start(
            Setup(self._cell, allow_real=given, success=success, how_to_allow_real=cure)
        )

    def _attach_stop(self, scheduler: "Scheduler[Any]") -> None:
        self._stop = scheduler.stop
        if self._is_stopped:  # Stop was pressed before the scheduler existed.
            scheduler.stop()

    def _trials(
        self, check: SuccessCheck, n: int, budget: int, allow_real: bool, at: int | None, place: int
    ) -> None:
        from agentsim.experiments.cases import Case
        from agentsim.experiments.endings import OVER_BUDGET, STOPPED
        from agentsim.experiments.trial_runner import TrialRunner

        setup, plan = self._prepare(check, allow_real)
        assert setup.past is not None
        if at is not None:
            plan = dataclasses.replace(plan, changes={"at": at, "later_messages": not plan.user})
        changes = [describe_change(change) for change in setup.past.changes]
        changes += [f"{clip(tool, 40)} mocked" for tool in plan.mocks]
        label = ", ".join(changes) or "as it is"
        plan = dataclasses.replace(plan, labels={"variant": label, **plan.labels})
        number = self._entries[-1].number + 1 if self._entries else 1
        question = check, setup.success, place, _starting_point(setup.past.events, at)
        entry = TrialsEntry(number, label, place, n, question, setup.past.changes)

        def take(_: object, result: "RunResult") -> None:
            if result.success is False and len(entry.failures) < _MOST_FAILURES:
                result.recording.metadata["reason"] = result.reason
                entry.failures.append(result.recording)
            entry.tally = runner.tally
            entry.show()
            self._changed()

        Case(setup, plan).simulator().close()  # A refusal that all would share is no result.
        runner = TrialRunner(setup, self._count_a_fork, take, budget=budget)
        self._attach_stop(runner.scheduler)
        entry.show()
        self._entries = [*self._entries, entry][-_MOST_ENTRIES:]
        try:
            early_end = runner.run({(label, None): plan}, n)
        except Exception:
            self._entries = self._entries[:-1]
            raise
        ending = {None: None, OVER_BUDGET: "The budget ran out.", STOPPED: "Stopped."}[early_end]
        entry.show(spent=runner.scheduler.spent, ending=ending, against=self._comparison(entry))

    def _comparison(self, entry: TrialsEntry) -> str | None:
        """Compare `entry` with the first one that asked the same question."""
        from agentsim.experiments.comparison import compared

        alike = (each for each in self._entries if each.question == entry.question)
        first = next((each for each in alike if each.tally.counted), None)
        if first is None or first is entry or not entry.tally.counted:
            return None
        names = f"Trials {first.number}", f"Trials {entry.number}"
        return compared(*names, [first.tally], [entry.tally]).text

    def _search(self, check: SuccessCheck, budget: int, allow_real: bool) -> int | None:
        from agentsim.experiments.scheduler import Scheduler
        from agentsim.experiments.search import Search

        failed = finished(self._cell)
        setup, base = self._prepare(check, allow_real)
        assert setup.past is not None
        assert setup.success is not None
        search = Search(setup, setup.past, base, None, None, self._show_guess)
        self._why = self.found_cause = None
        search.check(failed, setup.success)
        scheduler = Scheduler(setup, search.take, self._count_a_fork, budget=budget)
        self._attach_stop(scheduler)
        try:
            search.locate(scheduler)
        except KeyboardInterrupt:
            search.stopped = "It was stopped"
        cause = search.cause(failed, scheduler.spent)
        if cause.contrast is not None:
            right = _as_branch(cause.contrast, setup.past.changes)
            wrong = LeftRun(setup.past, failed.metadata)
            self.found_cause = Destination(cause.step, branch=wrong), Destination(branch=right)
        self._why = {
            "text": cause.text,
            "step": cause.step,
            "forks": cause.runs,
            "spent": cause.model_calls,
            "tried": cause.table.to_dict("records"),
        }
        return cause.step


def _as_branch(run: Recording, changes: tuple[Change, ...]) -> LeftRun:
    return LeftRun(dataclasses.replace(snapshot_of(run), changes=changes), run.metadata)


def _starting_point(events: tuple[Event, ...], at: int | None) -> list[str]:
    """Return what every trial is given: the run so far, or from step 1 the user's messages."""
    kept = events if at is None else [e for e in events if starts_turn(e) and not e.model_step]
    return [canonical([e.tool, e.text, e.arguments, e.output]) for e in kept if e.kind != "error"]


def _last_words(run: Recording) -> str:
    said = (e.text or e.output or e.tool for e in reversed(run.events) if e.agent != USER)
    return preview(run.metadata["reason"] or next(said, "") or "", 120)
