"""Trials and Why, by clicks: one at a time, in a thread of its own, with its figures so far."""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from agentsim.engine.changes import Change, name_of_model
from agentsim.engine.functions import in_thread
from agentsim.errors import StateError, UsageError
from agentsim.experiments.tally import Tally, describe_missing
from agentsim.log.events import USER, Event, starts_turn
from agentsim.log.names import names_tool
from agentsim.log.values import as_text, canonical
from agentsim.notebook.screen.branches import position
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip, preview
from agentsim.recording import Readable, Recording, finished
from agentsim.simulator.cell import Cell, scope_of
from agentsim.simulator.controls import core_of
from agentsim.simulator.resuming import snapshot_of
from agentsim.simulator.travel import Destination, LeftRun

CheckKind = Literal["code", "called", "not_called", "reply"]
_MOST_BATCHES = 10
_MOST_FAILURES = 20


@dataclass(frozen=True)
class Check:
    """What counts as a success, as the panel's form has it."""

    kind: CheckKind
    text: str

    def __call__(self, run: Readable) -> bool:
        if self.kind == "reply":
            return self.text.casefold() in _answer(run).casefold()
        calls = (event for event in run.events if event.kind == "function_call")
        is_called = any(names_tool(self.text, e.agent, e.tool) for e in calls)
        return is_called == (self.kind == "called")


def _answer(run: Readable) -> str:
    """The reply that ends the last turn, or the arguments of the call that does."""
    for event in reversed(run.events):
        if starts_turn(event):
            break
        if event.model_step is not None and not event.depth:
            return as_text(event.text or "" if event.kind == "message" else event.arguments)
    return ""


def describe_change(change: Change) -> str:
    parts = ["new instructions"] * (change.instructions is not None)
    if change.model is not None:
        name = name_of_model(change.model) or getattr(change.model, "__name__", "of your own")
        parts.append(f"model {clip(name, 40)}")
    return f"{' and '.join(parts)} from step {change.at}"


@dataclass(eq=False)
class Batch:
    """One press of Trials."""

    number: int
    label: str
    at: int
    wanted: int
    question: object
    """Equal for batches whose rates can be compared."""
    changes: tuple[Change, ...]
    tally: Tally = field(default_factory=Tally)
    first_uncounted: str | None = None
    """Why the first run that is not counted ended."""
    failures: list[Recording] = field(default_factory=list)
    shown: Data = field(default_factory=dict)


class Experiments:
    def __init__(self, cell: Cell, changed: Callable[[], None]) -> None:
        self._cell, self._changed = cell, changed
        self._batches: list[Batch] = []
        self._running: Data | None = None
        self._why: Data | None = None
        self._stop: Callable[[], None] | None = None
        self._is_stopped = False
        self.named: tuple[Destination, Destination] | None = None
        """The step that Why has named, in its run, and the fork that went right from there."""

    def describe(self) -> Data:
        success = scope_of(self._cell).success
        name = getattr(success, "__name__", "<")
        about = inspect.isfunction(success) and success.__doc__
        return {
            "check": success
            and clip(about or ("success=" if "<" in name else f"{name}(run)"), 120),
            "running": self._running,
            "why": self._why,
            "batches": {str(batch.number): batch.shown for batch in self._batches},
        }

    def stop(self) -> None:
        self._is_stopped = True
        if self._stop is not None:
            self._stop()

    def start_of_trials(self) -> int | None:
        """None is from here. A run that is over is tried again from its start."""
        turns = core_of(self._cell).session.turns
        if turns.in_progress or turns.awaits_start:
            return None
        if not self._cell.events:
            raise StateError("There is nothing to try yet. Send a message first.")
        return 1

    async def trials(self, check: Check, n: int, budget: int, allow_real: bool) -> None:
        at, place = self.start_of_trials(), position(core_of(self._cell).session.gate)
        work = partial(self._trials, check, n, budget, allow_real, at, at or place)
        await self._alone("Trials", work)

    async def why(self, check: Check, budget: int, allow_real: bool) -> int | None:
        """Returns the step that it names."""
        self.refuse_unless_over()
        step: int | None = await self._alone(
            "Why", partial(self._search, check, budget, allow_real)
        )
        return step

    def refuse_unless_over(self) -> None:
        if self._cell.status not in ("idle", "aborted", "failed") or not self._cell.events:
            raise StateError("Why looks into a run that has failed. Run this one to its end first.")

    def failure(self, number: int, index: int) -> LeftRun:
        batch = next((batch for batch in self._batches if batch.number == number), None)
        if batch is None or not 0 <= index < len(batch.failures):
            raise StateError("That trial is no longer kept.")
        return as_branch(batch.failures[index], batch.changes)

    async def _alone(self, name: str, work: Callable[[], Any]) -> Any:
        if self._running is not None:
            raise StateError(f"{self._running['name']} is still running. Wait for it, or Stop it.")
        self._running, self._is_stopped = {"name": name, "forks": 0}, False
        self._changed()
        try:
            return await in_thread(work)
        finally:
            self._running = self._stop = None
            self._changed()

    # From here on, in the experiment's thread. Each figure is replaced, and never changed.

    def _count_a_fork(self) -> None:
        self._progress(forks=(self._running or {})["forks"] + 1)

    def set_postfix_str(self, text: str) -> None:
        """A search asks this of its progress bar."""
        self._progress(note=f"likeliest so far is {text}")

    def _progress(self, **figures: object) -> None:
        self._running = (self._running or {}) | figures
        self._changed()

    def _prepare(self, check: Check, allow_real: bool) -> tuple[Any, Any]:
        from agentsim.experiments.plans import UNSAID, Setup, with_start

        success = scope_of(self._cell).success if check.kind == "code" else check
        if success is None:
            raise UsageError("This cell was given no success=. Choose what counts as one.")
        if check.kind != "code" and not check.text.strip():
            raise UsageError("Say which tool, or which words, make a run a success.")
        # The box is only a permission: it overrules no simulator that has real tools off.
        given = True if allow_real and self._cell.allow_real else UNSAID
        cure = 'tick "Real tools may run"'
        return with_start(
            Setup(self._cell, allow_real=given, success=success, how_to_allow_real=cure)
        )

    def _runs(self, setup: Any, take: Callable[[Any, Any], None], budget: int) -> Any:
        from agentsim.experiments.running import Runs

        runs: Runs[Any] = Runs(setup, take, self._count_a_fork, budget=budget)
        self._stop = runs.stop
        if self._is_stopped:
            runs.stop()
        return runs

    def _trials(
        self, check: Check, n: int, budget: int, allow_real: bool, at: int | None, place: int
    ) -> None:
        setup, plan = self._prepare(check, allow_real)
        if at is not None:
            plan = dataclasses.replace(plan, changes={"at": at, "later_messages": not plan.user})
        label = [*map(describe_change, setup.past.changes)]
        label += [f"{clip(tool, 40)} mocked" for tool in plan.mocks]
        batch = Batch(
            self._batches[-1].number + 1 if self._batches else 1,
            ", ".join(label) or "as it is",
            place,
            n,
            (check, setup.success, place, _given(setup.past.events, at)),
            setup.past.changes,
        )

        def take(_: int, result: Any) -> None:
            batch.tally = batch.tally.plus(result.success, result.outcome)
            if result.success is None:
                batch.first_uncounted = batch.first_uncounted or result.reason
            elif not result.success and len(batch.failures) < _MOST_FAILURES:
                result.recording.metadata["reason"] = result.reason
                batch.failures.append(result.recording)
            self._show(batch)
            self._changed()

        labels = {"variant": batch.label, **plan.labels}
        plans = ((k, dataclasses.replace(plan, labels=labels | {"trial": k})) for k in range(n))
        runs, ending = self._runs(setup, take, budget), None
        self._show(batch)
        self._batches = [*self._batches, batch][-_MOST_BATCHES:]
        try:
            ending = None if runs.run(plans) else "The budget ran out."
        except KeyboardInterrupt:
            ending = "Stopped."
        except Exception:
            self._batches = self._batches[:-1]
            raise
        self._show(batch, {"spent": runs.spent, "ending": ending, "against": self._against(batch)})

    def _show(self, batch: Batch, more: Data | None = None) -> None:
        from agentsim.experiments.statistics import rate

        shown: Data = {name: getattr(batch, name) for name in ("label", "at", "wanted")}
        shown |= {"passed": batch.tally.passed, "counted": batch.tally.counted}
        shown["failures"] = [_ending(run) for run in batch.failures]
        if batch.tally.counted:
            shown["rate"], shown["low"], shown["high"] = rate([batch.tally.known])
        if missing := describe_missing([batch.tally]):
            first = preview(batch.first_uncounted or "", 200).rstrip(".")
            shown["uncounted"] = f"{missing}. The first: {first}."
        batch.shown = shown | (more or {})

    def _against(self, batch: Batch) -> str | None:
        from agentsim.experiments.comparison import compared

        alike = (each for each in self._batches if each.question == batch.question)
        first = next((each for each in alike if each.tally.counted), None)
        if first is None or first is batch or not batch.tally.counted:
            return None
        names = f"Trials {first.number}", f"Trials {batch.number}"
        return compared(*names, [first.tally], [batch.tally]).text

    def _search(self, check: Check, budget: int, allow_real: bool) -> int | None:
        from agentsim.experiments.search import Search

        failed = finished(self._cell)
        setup, own = self._prepare(check, allow_real)
        search = Search(setup, setup.past, own, None, None, self)
        self._why = self.named = None
        search.check(failed, setup.success)
        runs = self._runs(setup, search.take, budget)
        try:
            search.locate(runs)
        except KeyboardInterrupt:
            search.stopped = "It was stopped"
        cause = search.cause(failed, runs.spent)
        if cause.contrast is not None:
            right = as_branch(cause.contrast, setup.past.changes)
            wrong = LeftRun(setup.past, failed.metadata)
            self.named = Destination(cause.step, branch=wrong), Destination(branch=right)
        self._why = {
            "text": cause.text,
            "step": cause.step,
            "forks": cause.runs,
            "spent": cause.model_calls,
            "tried": cause.table.to_dict("records"),
        }
        return cause.step


def as_branch(run: Recording, changes: tuple[Change, ...]) -> LeftRun:
    return LeftRun(dataclasses.replace(snapshot_of(run), changes=changes), run.metadata)


def _given(events: tuple[Event, ...], at: int | None) -> list[str]:
    """What every trial starts from. From the start, that is only the user's messages."""
    kept = events if at is None else [e for e in events if starts_turn(e) and not e.model_step]
    return [canonical([e.tool, e.text, e.arguments, e.output]) for e in kept if e.kind != "error"]


def _ending(run: Recording) -> str:
    said = (e.text or e.output or e.tool for e in reversed(run.events) if e.agent != USER)
    return preview(run.metadata["reason"] or next(said, "") or "", 120)
