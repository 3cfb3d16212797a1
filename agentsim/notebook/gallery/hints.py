"""A demo's hint: a short list of steps, which are ticked off as they really happen."""

import contextvars
from collections.abc import Callable
from contextlib import suppress

from agentsim.demos import Scenario
from agentsim.log.events import USER, origin
from agentsim.notebook.experiments import milestones
from agentsim.notebook.screen.patches import Data
from agentsim.simulator.cell import Cell
from agentsim.simulator.controls import core_of

_NOT_BETTER = "That change was not shown to be better."


def _steps(scenario: Scenario) -> dict[str, str]:
    """Return each step's words, by the milestone that ticks it off."""
    if scenario.hint_is_a_fix:
        return {
            "ended": "Press Run.",
            "rate": "Press Experiments, then Measure.",
            "why": "Press “Find out why”.",
            "better": f"{scenario.hint} Then press “Test the change”.",
        }
    return {
        "ended": "Press Run.",
        "mock on": scenario.hint,
        "mock used": "Press Reset, send the message again, and press Run.",
    }


def _has_ended(cell: Cell) -> bool:
    """Return whether the agent has replied or the guard has ended the turn. Stop does not count."""
    status = cell.status
    if status == "idle" and (events := cell.events):
        return events[-1].kind == "message" and events[-1].agent != USER
    return status == "aborted"


def _milestones_now(cell: Cell) -> set[str]:
    reached = set(milestones(cell))
    if cell.mocks:
        reached.add("mock on")
    if _has_ended(cell):
        reached.add("ended")
        if any(origin(event) == "mock" for event in cell.events):
            reached.add("mock used")
    return reached


class Hint:
    """Follows a cell, and calls `changed` when a step is ticked. A tick outlasts Back and Reset."""

    def __init__(self, scenario: Scenario, cell: Cell, changed: Callable[[], None]) -> None:
        self._steps, self._cell, self._changed = _steps(scenario), cell, changed
        self._reached: set[str] = set()
        self._is_due = False
        core_of(cell).settings.listeners.add(self._look_soon)

    def describe(self) -> list[Data]:
        reached, steps = self._reached, self._steps
        if "better" in steps and "tested" in reached and "better" not in reached:
            steps = steps | {"better": f"{_NOT_BETTER} {steps['better']}"}
        return [{"text": text, "done": name in reached} for name, text in steps.items()]

    def _look_soon(self) -> None:
        """Every change calls this, on any thread. Only the loop sees no half-made step."""
        if not self._is_due:
            self._is_due = True
            loop = core_of(self._cell).portal.loop
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._look, context=contextvars.Context())

    def _look(self) -> None:
        self._is_due = False
        if new := _milestones_now(self._cell) - self._reached:
            self._reached = self._reached | new
            self._changed()
