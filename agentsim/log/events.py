"""The one record that everything else is a function of.

A log is an append-only list of events, and keeps these rules:

- Each model call and tool call has a `step`, counted from 1 in the order of request, so a call's
  step is greater than that of every call it depends on.
- A model call has no event of its own. Its reply is a run of adjacent events that name it in
  `model_step`: a `message` if there is text (or nothing else), then a `function_call` per tool
  call. The first of them carries the model's duration, tokens and `data`.
- A tool call has one `function_call` and at most one `function_call_output`, with the same `step`.
  A `function_call` that no model asked for (a user's own) has no `model_step`.
- What happens inside a tool call (a sub-agent) has that call's step as `parent`, and more `depth`.
- A `message` from "user" at depth 0 starts the next `turn`. Events before the first are turn 0.
- An event that is no call (a user or system message, a handoff) has the step of the next call.
- `arguments`, `output`, `state` and `data` are JSON data that nothing else refers to.
"""

from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, Literal

Kind = Literal[
    "message", "function_call", "function_call_output", "repeat_detected", "agent_handoff", "error"
]
Source = Literal["real", "mock", "manual", "replay", "guard"]
Level = Literal["notice", "warn", "abort"]

USER = "user"
SYSTEM = "system"


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One thing that happened in a run. The manual's file format page documents each field."""

    kind: Kind
    step: int
    turn: int
    agent: str
    depth: int = 0
    parent: int | None = None
    model_step: int | None = None
    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None
    output: Any = None
    text: str | None = None
    is_error: bool = False
    source: Source | None = None
    recorded_source: Source | None = None
    reply_source: Source | None = None
    mock_scope: str | None = None
    to_agent: str | None = None
    repeat_rule: str | None = None
    repeat_count: int | None = None
    repeat_level: Level | None = None
    repeat_steps: tuple[int, ...] | None = None
    time: float | None = None
    duration: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    traceback: str | None = None
    state: dict[str, Any] | None = None
    data: dict[str, Any] | None = None


Draft: type[Any] = make_dataclass(
    "Draft", [(f.name, f.type, field(default=f.default)) for f in fields(Event)], slots=True
)
"""An Event still being filled in. Making a frozen dataclass directly takes far longer."""


def freeze(draft: Any) -> Event:
    draft.__class__ = Event
    event: Event = draft
    return event


def starts_turn(event: Event) -> bool:
    return event.kind == "message" and event.agent == USER and event.depth == 0


def origin(output: Event) -> Source | None:
    """Where an output first came from, however often it has been replayed since."""
    return output.recorded_source or output.source
