"""The timeline's lines: one for each event, and one for each model call that only asks for tools.

A line's key is twice its event's row, plus one. The even key before it is for the model's line.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from agentsim.engine.logbook import WrittenLog
from agentsim.log.events import Event, origin, unedited_origin
from agentsim.log.failures import failed
from agentsim.log.names import names_tool
from agentsim.notebook.screen.outside import Outside, Place
from agentsim.notebook.screen.paging import LONGEST_LINE, timeline_row
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.search import Search
from agentsim.views.rows import EventRow, Look, reply_marks, row_of

Show = Literal["all", "messages", "model", "tools", "mocked", "errors", "repeats"]

_MODEL = Look("model", "◇", "model")
_SHOWS: dict[Show, Callable[[Event], bool]] = {
    "all": lambda event: True,
    "messages": lambda event: event.kind in ("message", "agent_handoff"),
    "model": lambda event: event.kind != "function_call" and model_step_of(event) is not None,
    "tools": lambda event: event.kind in ("function_call", "function_call_output"),
    "mocked": lambda event: origin(event) in ("mock", "manual"),
    "errors": lambda event: event.kind == "error" or failed(event),
    "repeats": lambda event: event.kind == "repeat_detected" or origin(event) == "guard",
}
_MODEL_SHOWS: tuple[Show, ...] = ("all", "model")


@dataclass(frozen=True)
class Filter:
    show: Show = "all"
    tool: str = ""
    search: str = ""

    @cached_property
    def wanted(self) -> Search | None:
        return Search(self.search) if self.search.strip() else None

    @cached_property
    def keeps_all(self) -> bool:
        return self.show == "all" and not self.tool and self.wanted is None


def event_key(row: int) -> int:
    return 2 * row + 1


def row_at(key: int) -> int:
    return key // 2


def is_model_line(key: int) -> bool:
    return key % 2 == 0


def model_step_of(event: Event) -> int | None:
    """Return the model call that an event came of, or that it is the failure of."""
    return event.step if event.kind == "error" and not event.tool else event.model_step


def keys_at(events: Sequence[Event], row: int) -> tuple[int, ...]:
    event, key = events[row], event_key(row)
    if event.kind != "function_call" or event.model_step is None:
        return (key,)
    before = row - 1
    while before >= 0 and events[before].kind == "repeat_detected":
        before -= 1
    opens_reply = before < 0 or events[before].model_step != event.model_step
    return (key - 1, key) if opens_reply else (key,)


def reply_from(events: Sequence[Event], row: int) -> Iterator[Event]:
    """Yield the events of the model's reply that starts at `row`."""
    for event in (events[later] for later in range(row, len(events))):
        if event.kind == "repeat_detected":
            continue
        if event.model_step != events[row].model_step:
            return
        yield event


class Lines:
    """Reads the lines of one log.

    Only in the replay of a recording do lines say "recorded". Going back replays a run too, but
    that must not change who answered.
    """

    def __init__(self, book: WrittenLog, outside: Outside, is_replay: bool = False) -> None:
        self.book, self.outside, self.is_replay = book, outside, is_replay

    def step_of(self, key: int) -> int | None:
        """Return the step that a line shows. What is no call, as a user's message, has none."""
        event = self.book.events[row_at(key)]
        if is_model_line(key) or event.kind in ("message", "agent_handoff"):
            return event.model_step
        return event.step

    def find(self, step: int) -> int | None:
        """Return the key of a step's first line."""
        events = self.book.events
        rows = (row for row, event in enumerate(events) if step in (event.step, event.model_step))
        keys = (key for row in rows for key in keys_at(events, row))
        return next((key for key in keys if self.step_of(key) == step), None)

    def kept(self, row: int, by: Filter) -> Sequence[int]:
        keys = keys_at(self.book.events, row)
        return keys if by.keeps_all else [key for key in keys if self._passes(key, by)]

    def shows_of(self, key: int) -> Sequence[Show]:
        event = self.book.events[row_at(key)]
        return _MODEL_SHOWS if is_model_line(key) else [s for s in _SHOWS if _SHOWS[s](event)]

    def tool_of(self, key: int) -> str | None:
        return None if is_model_line(key) else self.book.events[row_at(key)].tool

    def contents_of(self, key: int) -> list[Any]:
        """Return the values of which a line may show a matching stretch."""
        event = self.book.events[row_at(key)]
        if is_model_line(key):
            values = [self._asked(key), event.reasoning]
        elif event.kind == "function_call":
            values = [event.arguments]
        else:
            values = [event.output, event.text, event.reasoning]
        return [value for value in values if value is not None]

    def names_of(self, key: int) -> list[str]:
        """Return what else a search looks in."""
        event = self.book.events[row_at(key)]
        names = filter(None, (event.agent, self.tool_of(key), event.mock_name))
        return [*names, *self.outside.targets(self.places_of(key))]

    def places_of(self, key: int) -> Sequence[Place]:
        """Return the places whose effects go with a line. Only a step's first line has any."""
        event = self.book.events[row_at(key)]
        if not is_model_line(key) and event.kind == "function_call":
            return (event.step, False), (event.step, True)
        is_a_reply = is_model_line(key) or event.kind == "message"
        return ((event.model_step, False),) if is_a_reply and event.model_step else ()

    def draw(self, key: int, wanted: Search | None = None) -> Data:
        line = timeline_row(self._shown(key), self.is_replay) | {"step": self.step_of(key)}
        if effects := self.outside.describe(self.places_of(key)):
            line["outside"] = effects
        if wanted is not None:
            stretches = (wanted.stretch_of(v, LONGEST_LINE) for v in self.contents_of(key))
            line["text"] = next(filter(None, stretches), line["text"])
        return line

    def _passes(self, key: int, by: Filter) -> bool:
        event = self.book.events[row_at(key)]
        if not (by.show in _MODEL_SHOWS if is_model_line(key) else _SHOWS[by.show](event)):
            return False
        if by.tool and not names_tool(by.tool, event.agent, self.tool_of(key)):
            return False
        if (wanted := by.wanted) is None:
            return True
        if wanted.step is not None and wanted.step == self.step_of(key):
            return True
        return any(map(wanted.finds, (*self.names_of(key), *self.contents_of(key))))

    def _shown(self, key: int) -> EventRow:
        event, requests = self.book.events[row_at(key)], self.book.requests
        if is_model_line(key):
            typed = ["by hand"] if unedited_origin(event) == "manual" else []
            marks = (*typed, *reply_marks(event, requests))
            shown = EventRow(event, _MODEL, None, self._asked(key), marks)
        else:
            shown = row_of(event, requests)
            if event.kind == "function_call" and event.model_step is not None:
                theirs = reply_marks(event, requests)  # The model's own line has these.
                return shown._replace(marks=tuple(m for m in shown.marks if m not in theirs))
        is_recorded = self.is_replay and event.reply_source == "replay"
        return shown._replace(marks=(*shown.marks, "recorded")) if is_recorded else shown

    def _asked(self, key: int) -> str:
        calls = reply_from(self.book.events, row_at(key))
        return f"asks for {', '.join(call.tool or '' for call in calls)}"
