"""One run as the experiments see it, and what they have found about it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentsim.engine.changes import Change
from agentsim.engine.playback.cut import Snapshot
from agentsim.errors import StateError
from agentsim.experiments.plans import RunPlan, Setup, at_the_present
from agentsim.log.events import USER, Event, origin, reply_origin, starts_turn
from agentsim.log.names import names_tool
from agentsim.log.requests import Request, requests_of
from agentsim.log.tree import Tree
from agentsim.mocks.catalog import EVERY_TOOL
from agentsim.notebook.experiments.checks import Check, Verdict
from agentsim.notebook.screen.branches import KnownRun, describe_change
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip
from agentsim.recording import Recording
from agentsim.simulator.cell import Cell
from agentsim.simulator.resuming import snapshot_of
from agentsim.simulator.travel import LeftRun

_LISTED_STEPS = 5


@dataclass(eq=False)
class Study:
    """An experiment's thread replaces a result whole, so the panel may read one at any time."""

    setup: Setup
    base: RunPlan
    """The user and the mocks that every new run has."""
    mock_names: dict[str, str | None]
    run: LeftRun
    check: Check | None
    verdict: Verdict
    number: int = 0
    rate: Data | None = None
    step_finding: Data | None = None
    words_finding: Data | None = None
    tests: tuple[Data, ...] = ()
    """Each is a change that was measured against the run as it is."""
    fix: dict[str, str] = field(default_factory=dict)
    """The replacements that take out the words that were found."""
    kept: list[LeftRun] = field(default_factory=list)
    """The new runs that the results offer to open, by their place here."""

    @classmethod
    def of(cls, cell: Cell, check: Check | None, verdict: Verdict) -> "Study":
        """Copy the cell's run. Call this on the simulator's loop."""
        setup, base = at_the_present(Setup(cell, success=check), cell, None)
        assert setup.past is not None
        # A mock that was switched on after its tool had run is no part of this run.
        outputs = [e for e in setup.past.events if e.kind == "function_call_output"]
        mocks = {tool: mock for tool, mock in base.mocks.items() if not _only_real(tool, outputs)}
        names = {tool: cell.mocks.chosen(tool) for tool in mocks}
        base = dataclasses.replace(base, mocks=mocks)
        return cls(setup, base, names, LeftRun(setup.past, cell.metadata), check, verdict)

    @property
    def past(self) -> Snapshot:
        assert self.setup.past is not None
        return self.setup.past

    @cached_property
    def known(self) -> KnownRun:
        return KnownRun(self.run.events)

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.run.events)

    @cached_property
    def messages(self) -> list[str]:
        return messages_in(self.run.events)

    @cached_property
    def requests(self) -> dict[int, Request]:
        """The agent's model calls by step, in order."""
        requests = sorted(requests_of(self.run.events).items())
        return {step: request for step, request in requests if request.agent != USER}

    def request_at(self, step: int) -> Request:
        if step not in self.requests:
            raise StateError(f"Step {step} is no model call of this run. Choose another step.")
        return self.requests[step]

    @property
    def has_results(self) -> bool:
        return bool(self.rate or self.step_finding or self.words_finding or self.tests)

    @property
    def milestones(self) -> set[str]:
        reached = {
            "rate": self.rate and "spent" in self.rate,
            "why": self.step_finding or self.words_finding,
            "tested": any("spent" in test for test in self.tests),
            "better": any(test.get("outcome") == "better" for test in self.tests),
        }
        return {name for name in reached if reached[name]}

    @property
    def marks(self) -> dict[int, str]:
        """Labels for steps. Words explain a call, which need not be what made the run fail."""
        words, cause = self.words_finding or {}, (self.step_finding or {}).get("step")
        marks = {words["call"]: "the call", words["step"]: "the words"} if self.fix else {}
        return marks | ({cause: "cause"} if cause else {})

    @property
    def marked_step(self) -> int | None:
        return min(self.marks, default=None)

    def plan_from(self, step: int, variant: str, **changes: Any) -> RunPlan:
        changes |= {"at": step, "later_messages": self.base.user is None}
        labels = {**self.base.labels, "variant": variant}
        return dataclasses.replace(self.base, changes=changes, labels=labels)

    def keep(self, run: Recording, changes: Sequence[Change] = ()) -> int:
        snapshot = dataclasses.replace(snapshot_of(run), changes=(*self.past.changes, *changes))
        self.kept.append(LeftRun(snapshot, run.metadata))
        return len(self.kept) - 1

    @cached_property
    def conditions(self) -> list[str]:
        """Say what the new runs share with this one, and what they cannot."""
        mocks = [
            ("every tool" if tool == EVERY_TOOL else clip(tool, 40))
            + (f" ({clip(name, 40)})" if name else "")
            for tool, name in self.mock_names.items()
        ]
        said = [f"Every new run has this run's mocks: {', '.join(mocks)}."] if mocks else []
        if changes := ", ".join(map(describe_change, self.past.changes)):
            said.append(f"Every new run has this run's {changes}.")
        if steps := sorted({self._lost_answer(event) or 0 for event in self.run.events} - {0}):
            listed = ", ".join(map(str, steps[:_LISTED_STEPS])) + "…" * (len(steps) > _LISTED_STEPS)
            said.append(
                f"Step {listed} was answered by hand, or by a mock that is now off. A new run that "
                "starts before it does not get that answer."
            )
        return said

    def _lost_answer(self, event: Event) -> int | None:
        if reply_origin(event) == "manual" and event.agent != USER:
            return event.model_step
        if event.kind != "function_call_output" or origin(event) not in ("mock", "manual"):
            return None
        is_mocked = any(_is_for(tool, event) for tool in self.base.mocks)
        return None if is_mocked and origin(event) == "mock" else event.step

    @cached_property
    def name(self) -> str:
        said = f"“{clip(self.messages[0], 60)}”" if self.messages else "the program's run"
        more = f" and {len(self.messages) - 1} more" if self.messages[1:] else ""
        return f"{said}{more}, which ends with “{self.known.gist['ending']}”"

    def describe(self) -> Data:
        return {
            "number": self.number,
            "name": self.name,
            "check": self.check and self.check.sentence,
            **self.verdict.describe(),
            "conditions": self.conditions,
            "marked": self.marked_step,
            "rate": self.rate,
            "step": self.step_finding,
            "words": self.words_finding,
            "tests": {str(test["number"]): test for test in self.tests},
        }


def messages_in(events: Sequence[Event]) -> list[str]:
    """Return what a person has said. A simulated user says something else in each run."""
    return [event.text or "" for event in events if starts_turn(event) and not event.model_step]


def _is_for(tool: str, output: Event) -> bool:
    return tool == EVERY_TOOL or names_tool(tool, output.agent, output.tool)


def _only_real(tool: str, outputs: Sequence[Event]) -> bool:
    return {origin(output) for output in outputs if _is_for(tool, output)} - {"guard"} == {"real"}
