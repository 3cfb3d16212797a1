"""A cell's studies, and which of them belongs to the run in the timeline."""

import itertools
from collections.abc import Sequence

from agentsim.errors import StateError
from agentsim.log.events import Event
from agentsim.notebook.experiments.checks import Check
from agentsim.notebook.experiments.study import Study
from agentsim.simulator.cell import Cell, scope_of


class Studies:
    """It is kept on the cell's scope, so it must not refer to the cell, which it would keep open.

    A study stays current while the user moves about in runs of the same messages, so a stray click
    loses no place. Other messages, or another check, have a study of their own.
    """

    def __init__(self) -> None:
        self.all: list[Study] = []
        """The current one, and all that have results."""
        self.current: Study | None = None
        self.busy: Study | None = None
        """The one that an experiment is working on. It may have no result yet."""
        self.chosen_check: Check | None = None
        self.suggestion = ""
        """An instruction that the page offers to add with one click, as a demo's hint does."""
        self._numbers = itertools.count(1)

    def numbered(self, number: int) -> Study:
        for study in self.all:
            if study.number == number:
                return study
        raise StateError("That run is no longer the one under Experiments. Try again.")

    def follow(self, messages: list[str], check: Check | None) -> None:
        """Leave the current study, if the run in the timeline has begun with other messages."""
        alike = self._alike(messages, check)
        if self.current not in alike:
            self.current = next(reversed(alike), None)

    def offer(self, new: Study) -> None:
        """Take a run that has just ended, unless the user is at work on another like it."""
        alike = [each for each in self._alike(new.messages, new.check) if self._is_in_use(each)]
        same = [study for study in alike if is_same_run(study, new.run.events)]
        if same:
            self.show(self.current if self.current in same else same[-1])
        elif self.current not in alike:
            self.show(new)

    def adopt(self, new: Study) -> None:
        """Make that run the current one. A rate from the start holds for both, if all else does."""
        old = self.current
        if old and old.rate and old is not self.busy and _have_one_start(old, new):
            new.rate, new.kept = old.rate, old.kept
        self.show(new)

    def show(self, study: Study) -> None:
        self.all = [each for each in self.all if each is study or self._is_in_use(each)]
        if study not in self.all:
            study.number = next(self._numbers)
            self.all.append(study)
        self.current = study

    def _is_in_use(self, study: Study) -> bool:
        return study.has_results or study is self.busy

    def _alike(self, messages: list[str], check: Check | None) -> list[Study]:
        return [s for s in self.all if s.check == check and s.messages[: len(messages)] == messages]


def is_same_run(study: Study, events: Sequence[Event]) -> bool:
    return len(events) == len(study.run.events) and study.known.first_unlike(events) is None


def _have_one_start(one: Study, other: Study) -> bool:
    def start(study: Study) -> tuple[object, ...]:
        mocks = {tool: id(mock) for tool, mock in study.base.mocks.items()}
        return study.messages, study.check, mocks, study.past.changes, id(study.setup.agent)

    return start(one) == start(other)


def studies_of(cell: Cell) -> Studies:
    scope = scope_of(cell)
    scope.experiments = scope.experiments or Studies()
    studies: Studies = scope.experiments
    return studies
