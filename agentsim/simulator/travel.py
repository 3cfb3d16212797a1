"""The point in a run that a fork or rewind goes to, and what is edited on the way."""

import dataclasses
import operator
from dataclasses import dataclass
from typing import Any

from agentsim.engine.prefix import Prefix, Snapshot
from agentsim.errors import UsageError
from agentsim.log.events import Event, starts_turn
from agentsim.log.names import name_of, names_tool, suggest
from agentsim.log.values import parse_arguments
from agentsim.recording import Recording


class Branch(Recording):
    """A run that a simulator has left, and can go back to."""

    def __init__(self, snapshot: Snapshot, metadata: dict[str, Any]) -> None:
        super().__init__(snapshot.events, metadata)
        self._snapshot = snapshot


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

    def __post_init__(self) -> None:
        if self.at is not None and self.before is not None:
            raise UsageError("Give at= or before=, not both.")
        if self.arguments is not None and self.message is not None:
            raise UsageError("Give arguments= or message=, not both.")
        if not isinstance(self.branch, Branch | None):
            raise UsageError(
                "branch must be one of sim.branches. For a file, use Simulator.replay."
            )
        if not isinstance(self.message, str | None):
            raise UsageError(f"message must be text, not {type(self.message).__name__}.")

    @property
    def edits(self) -> bool:
        return self.arguments is not None or self.message is not None

    def prefix_of(self, snapshot: Snapshot) -> Prefix:
        events, at = snapshot.events, self._step(snapshot)
        if self.message is not None:
            starts = [
                i for i, event in enumerate(events) if starts_turn(event) and event.step <= at
            ]
            if not starts:
                raise UsageError("There is no user message at or before that step to edit.")
            at = events[starts[-1]].step
            events = _replaced(events, starts[-1], text=self.message)
        elif self.arguments is not None:
            step = self.edited_step or at
            calls = [
                i for i, e in enumerate(events) if e.kind == "function_call" and e.step == step
            ]
            if not calls:
                raise UsageError(f"arguments= edits a tool call, and step {step} is none.")
            arguments = parse_arguments(self.arguments)
            events = _replaced(events, calls[0], arguments=arguments, reply_source="manual")
        return Prefix(
            dataclasses.replace(snapshot, events=events),
            at,
            keeps_sources=self.edited_step is not None,
        )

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


def _replaced(events: tuple[Event, ...], index: int, **changes: Any) -> tuple[Event, ...]:
    return (*events[:index], dataclasses.replace(events[index], **changes), *events[index + 1 :])
