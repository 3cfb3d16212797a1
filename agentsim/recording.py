"""A run that can be read: what a simulator and a loaded file have in common."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from agentsim.errors import UsageError
from agentsim.formats import native
from agentsim.log.events import Event
from agentsim.log.values import capture
from agentsim.views.diff import diff, side_by_side
from agentsim.views.expect import Cursor, Expect
from agentsim.views.styled import styled
from agentsim.views.timeline import timeline

if TYPE_CHECKING:
    import pandas as pd
    from pandas.io.formats.style import Styler


class Readable:
    """Everything that is a function of `events`."""

    @property
    def events(self) -> Sequence[Event]:
        """The log."""
        raise NotImplementedError

    @property
    def metadata(self) -> dict[str, Any]:
        """JSON data about the run as a whole, which is saved with it."""
        raise NotImplementedError

    @property
    def timeline(self) -> "pd.DataFrame":
        """The log as a DataFrame, one row per event."""
        return timeline(self.events)

    @property
    def styled(self) -> "Styler":
        """The timeline to read at a glance."""
        return styled(self.events)

    @property
    def expect(self) -> Expect:
        """Assertions on the log as it is now."""
        return Expect(self.events, self._cursor)

    @cached_property
    def _cursor(self) -> Cursor:
        return Cursor()

    def diff(self, other: "Readable") -> "pd.DataFrame":
        """The differences from `other`, call by call; empty when there are none."""
        return diff(self.events, events_of(other))

    def side_by_side(self, other: "Readable") -> "Styler":
        """This run beside `other`, with the first difference marked."""
        return side_by_side(self.events, events_of(other))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run as JSON Lines, atomically."""
        native.save(path, self.events, self.metadata)


def events_of(run: object) -> Sequence[Event]:
    if not isinstance(run, Readable):
        raise UsageError(
            f"Expected a Simulator or a Recording, not {type(run).__name__}. "
            "Open a file with load()."
        )
    return run.events


class Recording(Readable):
    """A run that is over: from a file, or a branch that a simulator has left."""

    def __init__(
        self, events: Iterable[Event], metadata: Mapping[str, Any] | None = None, *, name: str = ""
    ) -> None:
        self.name = name
        """Where it was loaded from."""
        self._events = tuple(events)
        self._metadata: dict[str, Any] = capture(metadata or {})

    @property
    def events(self) -> Sequence[Event]:
        return self._events

    @property
    def metadata(self) -> dict[str, Any]:
        return self._metadata

    def __repr__(self) -> str:
        calls = sum(event.kind == "function_call" for event in self._events)
        return f"<Recording: {len(self._events)} events, {calls} tool calls>"

    def _repr_html_(self) -> str:
        return self.styled.to_html()


class Recordings(list[Readable]):
    """Many runs."""
