"""A run as it was at any step, read from its log alone: what a drag of the scrubber shows.

The log is read once, when the drag begins, so a move costs little however long the run is.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

from agentsim.engine.logbook import WrittenLog
from agentsim.log.events import USER, Event
from agentsim.log.requests import asides_of, requests_of
from agentsim.notebook.screen.cards import card
from agentsim.notebook.screen.lines import Filter, Lines, row_at
from agentsim.notebook.screen.outside import Outside
from agentsim.notebook.screen.paging import bubble_at, in_conversation
from agentsim.notebook.screen.patches import Data
from agentsim.simulator.view import OpenCall

_ROWS, _BUBBLES = 30, 15  # What a pane has room for: nobody scrolls during a drag.


def shown_from(events: Sequence[Event]) -> list[int]:
    """Return, for each event, the first position of the scrubber at which it has happened."""
    inside: dict[int | None, int] = {}
    places: list[int] = []
    for event in events:
        if event.kind == "repeat_detected" and places:
            place = places[-1]
        elif event.kind == "function_call_output":
            place = max(event.step + 1, inside.get(event.step, 0))
        elif event.model_step is not None:
            place = event.model_step + 1
        elif event.kind in ("approval", "error") and event.agent != USER:
            place = event.step + 1
        else:
            place = event.step
        inside[event.parent] = max(place, inside.get(event.parent, 0))
        places.append(place)
    return places


class Glimpse:
    def __init__(self, events: Sequence[Event], by: Filter, is_replay: bool) -> None:
        book = WrittenLog()
        book.events, book.requests = list(events), dict(requests_of(events))
        lines, since = Lines(book, Outside(asides_of(events)), is_replay), shown_from(events)
        keys = (key for row in range(len(events)) for key in lines.kept(row, by))
        self._lines = [(since[row_at(key)], key) for key in keys]
        self._bubbles = [(since[row], row) for row, e in enumerate(events) if in_conversation(e)]
        self._draw_line = cache(partial(lines.draw, wanted=by.wanted))
        self._draw_bubble = cache(partial(bubble_at, book))
        self._calls = {event.step: event for event in events if event.kind == "function_call"}
        self._requests = book.requests

    def describe(self, at: int) -> Data:
        """Return the parts of the screen that follow the scrubber."""
        return {
            "timeline": _page(self._lines, at, _ROWS, self._draw_line),
            "conversation": _page(self._bubbles, at, _BUBBLES, self._draw_bubble),
            "cards": {str(at): card(call)} if (call := self._call_at(at)) else {},
            "more_cards": 0,
            "repeat": None,
            "outside": None,
        }

    def _call_at(self, step: int) -> OpenCall | None:
        if (call := self._calls.get(step)) is not None:
            return OpenCall(step, "pending", call.agent, call.depth, call.tool, call.arguments)
        request = self._requests.get(step)
        return request and OpenCall(step, "pending", request.agent)


def _page(
    items: Sequence[tuple[int, int]], at: int, size: int, draw: Callable[[int], Data]
) -> Data:
    keys = [key for since, key in items if since <= at]
    rows = {str(key): draw(key) for key in keys[-size:]}
    return {"rows": rows, "earlier": len(keys) - len(rows), "later": 0}
