"""A run that can be read: what a simulator and a loaded file have in common."""

import html
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

from agentsim.errors import UsageError
from agentsim.formats import native
from agentsim.log.events import Event
from agentsim.log.values import capture, shorten
from agentsim.repeats.findings import findings
from agentsim.repeats.rules import Finding
from agentsim.views import summary
from agentsim.views.diff import diff, side_by_side
from agentsim.views.expect import Cursor, Expect
from agentsim.views.progress import with_progress
from agentsim.views.styled import NO_MATHS, styled, table
from agentsim.views.timeline import column, timeline

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from pandas.io.formats.style import Styler

_RUNS_SHOWN = 30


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
    def findings(self) -> list[Finding]:
        """The loops in the run, one finding each."""
        return findings(self.events)

    def summary(self) -> "pd.DataFrame":
        """Calls, errors, repeats and waste, one row per tool."""
        return summary.by_tool([self.events])

    def plot(self, by: Literal["order", "time"] = "order") -> "Figure":
        """A picture of the run, with a lane per agent and tool."""
        from agentsim.views.picture import picture

        return picture(self.events, by)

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
        return f"<Recording: {summary.in_a_line(self._events, self._metadata)}>"

    def _repr_html_(self) -> str:
        line = html.escape(summary.in_a_line(self._events, self._metadata))
        return f'<p class="{NO_MATHS}">{line}</p>{self.styled.to_html()}'


class Recordings(list[Readable]):
    """A list of recordings or simulators, read together. A run is known by its position."""

    def __init__(self, runs: Iterable[Readable] = ()) -> None:
        if not isinstance(runs, Iterable):
            raise UsageError(f"Expected a list of runs, not {type(runs).__name__}.")
        super().__init__(runs)
        self._logs()

    @property
    def timeline(self) -> "pd.DataFrame":
        """Every run's timeline in one DataFrame, with a `run` column first."""
        logs = self._logs()
        frame = timeline([event for events in logs for event in events])
        positions = [position for position, events in enumerate(logs) for _ in events]
        frame.insert(0, "run", column(positions, "int64"))
        return frame

    def summary(
        self, by: Literal["run", "tool"] = "run", *, progress: bool = True
    ) -> "pd.DataFrame":
        """Calls, errors, repeats and waste, one row per run or per tool."""
        if by not in ("run", "tool"):
            raise UsageError(f'by must be "run" or "tool", not {by!r}.')
        logs = with_progress(self._logs(), "run", progress)
        if by == "tool":
            return summary.by_tool(logs)
        return summary.by_run(logs, list(map(name_of_run, self)), [run.metadata for run in self])

    def _logs(self) -> list[Sequence[Event]]:
        return list(map(events_of, self))

    @overload
    def __getitem__(self, index: SupportsIndex) -> Readable: ...
    @overload
    def __getitem__(self, index: slice) -> "Recordings": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Readable | Recordings":
        if isinstance(index, slice):
            return Recordings(super().__getitem__(index))
        return super().__getitem__(index)

    def __repr__(self) -> str:
        return f"<Recordings: {summary.counted(len(self), 'run')}>"

    def _repr_html_(self) -> str:
        frame = self[:_RUNS_SHOWN].summary()
        frame["name"] = [shorten(name, 200) for name in frame["name"]]
        tints = ["guard" if loops else "plain" for loops in frame["loops"]]
        shown = table(frame.astype(object).map(summary.cell_text), tints).to_html()
        more = len(self) - len(frame)
        return shown + (f"<p>{more} more runs are in <code>summary()</code>.</p>" if more else "")


def name_of_run(run: Readable) -> str:
    return run.name if isinstance(run, Recording) else ""
