"""The stretch of the log that a page holds. Each event is looked at once, however long the run."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from agentsim.engine.logbook import WrittenLog
from agentsim.log.events import SYSTEM, USER, Event, origin
from agentsim.log.failures import failed
from agentsim.log.names import names_tool
from agentsim.log.values import as_text
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip, preview
from agentsim.notebook.screen.typed_text import as_json
from agentsim.secrets.known import KNOWN
from agentsim.views.rows import EventRow, accepts_answer, row_of

Show = Literal["all", "messages", "tools", "mocked", "errors", "repeats"]
PageTurn = Literal["first", "earlier", "later", "latest"]

_STEP = re.compile(r"(?P<word>step\s*|#)?(?P<step>[0-9]{1,9})")
_SHOWS: dict[Show, Callable[[Event], bool]] = {
    "all": lambda event: True,
    "messages": lambda event: event.kind in ("message", "agent_handoff"),
    "tools": lambda event: event.kind in ("function_call", "function_call_output"),
    "mocked": lambda event: origin(event) in ("mock", "manual"),
    "errors": lambda event: event.kind == "error" or failed(event),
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
        if self.tool and not names_tool(self.tool, event.agent, event.tool):
            return False
        if not self.search:
            return True
        wanted = self.search.casefold()
        if number := _STEP.fullmatch(wanted.strip()):
            if int(number["step"]) in (event.step, event.model_step):
                return True
            if number["word"]:
                return False
        return any(wanted in text.casefold() for text in texts_of(event))


def shows_of(event: Event) -> list[Show]:
    return [show for show, keeps in _SHOWS.items() if keeps(event)]


def texts_of(event: Event) -> Iterator[str]:
    """Yield each text of an event that a search looks in."""
    fields = (event.agent, event.tool, event.text, event.reasoning, event.arguments, event.output)
    return (as_text(field) for field in fields if field is not None)


class Pager:
    """Shows up to `size` of the events that `keep` accepts: the latest, unless paged back."""

    def __init__(
        self, size: int, keep: Callable[[Event], bool], draw: Callable[[WrittenLog, int], Data]
    ) -> None:
        self._size, self._draw = size, draw
        self._events: list[Event] = []
        self._secrets = 0
        self.restrict(keep)

    def restrict(self, keep: Callable[[Event], bool], around: int | None = None) -> None:
        self._keep, self._around = keep, around
        self._kept: list[int] = []
        self._scanned = 0
        self._start: int | None = None
        self._drawn: dict[str, Data] = {}

    @property
    def first_row(self) -> int | None:
        return next(map(int, self._drawn), None)

    def turn_page(self, page: PageTurn) -> None:
        start, step = self._first_shown(), self._size * 3 // 4
        targets = {"first": 0, "earlier": start - step, "later": start + step}
        self._move_to(targets.get(page, len(self._kept)))

    def reveal(self, row: int) -> None:
        place, start = bisect_left(self._kept, row), self._first_shown()
        if not start <= place < start + self._size:
            self._move_to(place - self._size // 2)

    def describe(self, book: WrittenLog) -> Data:
        events = book.events
        if events is not self._events:  # a rewind
            self._events = events
            self.restrict(self._keep)
        end = len(events)
        self._kept += [row for row in range(self._scanned, end) if self._keep(events[row])]
        self._scanned = end
        if self._around is not None:
            self.reveal(self._around)
            self._around = None
        # A row may have been cut in the middle of what has since turned out to be a secret.
        drawn = self._drawn if self._secrets == len(KNOWN) else {}
        start, self._secrets = self._first_shown(), len(KNOWN)
        rows = self._kept[start : start + self._size]
        self._drawn = {str(row): drawn.get(str(row)) or self._draw(book, row) for row in rows}
        return {"rows": self._drawn, "earlier": start, "later": len(self._kept) - start - len(rows)}

    def _first_shown(self) -> int:
        return max(0, len(self._kept) - self._size) if self._start is None else self._start

    def _move_to(self, start: int) -> None:
        self._start = max(0, start) if max(0, start) + self._size < len(self._kept) else None


def timeline_row(shown: EventRow) -> Data:
    event = shown.event
    row: Data = {"step": event.step, "text": preview(shown.value, 160), **shown.look._asdict()}
    if shown.tool is not None:
        row["tool"] = clip(shown.tool, 80)
    if shown.marks:
        row["marks"] = list(shown.marks)
    if event.depth:
        row |= {"depth": event.depth, "agent": clip(event.agent, 40)}
    if event.mock_scope:
        row["scope"] = clip(event.mock_scope, 40)
    return row


def line_at(book: WrittenLog, row: int) -> Data:
    return timeline_row(row_of(book.events[row], book.requests))


def in_conversation(event: Event) -> bool:
    is_said = event.kind in ("message", "agent_handoff") and bool(event.text)
    return not event.depth and (is_said or accepts_answer(event))


def bubble_at(book: WrittenLog, row: int) -> Data:
    event = book.events[row]
    side = event.agent if event.agent in (USER, SYSTEM) else "agent"
    side = "note" if event.kind == "agent_handoff" else side
    who, text = clip(event.agent, 40), event.text or ""
    if accepts_answer(event):
        who, text = f"{who} · answer", as_json(_arguments_of(book.events, row))
    return {"side": side, "who": who, "text": clip(text, 200 if side == SYSTEM else 2000)}


def _arguments_of(events: Sequence[Event], row: int) -> object:
    earlier = (events[index] for index in range(row, -1, -1))
    step = events[row].step
    return next(
        (e.arguments for e in earlier if e.kind == "function_call" and e.step == step), None
    )
