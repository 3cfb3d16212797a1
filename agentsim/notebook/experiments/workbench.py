"""A panel's experiments: it judges the run in the timeline, and plays one experiment at a time."""

import asyncio
import contextvars
import dataclasses
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agentsim.errors import StateError
from agentsim.experiments.endings import ending_of
from agentsim.experiments.plans import Setup
from agentsim.log.events import Event
from agentsim.notebook.experiments.checks import NOT_OVER, Check, CheckKind, Verdict, verdict_on
from agentsim.notebook.experiments.progress import Progress, Stage
from agentsim.notebook.experiments.studies import studies_of
from agentsim.notebook.experiments.study import Study, messages_in
from agentsim.notebook.screen.patches import Data
from agentsim.runtime.threads import in_thread
from agentsim.simulator.cell import Cell, scope_of, second_handle
from agentsim.simulator.controls import core_of
from agentsim.simulator.view import LiveRun

NO_AGENT = "A transcript has no agent to run again, so its experiments need Python code."


class _Moment(NamedTuple):
    """How far a run has got, and the check that it is held to. Any step makes another."""

    log: object
    events: int
    check: Check | None


class _Comparison:
    """Compares a growing log with a study's run, and looks at each event once."""

    def __init__(self, events: list[Event], study: Study) -> None:
        self.events, self.study = events, study
        self._compared, self._is_alike = 0, True

    @property
    def is_alike(self) -> bool:
        """Whether the log is that run, or the start of it."""
        fresh = self.events[self._compared :]
        self._compared += len(fresh)
        self._is_alike = self._is_alike and self.study.known.first_unlike(fresh) is None
        return self._is_alike


class Workbench:
    def __init__(self, cell: Cell) -> None:
        self.studies = studies_of(cell)
        self._cell, self._live = cell, LiveRun(cell)
        self._changed = core_of(cell).settings.listeners.notify
        self._progress: Progress | None = None
        self._judged: _Moment | None = None
        self._verdict = Verdict()
        self._sent_to_be_judged: _Moment | None = None
        self._judging = asyncio.Lock()
        self._comparison: _Comparison | None = None
        self._log: list[Event] = []
        self._scanned, self._messages = 0, list[str]()

    @property
    def _own_check(self) -> Check | None:
        success = scope_of(self._cell).success
        return success and Check("code", function=success)

    @property
    def check(self) -> Check | None:
        return self.studies.chosen_check or self._own_check

    def choose_check(self, kind: CheckKind, text: str) -> None:
        own = scope_of(self._cell).success if kind == "code" else None
        check = Check(kind, text if kind not in ("code", "ends") else "", own)
        self.studies.chosen_check = None if kind == "code" else check
        self._changed()

    def return_to(self, study: Study) -> None:
        self.studies.chosen_check = None if study.check == self._own_check else study.check
        self.studies.show(study)

    @property
    def has_agent(self) -> bool:
        return core_of(self._cell).agent is not None

    @property
    def _is_over(self) -> bool:
        is_at_rest = self._cell.status in ("idle", "aborted", "failed")
        return is_at_rest and bool(self._live.log.events) and self._live.preview is None

    @property
    def _now(self) -> _Moment:
        return _Moment(self._live.log, len(self._live.log.events), self.check)

    def shows(self, study: Study) -> bool:
        """Return whether the timeline has that study's run, or the start of it."""
        events, last = self._live.log.events, self._comparison
        if last is None or last.events is not events or last.study is not study:
            last = self._comparison = _Comparison(events, study)
        return last.is_alike

    # Following the run

    def follow(self) -> None:
        """Take in what the run has done. If it has ended, start to judge it."""
        if (events := self._live.log.events) is not self._log:
            self._log, self._scanned, self._messages = events, 0, []
        fresh = events[self._scanned :]
        self._scanned += len(fresh)
        self._messages += messages_in(fresh)
        self.studies.follow(self._messages, self.check)
        if not self._is_over:
            self._sent_to_be_judged = None
        elif self._sent_to_be_judged != self._now:
            self._sent_to_be_judged = self._now
            with suppress(StateError):  # The loop has closed.
                contextvars.Context().run(core_of(self._cell).portal.submit, self.judge())

    async def judge(self) -> None:
        """Put a run that has ended to its check, unless that has been done."""
        async with self._judging:
            if not self._is_over or (then := self._now) == self._judged:
                return
            cell, check = self._cell, self.check
            ending = ending_of(cell, 0, was_aborted=cell.status == "aborted")
            verdict = await in_thread(partial(verdict_on, second_handle(cell), ending, check))
            if self._is_over and then == self._now:  # Or the check may have read two runs.
                self._judged, self._verdict = then, verdict
                if self.has_agent:
                    self.studies.offer(Study.of(cell, check, verdict))
                self._changed()

    async def study_this_run(self) -> None:
        """Have the stages work on the run in the timeline, even if it has not ended."""
        if not self.has_agent:
            raise StateError(NO_AGENT)
        if not self._live.log.events:
            raise StateError("There is no run yet. Send a message first.")
        await self.judge()
        verdict = self._verdict if self._now == self._judged else NOT_OVER
        self.studies.adopt(Study.of(self._cell, self.check, verdict))
        self._changed()

    # Experiments

    async def play(
        self, stage: Stage, study: Study, allow_real: bool, work: Callable[[Setup, Progress], None]
    ) -> None:
        if study.check is None:
            raise StateError("First say what makes a run right, under “Is this run right?”.")
        if self.studies.busy is not None:
            raise StateError("Another experiment is still running. Wait for it, or press Stop.")
        # The checkbox only gives permission. A simulator that has real tools off keeps them off.
        setup = study.setup
        if not self._cell.allow_real or (allow_real and setup.allow_real is not False):
            setup = dataclasses.replace(setup, allow_real=self._cell.allow_real)
        self.studies.busy, self._progress = study, Progress(stage, self._changed)
        self._changed()
        try:
            await in_thread(partial(work, setup, self._progress))
        finally:
            self.studies.busy = self._progress = None
            self._changed()

    def stop(self) -> None:
        if self._progress is not None:
            self._progress.stop()

    def describe(self) -> Data:
        study, check, own = self.studies.current, self.check, self._own_check
        is_judged = self._is_over and self._judged == self._now
        is_shown = study is not None and self.shows(study)
        marks = study.marks if study and is_shown else {}
        progress, busy = self._progress, self.studies.busy
        return {
            "check": check and {"kind": check.kind, "text": check.text, "says": check.sentence},
            "own_check": own and own.sentence,
            "verdict": self._verdict.describe() if is_judged else None,
            "refusal": None if self.has_agent else NO_AGENT,
            "asks_for_real": self._cell.allow_real and not self._live.is_sandboxed,
            "study": study and study.describe(),
            "is_shown": is_shown,
            "marks": {str(step): label for step, label in marks.items()},
            "others": [
                [each.number, each.name]
                for each in self.studies.all
                if each is not study and each.has_results
            ],
            "running": progress and busy and progress.shown | {"study": busy.number},
        }
