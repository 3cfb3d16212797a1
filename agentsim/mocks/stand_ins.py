"""Mocks that can answer for any tool: from logs, or by a model that plays it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentsim.log.events import Event, origin, starts_turn
from agentsim.log.results import KeptResult
from agentsim.log.same_calls import CallKey, call_key, run_id
from agentsim.log.tree import Tree
from agentsim.mocks.ready_made import ReadyMade, shown
from agentsim.secrets import reveal

NO_MOCK: Any = ...


class LoggedRun(NamedTuple):
    name: str
    events: Sequence[Event]
    results: dict[int, KeptResult]
    """Copies of the results that were more than JSON data, if the run is still in memory."""


class LoggedCall(NamedTuple):
    """The answer that a call had in one run."""

    run: str
    arguments: Any
    output: Event
    kept: KeptResult | None


class _Answers(NamedTuple):
    """Those that one call had in one run, in order."""

    run_id: str
    opening: str | None
    calls: list[LoggedCall]


class Logs:
    """The results in some runs, by call."""

    def __init__(self, runs: Iterable[LoggedRun]) -> None:
        self._answers: dict[CallKey, list[_Answers]] = {}
        self.runs = 0
        for run in runs:
            self._add(run)

    def _add(self, run: LoggedRun) -> None:
        self.runs += 1
        own: dict[CallKey, list[LoggedCall]] = {}
        for step, node in sorted(Tree(run.events).tools.items()):
            # The guard's warning is no result of the tool's.
            if node.output is not None and origin(node.output) != "guard":
                arguments = reveal(node.request.arguments)
                call = LoggedCall(run.name, arguments, node.output, run.results.get(step))
                own.setdefault(call_key(node.request.tool, arguments), []).append(call)
        about = run_id(run.events), opening_of(run.events)
        for key, calls in own.items():
            self._answers.setdefault(key, []).append(_Answers(*about, calls))

    def answer(
        self, key: CallKey, earlier: int, ancestors: Sequence[str], opening: str | None
    ) -> LoggedCall | None:
        """Return the result for a call that its run has made `earlier` times before.

        Runs may disagree, so one answers: the nearest of those that this run was forked from, or
        else the first with the same opening message, or else the first.
        """

        def rank(answers: _Answers) -> tuple[int, bool]:
            is_ancestor = answers.run_id in ancestors
            distance = ancestors.index(answers.run_id) if is_ancestor else len(ancestors)
            return distance, answers.opening != opening

        if key not in self._answers:
            return None
        calls = min(self._answers[key], key=rank).calls
        return calls[min(earlier, len(calls) - 1)]

    def calls_of(self, tool: str) -> list[LoggedCall]:
        """Return one answer for each different call of the tool."""
        return [runs[0].calls[0] for (name, _), runs in self._answers.items() if name == tool]


def opening_of(events: Iterable[Event]) -> str | None:
    return next((event.text for event in events if starts_turn(event)), None)


@dataclass(frozen=True, repr=False)
class FromLogs(ReadyMade):
    """`engine/picking.py` looks a call up in it."""

    logs: Logs
    missing: Any = NO_MOCK

    def __repr__(self) -> str:
        missing = "" if self.missing is NO_MOCK else f", missing={shown(self.missing)}"
        return f"from_logs({self.logs.runs} run{'s' * (self.logs.runs != 1)}{missing})"


@dataclass(frozen=True, repr=False)
class PlayedBy(ReadyMade):
    """`runtime/playing.py` asks its model."""

    model: Any
    examples: Logs | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"played_by({getattr(self.model, 'name', None) or shown(self.model)})"
