"""The stretch of the log that a page holds. Each event is looked at once, however long the run."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from agentsim.log.events import SYSTEM, USER, Event, origin
from agentsim.log.values import as_text
from agentsim.notebook.patches import Data
from agentsim.notebook.trees import clip, preview
from agentsim.views.rows import look

Show = Literal["all", "messages", "tools", "mocked", "errors", "repeats"]
Page = Literal["first", "earlier", "later", "latest"]

_SHOWS: dict[Show, Callable[[Event], bool]] = {
    "all": lambda event: True,
    "messages": lambda event: event.kind in ("message", "agent_handoff"),
    "tools": lambda event: event.kind in ("function_call", "function_call_output"),
    "mocked": lambda event: origin(event) in ("mock", "manual"),
    "errors": lambda event: event.is_error,
    "repeats": lambda event: event.kind == "repeat_detected" or origin(event) == "guard",
}


@dataclass(frozen=True)
class Filter:
    show: Show = "all"
    tool: str = ""
    search: str = ""

    def __call__(self, event: Event) -> bool:
        if not _SHOWS[self.show](event):
            return False
        if self.tool and self.tool not in (event.tool, f"{event.agent}.{event.tool}"):
            return False
        if not self.search:
            return True
        wanted = self.search.casefold()
        fields = (event.agent, event.tool, event.text, event.arguments, event.output)
        return any(wanted in as_text(field).casefold() for field in fields if field is not None)


class Window:
    """Up to `size` of the events that `keep` accepts: the latest, unless it was paged back."""

    def __init__(
        self, size: int, keep: Callable[[Event], bool], draw: Callable[[Event], Data]
    ) -> None:
        self._size, self._draw = size, draw
        self._events: list[Event] = []
        self.restrict(keep)

    def restrict(self, keep: Callable[[Event], bool]) -> None:
        self._keep = keep
        self._kept: list[int] = []
        self._scanned = 0
        self._start: int | None = None
        self._drawn: dict[str, Data] = {}

    def turn_page(self, page: Page) -> None:
        start, step = self._first_shown(), self._size * 3 // 4
        targets = {"first": 0, "earlier": start - step, "later": start + step}
        self._move_to(targets.get(page, len(self._kept)))

    def reveal(self, row: int) -> None:
        place, start = bisect_left(self._kept, row), self._first_shown()
        if not start <= place < start + self._size:
            self._move_to(place - self._size // 2)

    def describe(self, events: list[Event]) -> Data:
        if events is not self._events:  # a rewind
            self._events = events
            self.restrict(self._keep)
        end = len(events)
        self._kept += [row for row in range(self._scanned, end) if self._keep(events[row])]
        self._scanned = end
        start, drawn = self._first_shown(), self._drawn
        rows = self._kept[start : start + self._size]
        self._drawn = {str(row): drawn.get(str(row)) or self._draw(events[row]) for row in rows}
        return {"rows": self._drawn, "earlier": start, "later": len(self._kept) - start - len(rows)}

    def _first_shown(self) -> int:
        return max(0, len(self._kept) - self._size) if self._start is None else self._start

    def _move_to(self, start: int) -> None:
        self._start = max(0, start) if max(0, start) + self._size < len(self._kept) else None


def shown_value(event: Event) -> Any:
    if event.kind == "function_call":
        return event.arguments or ""
    if event.kind == "function_call_output":
        return event.output
    return event.text or event.to_agent or ""


def timeline_row(event: Event) -> Data:
    text = preview(shown_value(event), 160)
    row: Data = {"step": event.step, "text": text, **look(event)._asdict()}
    if event.kind in ("function_call", "function_call_output"):
        row["tool"] = clip(event.tool or "", 80)
    if event.depth:
        row |= {"depth": event.depth, "agent": clip(event.agent, 40)}
    if event.mock_scope:
        row["scope"] = clip(event.mock_scope, 40)
    return row


def in_conversation(event: Event) -> bool:
    return not event.depth and event.kind in ("message", "agent_handoff") and bool(event.text)


def bubble(event: Event) -> Data:
    side = event.agent if event.agent in (USER, SYSTEM) else "agent"
    side = "note" if event.kind == "agent_handoff" else side
    text = clip(event.text or "", 200 if side == SYSTEM else 2000)
    return {"side": side, "who": clip(event.agent, 40), "text": text}
