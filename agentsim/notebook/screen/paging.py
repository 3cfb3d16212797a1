"""The stretch of the log that a page holds. Each event is looked at once, however long the run."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from agentsim.engine.logbook import WrittenLog
from agentsim.log.events import SYSTEM, USER, Event, origin
from agentsim.log.failures import failed
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip, preview
from agentsim.notebook.screen.typed_text import as_json
from agentsim.notebook.screen.wording import for_clicks
from agentsim.secrets.known import KNOWN
from agentsim.views.rows import EventRow, accepts_answer

PageTurn = Literal["first", "earlier", "later", "latest"]

LONGEST_LINE = 160


class Pager:
    """Shows up to `size` items: the latest, unless paged back.

    `keys_at` gives the keys of the items that an event's row has. Keys ascend with the rows.
    """

    def __init__(
        self, size: int, keys_at: Callable[[int], Iterable[int]], draw: Callable[[int], Data]
    ) -> None:
        self._size, self._keys_at, self._draw = size, keys_at, draw
        self._events: list[Event] = []
        self._secrets = 0
        self.start_over()

    def start_over(self, around: int | None = None) -> None:
        self._around = around
        self._start: int | None = None
        self.read_again()

    def read_again(self) -> None:
        """Stay on this page, but forget which items there are."""
        self._kept: list[int] = []
        self._scanned = 0
        self.draw_again()

    def draw_again(self) -> None:
        self._drawn: dict[str, Data] = {}

    @property
    def first_key(self) -> int | None:
        return next(map(int, self._drawn), None)

    def turn_page(self, page: PageTurn) -> None:
        start, step = self._first_shown(), self._size * 3 // 4
        targets = {"first": 0, "earlier": start - step, "later": start + step}
        self._move_to(targets.get(page, len(self._kept)))

    def reveal(self, key: int) -> None:
        place, start = bisect_left(self._kept, key), self._first_shown()
        if not start <= place < start + self._size:
            self._move_to(place - self._size // 2)

    def describe(self, events: list[Event]) -> Data:
        if events is not self._events:  # a rewind
            self._events = events
            self.start_over()
        end = len(events)
        self._kept += [key for row in range(self._scanned, end) for key in self._keys_at(row)]
        self._scanned = end
        if self._around is not None:
            self.reveal(self._around)
            self._around = None
        # A row may have been cut in the middle of what has since turned out to be a secret.
        drawn = self._drawn if self._secrets == len(KNOWN) else {}
        start, self._secrets = self._first_shown(), len(KNOWN)
        keys = self._kept[start : start + self._size]
        self._drawn = {str(key): drawn.get(str(key)) or self._draw(key) for key in keys}
        return {"rows": self._drawn, "earlier": start, "later": len(self._kept) - start - len(keys)}

    def _first_shown(self) -> int:
        return max(0, len(self._kept) - self._size) if self._start is None else self._start

    def _move_to(self, start: int) -> None:
        self._start = max(0, start) if max(0, start) + self._size < len(self._kept) else None


def timeline_row(shown: EventRow, is_replay: bool = False) -> Data:
    event = shown.event
    text = preview(for_clicks(shown.value) if event.kind == "error" else shown.value, LONGEST_LINE)
    row: Data = {"step": event.step, "text": text, **shown.look._asdict()}
    if shown.tool is not None:
        row["tool"] = clip(shown.tool, 80)
    if shown.marks:
        row["marks"] = list(shown.marks)
    if event.depth:
        row |= {"depth": event.depth, "agent": clip(event.agent, 40)}
    if event.kind == "function_call_output" and not accepts_answer(event):
        row |= _who_answered(event, is_replay)
    return row


def _who_answered(output: Event, is_replay: bool) -> Data:
    """The label says who. If it is needed for "error", a tag does. A mock's name is a tag too."""
    source, name = origin(output), clip(output.mock_name or "", 40)
    if source is None or source == "guard":
        return {}
    if source == "replay" or (is_replay and (source, output.source) == ("real", "replay")):
        by, who = "replay", "recorded"
    else:
        by, who = {
            "real": ("real", "real tool"),
            "mock": ("mock", "mocked"),
            "manual": ("hand", "by hand"),
        }[source]
    if failed(output):
        return {"sign": "✖", "label": "error", "by": by, "who": f"◆ {name}" if name else who}
    return {"label": who} | ({"by": by, "who": name} if name else {})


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
