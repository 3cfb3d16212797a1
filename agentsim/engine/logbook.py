"""One run's log as it is being written."""

from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

from agentsim.log.asides import SHOWN_KINDS, Aside, Mark
from agentsim.log.events import Event
from agentsim.log.requests import Entry, Log, Request
from agentsim.log.results import KeptResult
from agentsim.mocks.state import apply_changes

_LONGEST_PRINT = 10_000


@dataclass
class Objects:
    """Python objects that stand behind the log, by step. No file can hold them.

    A fork uses them where it has them, and otherwise rebuilds what it can from the log.
    """

    results: dict[int, KeptResult] = field(default_factory=dict)
    """Copies of the results that were more than JSON data."""
    errors: dict[int, BaseException] = field(default_factory=dict)
    mocks: dict[int, tuple[object, ...]] = field(default_factory=dict)
    """The ready-made mocks that answered, whose uses are counted."""

    def copy(self, steps: set[int] | None = None) -> "Objects":
        def chosen(table: dict[int, Any]) -> dict[int, Any]:
            return {step: item for step, item in table.items() if steps is None or step in steps}

        return Objects(chosen(self.results), chosen(self.errors), chosen(self.mocks))


class WrittenLog:
    """A log that may still grow, for readers that look at each entry once."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.requests: dict[int, Request] = {}
        self.asides: list[Aside] = []
        self.asides_written = 0

    def log(self) -> Log:
        """Return a copy, from any thread. A request precedes its events, so it is copied after."""
        return Log(self.events[:], self.requests.copy(), self.asides[:])


class Logbook(WrittenLog):
    """The log only ever grows.

    An entry that comes from a playback is written with the row that it had. While the book holds
    entries back, it sorts them by that row, so they come out the same whichever call is first.
    """

    def __init__(self) -> None:
        super().__init__()
        self.objects = Objects()
        self.state: dict[str, Any] = {}
        self.turn = 0
        self.steps: list[int] = []
        """The steps given out, in order. A playback leaves gaps for calls that have not come up."""
        self.last_step = 0
        self.on_write: Callable[[], None] | None = None
        self.holds_back = False
        self._held: list[tuple[tuple[int, bool], Sequence[Entry]]] = []
        self._last_key = (0, False)
        self._marks: set[tuple[int, Mark]] = set()

    def give_out(self, step: int) -> None:
        insort(self.steps, step)
        self.last_step = self.steps[-1]

    def take_back(self, steps: set[int]) -> None:
        """Forget model calls that have only been asked for, while entries are held back."""
        self.revise_held(lambda e: None if isinstance(e, Request) and e.step in steps else e)
        self.steps = [step for step in self.steps if step not in steps]
        self.last_step = max(self.steps, default=0)

    def write(self, entries: Sequence[Entry], row: int | None = None) -> None:
        for entry in entries:
            if isinstance(entry, Event) and entry.state:
                apply_changes(self.state, entry.state)
        if not self.holds_back:
            self._add(entries)
            return
        # A request's row is that of the event which follows it, so it sorts before that event.
        key = self._last_key if row is None else (row, isinstance(entries[0], Event))
        self._last_key = max(self._last_key, key)
        self._held.append((key, entries))

    def mark(self, step: int, mark: Mark) -> None:
        if (step, mark) not in self._marks:
            self._marks.add((step, mark))
            self.write([Aside("mark", mark, "", step)])

    def held(self) -> Iterable[Entry]:
        return (entry for _, entries in self._held for entry in entries)

    def revise_held(self, change: Callable[[Entry], Entry | None]) -> None:
        self._held = [
            (key, [new for entry in entries if (new := change(entry)) is not None])
            for key, entries in self._held
        ]

    def flush(self) -> None:
        if self._held:
            self._held.sort(key=itemgetter(0))
            entries, self._held = list(self.held()), []
            self._add(entries)

    def _add(self, entries: Sequence[Entry]) -> None:
        before, is_for_forks = len(self.events), False
        for entry in entries:
            if isinstance(entry, Event):
                self.events.append(entry)
            elif isinstance(entry, Aside):
                self._add_aside(entry)
                is_for_forks |= entry.kind not in SHOWN_KINDS
            else:
                entry.row = len(self.events)
                self.requests[entry.step] = entry
        if self.on_write is not None and (is_for_forks or len(self.events) > before):
            self.on_write()

    def _add_aside(self, aside: Aside) -> None:
        aside.row = len(self.events)
        self.asides_written += 1
        last = self.asides[-1] if self.asides else None
        # `print` writes its line in pieces. The last is replaced, as a snapshot may have it.
        is_short = last and last.kind == "print" and len(last.value) < _LONGEST_PRINT
        if aside.kind == "effect" and aside.value["kind"] == "file" and aside == last:
            return  # One statement, or one loop, may write very often.
        if last and is_short and replace(last, value=aside.value) == aside:
            self.asides[-1] = replace(last, value=last.value + aside.value)
        else:
            self.asides.append(aside)
