"""A run as it was at any step, read from its log alone: what a drag of the scrubber shows.

The page gets a stretch of the run when the drag begins, so that no move waits for the kernel.
"""

from collections.abc import Callable, Sequence
from functools import partial

from agentsim.engine.logbook import WrittenLog
from agentsim.log.events import USER, Event
from agentsim.log.requests import asides_of, requests_of
from agentsim.notebook.screen.cards import card
from agentsim.notebook.screen.lines import Filter, Lines, row_at
from agentsim.notebook.screen.outside import Outside
from agentsim.notebook.screen.paging import bubble_at, in_conversation
from agentsim.notebook.screen.patches import Data
from agentsim.simulator.view import OpenCall

_REACH = 2500  # steps to each side of the hand
_ROWS = 30  # What a pane has room for: nobody scrolls during a drag.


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


def glimpse(events: Sequence[Event], by: Filter, is_replay: bool, around: int) -> Data:
    """Return what the panes and the cards show at each position from `first` to `last`."""
    book, span = WrittenLog(), range(max(1, around - _REACH), around + _REACH + 1)
    book.events, book.requests = list(events), dict(requests_of(events))
    lines, since = Lines(book, Outside(asides_of(events)), is_replay), shown_from(events)
    keys = (key for row in range(len(events)) for key in lines.kept(row, by))
    rows = [(since[row_at(key)], key) for key in keys]
    bubbles = [(since[row], row) for row, event in enumerate(events) if in_conversation(event)]
    calls = [
        OpenCall(step, "pending", r.agent) for step, r in book.requests.items() if step in span
    ]
    calls += [
        OpenCall(event.step, "pending", event.agent, event.depth, event.tool, event.arguments)
        for event in events
        if event.kind == "function_call" and event.step in span
    ]
    return {
        "first": span[0],
        "last": span[-1],
        "timeline": _pane(rows, span, partial(lines.draw, wanted=by.wanted)),
        "conversation": _pane(bubbles, span, partial(bubble_at, book)),
        "cards": {str(call.step): card(call) for call in calls},
    }


def _pane(items: Sequence[tuple[int, int]], span: range, draw: Callable[[int], Data]) -> Data:
    """Each item is the position from which it shows, and its key."""
    before = [item for item in items if item[0] < span[0]]
    kept = [*before[-_ROWS:], *(item for item in items if item[0] in span)]
    return {
        "items": [[since, key, draw(key)] for since, key in kept],
        "earlier": max(0, len(before) - _ROWS),
        "room": _ROWS,
    }
