"""One run's log as it is being written."""

from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

from agentsim.engine.past import Unlogged
from agentsim.log.asides import Aside
from agentsim.log.events import Event
from agentsim.log.requests import Log, Request
from agentsim.mocks.state import apply_changes

Entry = Event | Request | Aside
_LONGEST_PRINT = 10_000


class Logbook:
    """Only ever added to.

    What a playback brings back is given with the row that it had. While the book holds entries
    back, it sorts them by that, so the rows come out the same whichever branch gets there first.
    """

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.requests: dict[int, Request] = {}
        self.all_requests: dict[int, Request] = {}
        """Those that are still held back, too."""
        self.asides: list[Aside] = []
        self.asides_written = 0
        self.unlogged = Unlogged()
        self.state: dict[str, Any] = {}
        self.turn = 0
        self.last_step = 0
        """The last of `steps`, kept apart as every round reads it."""
        self.steps: list[int] = []
        """Those given out, in order. A playback leaves gaps for calls that have not come up."""
        self.on_write: Callable[[], None] | None = None
        self.holds_back = False
        self._held: list[tuple[float, Sequence[Entry]]] = []
        self._last_row = 0.0

    def log(self) -> Log:
        """Safe to call from any thread. A request precedes its events, so it is copied after."""
        return Log(self.events[:], self.requests.copy(), self.asides[:])

    def give_out(self, step: int) -> None:
        if step > self.last_step:
            self.last_step = step
            self.steps.append(step)
        else:
            insort(self.steps, step)

    def take_back_after(self, step: int) -> None:
        self.last_step, self.steps = step, [given for given in self.steps if given <= step]

    def write(self, events: Sequence[Event], row: float | None = None) -> None:
        for event in events:
            if event.state:
                apply_changes(self.state, event.state)
        if self.holds_back:
            self._hold(events, row)
        else:
            self.events += events
            if self.on_write is not None:
                self.on_write()

    def write_request(self, request: Request, row: float | None = None) -> None:
        self.all_requests[request.step] = request
        if self.holds_back:
            self._hold((request,), row)
        else:
            request.row = len(self.events)
            self.requests[request.step] = request

    def write_aside(self, aside: Aside) -> None:
        if self.holds_back:
            self._hold((aside,), None)
        else:
            self._add_aside(aside)

    def _add_aside(self, aside: Aside) -> None:
        aside.row = len(self.events)
        self.asides_written += 1
        last = self.asides[-1] if self.asides else None
        # `print` writes its line in pieces. The last is replaced, as a snapshot may have it.
        is_short = last and last.kind == "print" and len(last.value) < _LONGEST_PRINT
        if last and is_short and replace(last, value=aside.value) == aside:
            self.asides[-1] = replace(last, value=last.value + aside.value)
        else:
            self.asides.append(aside)

    def _hold(self, entries: Sequence[Entry], row: float | None) -> None:
        if row is None:
            row = self._last_row
        elif row > self._last_row:
            self._last_row = row
        self._held.append((row, entries))

    def held(self) -> Iterable[Entry]:
        return (entry for _, entries in self._held for entry in entries)

    def revise_held(self, change: Callable[[Entry], Entry | None]) -> None:
        self._held = [
            (row, [new for entry in entries if (new := change(entry)) is not None])
            for row, entries in self._held
        ]

    def flush(self) -> None:
        if not self._held:
            return
        self._held.sort(key=itemgetter(0))
        for entry in self.held():
            if isinstance(entry, Event):
                self.events.append(entry)
            elif isinstance(entry, Aside):
                self._add_aside(entry)
            else:
                entry.row = len(self.events)
                self.requests[entry.step] = entry
        self._held = []
        if self.on_write is not None:
            self.on_write()
