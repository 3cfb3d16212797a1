"""Assertions on a log. An index is a row of the timeline."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self, overload

from agentsim.errors import ExpectationError, UsageError
from agentsim.log.edited_requests import Ignored, Patterns, first_edited_request
from agentsim.log.events import Event, Kind
from agentsim.log.likeness import as_diff
from agentsim.log.names import name_of
from agentsim.views.judge import verdict
from agentsim.views.patterns import ANY, Pattern, text_of
from agentsim.views.rows import as_lines

__tracebackhide__ = True  # pytest then ends a failure's traceback in the user's test


def _fail(events: Sequence[Event], message: str, marked: Iterable[int] = ()) -> NoReturn:
    raise ExpectationError(f"{message}\n\n{as_lines(events, set(marked), most=60)}")


class EventAssertions:
    """Assertions on one event. Each returns this object, so they chain."""

    def __init__(self, events: Sequence[Event], row: int) -> None:
        self._events, self._row = events, row

    @property
    def event(self) -> Event:
        return self._events[self._row]

    def is_message(
        self, contains: str | None = None, *, role: str | None = None, agent: object = None
    ) -> Self:
        return self._is(Pattern("message", contains=contains, role=role, agent=agent))

    def is_function_call(
        self, name: object = None, arguments: Mapping[str, Any] | None = None, **filters: Any
    ) -> Self:
        return self._is(Pattern("function_call", name=name, arguments=arguments, **filters))

    def is_function_call_output(
        self, name: object = None, output: Any = ANY, **filters: Any
    ) -> Self:
        return self._is(Pattern("function_call_output", name=name, output=output, **filters))

    def is_agent_handoff(self, to: object = None, *, agent: object = None) -> Self:
        return self._is(Pattern("agent_handoff", to=to, agent=agent))

    def judge(self, judge: Callable[..., Any], *, intent: str | None = None) -> Self:
        """Ask `judge(text)`, `judge(text, intent)` or a model whether the event's text will do."""
        passed, why = verdict(judge, text_of(self.event), intent)
        if not passed:
            wanted = f" for the intent {intent!r}" if intent else ""
            _fail(self._events, f"The judge rejected row {self._row}{wanted}. {why}", [self._row])
        return self

    def _is(self, pattern: Pattern) -> Self:
        if not pattern.matches(self.event):
            _fail(self._events, f"Expected row {self._row} to be {pattern}.", [self._row])
        return self


class RangeAssertions:
    """Assertions on some rows. `contains_*` returns the first match; the others chain."""

    def __init__(self, events: Sequence[Event], rows: range) -> None:
        self._events, self._rows = events, rows

    @overload
    def __getitem__(self, index: int) -> EventAssertions: ...
    @overload
    def __getitem__(self, index: slice) -> "RangeAssertions": ...
    def __getitem__(self, index: int | slice) -> "EventAssertions | RangeAssertions":
        if isinstance(index, slice):
            return RangeAssertions(self._events, self._rows[index])
        if not -len(self._rows) <= index < len(self._rows):
            _fail(self._events, f"Expected an event at {index}, but there are {len(self._rows)}.")
        return EventAssertions(self._events, self._rows[index])

    def contains_message(
        self, contains: str | None = None, *, role: str | None = None, agent: object = None
    ) -> EventAssertions:
        return self._first(Pattern("message", contains=contains, role=role, agent=agent))

    def contains_function_call(
        self, name: object = None, arguments: Mapping[str, Any] | None = None, **filters: Any
    ) -> EventAssertions:
        return self._first(Pattern("function_call", name=name, arguments=arguments, **filters))

    def contains_function_call_output(
        self, name: object = None, output: Any = ANY, **filters: Any
    ) -> EventAssertions:
        return self._first(Pattern("function_call_output", name=name, output=output, **filters))

    def contains_agent_handoff(self, to: object = None, *, agent: object = None) -> EventAssertions:
        return self._first(Pattern("agent_handoff", to=to, agent=agent))

    def called(
        self,
        name: object,
        arguments: Mapping[str, Any] | None = None,
        *,
        times: int | None = None,
        agent: object = None,
    ) -> Self:
        """The model asked for this tool `times` times; at least once, if that is not given."""
        pattern = Pattern("function_call", name=name, arguments=arguments, agent=agent)
        if times is None:
            self._first(pattern)
        elif len(rows := self._matching(pattern.matches)) != times:
            _fail(self._events, f"Expected {times} of {pattern}, but found {len(rows)}.", rows)
        return self

    def never_called(
        self, name: object, arguments: Mapping[str, Any] | None = None, *, agent: object = None
    ) -> Self:
        return self.called(name, arguments, times=0, agent=agent)

    def called_in_order(self, *names: object) -> Self:
        """These tools were called in this order, whatever came between."""
        calls = iter(self._matching(Pattern("function_call").matches))
        found: list[int] = []
        for name in map(name_of, names):
            wanted = Pattern("function_call", name=name)
            row = next((row for row in calls if wanted.matches(self._events[row])), None)
            if row is None:
                order = ", ".join(map(name_of, names))
                after = f" after row {found[-1]}" if found else ""
                _fail(
                    self._events, f"Expected the order {order}, but found no {name}{after}.", found
                )
            found.append(row)
        return self

    def no_repeats(self, *, notices: bool = True) -> Self:
        """Nothing was detected. With `notices=False`, only warnings and aborts count."""
        rows = self._matching(
            lambda e: e.kind == "repeat_detected" and (notices or e.repeat_level != "notice")
        )
        if rows:
            _fail(self._events, f"Expected no repeats, but found {len(rows)}.", rows)
        return self

    def same_requests(self, ignore: Patterns = ()) -> Self:
        """No reply of a replay was recorded for another request, unless only a result has changed.

        `ignore` has regular expressions for text that may differ, such as the time in a prompt.
        """
        if (found := first_edited_request(self._events, Ignored(ignore))) is not None:
            lines = [
                f"The request at step {found[0]} is not the one that its reply was recorded for:",
                *as_diff(found[1]),
                "If that is meant, run the agent live and record it again: "
                "export_test(sim, path, overwrite=True). To pass over text that varies, such as "
                "the time, give ignore=.",
            ]
            raise ExpectationError("\n".join(lines))
        return self

    def _matching(self, matches: Callable[[Event], bool]) -> list[int]:
        return [row for row in self._rows if matches(self._events[row])]

    def _first(self, pattern: Pattern) -> EventAssertions:
        if rows := self._matching(pattern.matches):
            return EventAssertions(self._events, rows[0])
        _fail(self._events, f"Expected {pattern}, but found none.", self._matching(pattern.is_near))


@dataclass
class ExpectCursor:
    row: int = 0


class Expect(RangeAssertions):
    """Assertions on a whole run, and a cursor that walks through it and is kept by the run.

    Every kind of event can be filtered by `agent`, and by these:

    - `message`: `contains`; `role`, which is `user`, `assistant` or `system`
    - `function_call`: `name`; `arguments`, of which only those given are checked
    - `function_call_output`: `name`, `output`, `contains`, `is_error`, `source`
    - `agent_handoff`: `to`
    - `repeat_detected`: `name`, `level`
    - `error`: `contains`

    An argument or an output may be given as a predicate. `called` counts what the model asked for,
    whether or not the tool ran.

    A judge is `f(text)`, or with `intent=`, either `f(text, intent)` or a model. A function
    returns a bool or `(bool, reason)`; a model is asked to answer PASS or FAIL, and anything else
    fails.
    """

    def __init__(self, events: Sequence[Event], cursor: ExpectCursor) -> None:
        super().__init__(events, range(len(events)))
        self._cursor = cursor

    def next_event(self, kind: Kind | None = None) -> EventAssertions:
        """Move past the next event, or the next one of `kind`, and return it."""
        rows = self._rows[self._cursor.row :]
        pattern = Pattern(kind) if kind else None
        for row in rows:
            if pattern is None or pattern.matches(self._events[row]):
                self._cursor.row = row + 1
                return EventAssertions(self._events, row)
        _fail(self._events, f"Expected another {kind or 'event'}, but there is none.", rows[:1])

    def skip_next(self, count: int = 1) -> Self:
        if count < 0:
            raise UsageError(f"Cannot skip {count} events.")
        for _ in range(count):
            self.next_event()
        return self

    def skip_next_event_if(self, kind: Kind, **filters: Any) -> EventAssertions | None:
        """Move past the next event and return it, if it matches."""
        pattern, row = Pattern(kind, **filters), self._cursor.row
        matches = row < len(self._events) and pattern.matches(self._events[row])
        return self.next_event() if matches else None

    def no_more_events(self) -> None:
        if left := self._rows[self._cursor.row :]:
            _fail(self._events, f"Expected no more events, but found {len(left)}.", left[:1])

    def from_start(self) -> Self:
        """Move the cursor back to the first event."""
        self._cursor.row = 0
        return self
