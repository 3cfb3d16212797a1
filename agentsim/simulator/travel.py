"""The point in a run that a fork or rewind goes to, and what is edited on the way."""

import dataclasses
import operator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from agentsim.engine.changes import Change, changes_from, not_in
from agentsim.engine.logbook import Objects
from agentsim.engine.playback.cut import Cut, Snapshot, before_step
from agentsim.engine.playback.secrets import check_turns
from agentsim.errors import UsageError
from agentsim.log.events import starts_turn, unedited_origin
from agentsim.log.names import name_of, names_tool, suggest
from agentsim.log.replacing import stands_in
from agentsim.log.requests import Log, asides_of, requests_of
from agentsim.log.tree import Turn
from agentsim.log.values import as_text, parse_arguments
from agentsim.recording import Recording


class LeftRun(Recording):
    """A run that a simulator has left, and can go back to."""

    def __init__(self, snapshot: Snapshot, metadata: dict[str, Any]) -> None:
        super().__init__(snapshot.events, metadata)
        self._snapshot = snapshot

    def _objects(self) -> Objects:
        return self._snapshot.objects


@dataclass(frozen=True)
class Destination:
    at: Any = None
    before: Any = None
    branch: Recording | None = None
    arguments: Any = None
    message: str | None = None
    later_messages: bool = False
    edited_step: int | None = None
    """The call that gets `arguments`, when that is not the one at `at`."""
    instructions: Any = None
    model: Any = None
    replace: Any = None
    settings: Any = None
    ends_live: bool = False
    """As on a `Cut`."""

    def __post_init__(self) -> None:
        if self.at is not None and self.before is not None:
            raise UsageError("Give at= or before=, not both.")
        if self.arguments is not None and self.message is not None:
            raise UsageError("Give arguments= or message=, not both.")
        if not isinstance(self.branch, LeftRun | None):
            raise UsageError(
                "branch must be one of sim.branches. For a file, use Simulator.replay."
            )
        if not isinstance(self.message, str | None):
            raise UsageError(f"message must be text, not {type(self.message).__name__}.")

    @property
    def edits(self) -> bool:
        return self.arguments is not None or self.message is not None

    @property
    def changes(self) -> bool:
        given = self.instructions, self.model, self.replace, self.settings
        return any(change is not None for change in given)

    @property
    def source(self) -> Snapshot | None:
        """The run to go back in, if it is not the present one."""
        return self.branch._snapshot if isinstance(self.branch, LeftRun) else None  # noqa: SLF001

    def route(self, snapshot: Snapshot) -> tuple[Cut, list[Turn]]:
        """Return the past to go through, and the user's messages that then come by themselves."""
        events, requests = [*snapshot.events], requests_of(snapshot.events)
        at, edited = self._step(snapshot), None
        if self.message is not None:
            starts = [i for i, e in enumerate(events) if starts_turn(e) and e.step <= at]
            if not starts:
                raise UsageError("There is no user message at or before that step to edit.")
            at = events[starts[-1]].step
            edited = dataclasses.replace(events[starts[-1]], text=self.message)
            events[starts[-1] :] = [edited]
            requests = {step: request for step, request in requests.items() if step < at}
        elif self.arguments is not None:
            step = self.edited_step or at
            calls = (
                i for i, e in enumerate(events) if e.kind == "function_call" and e.step == step
            )
            if (row := next(calls, None)) is None:
                raise UsageError(f"arguments= edits a tool call, and step {step} is none.")
            edited = events[row] = dataclasses.replace(
                events[row],
                arguments=parse_arguments(self.arguments),
                arguments_text=None,
                reply_source="manual",
                recorded_reply_source=unedited_origin(events[row]) or "replay",
                edited=True,
            )
        log = Log(events, requests, asides_of(snapshot.events))
        cut = before_step(dataclasses.replace(snapshot, events=log), at, edited)
        changes = [*cut.changes, *self._changes(cut, at)]
        cut = dataclasses.replace(cut, changes=changes, ends_live=self.ends_live)
        later: list[Turn] = []
        if self.later_messages or at >= snapshot.next_step:
            said = filter(starts_turn, snapshot.events)
            later = [*map(Turn, list(said)[sum(bool(turn.message) for turn in cut.turns) :])]
            later += snapshot.upcoming
        check_turns([*cut.turns, *later], cut.index.marked("hidden"))
        return cut, later

    def _changes(self, cut: Cut, at: int) -> list[Change]:
        if not self.changes:
            return []
        tools, pending = cut.index.tools, frozenset(cut.asked - cut.kept)
        agents = {step: node.first.agent for step, node in cut.index.models.items()}
        agents |= {step: node.request.agent for step, node in tools.items()}
        inner = [step for step in pending if not (step in tools and tools[step].inside)]
        later = [step for step in agents if step >= at]
        acting = agents.get(at) or agents.get(min(inner or later, default=0))
        changes = changes_from(self.instructions, self.model, self.replace, self.settings, acting)
        known = set(agents.values())
        for name in {change.agent for change in changes if change.agent} - known:
            if near := get_close_matches(name, known, n=1, cutoff=0.8):
                raise UsageError(f"This run has no agent {name!r}. Did you mean {near[0]!r}?")
        return [
            dataclasses.replace(
                change,
                at=at,
                pending=pending,
                is_known=change.agent in known,
                unchecked=_to_check(change, cut, at),
            )
            for change in changes
        ]

    def _step(self, snapshot: Snapshot) -> int:
        if self.before is not None:
            name = name_of(self.before)
            calls = [event for event in snapshot.events if event.kind == "function_call"]
            steps = [call.step for call in calls if names_tool(name, call.agent, call.tool)]
            if not steps:
                called = [call.tool or "" for call in calls]
                hint = f" {suggest(name, called)}" if called else ""
                raise UsageError(f"This run has no call of {name!r}.{hint}")
            return min(steps)
        if self.at is None:
            return snapshot.next_step
        try:
            step = operator.index(getattr(self.at, "step", self.at))
        except TypeError:
            raise UsageError(
                f"at is a step of the timeline, not {self.at!r:.60}. For a tool, use before=."
            ) from None
        if not 1 <= step <= snapshot.next_step:
            raise UsageError(f"There is no step {step}: this run has {snapshot.next_step - 1}.")
        return step


def _to_check(change: Change, cut: Cut, at: int) -> tuple[str, ...]:
    """Return the old texts that the fork's own request has to have."""
    if (
        not cut.source.events
    ):  # A new run has no step to hold them to: a later result may have them.
        return ()
    if (tool := cut.index.tools.get(at)) is None or not change.replace:
        return tuple(change.replace)
    # At a tool, they may be in a result that is yet to come.
    requests = sorted(cut.index.requests.items())
    later = (r for step, r in requests if step > at and r.agent == tool.request.agent)
    olds = not_in(following, change.replace) if (following := next(later, None)) else change.replace
    return tuple(
        old for old in olds if not (tool.output and stands_in(old, as_text(tool.output.output)))
    )
