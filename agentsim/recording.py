"""A run that can be read: what a simulator and a loaded file have in common."""

import html
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

from agentsim import display
from agentsim.errors import UsageError
from agentsim.formats import native
from agentsim.formats.saving import save_file
from agentsim.log.chat import Chat
from agentsim.log.events import Event
from agentsim.log.requests import Log, asides_of, requests_of
from agentsim.log.rewriting import learn_from, rewritten, secrets_in
from agentsim.log.values import capture
from agentsim.providers.in_sight import with_secrets_in_sight
from agentsim.repeats.findings import findings
from agentsim.repeats.rules import Finding
from agentsim.secrets import hide, remember
from agentsim.views import summary
from agentsim.views.diff import By, diff, side_by_side
from agentsim.views.expect import Expect, ExpectCursor
from agentsim.views.model_calls import model_calls
from agentsim.views.overview import overview
from agentsim.views.progress import with_progress
from agentsim.views.requests import request_at
from agentsim.views.styled import NO_MATHS, styled
from agentsim.views.timeline import column, effects, timeline, updates

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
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
    def model_calls(self) -> "pd.DataFrame":
        """One row per model call that has ended. `cost` is in US dollars, at list prices.

        The columns are `step`, `agent`, `model`, `finish_reason` (the framework's own word, or
        `error`), `reasoning`, `input_tokens`, `output_tokens`, `cost`, `duration` and `source`.
        The prices come with genai-prices; nothing is fetched.
        """
        return model_calls(self.events)

    def request(self, step: Any) -> Chat:
        """What the model call at `step` was sent.

        Where the run holds no request, it is rebuilt from the log, and its `exact` is false.
        """
        return request_at(self.events, self.metadata, step)

    @property
    def world(self) -> Any:
        """What a Sandbox made for the run, or a Script's folder, or else None. It is not saved."""
        raise NotImplementedError

    @property
    def printed(self) -> str:
        """What the program has printed."""
        return "".join(aside.value for aside in asides_of(self.events) if aside.kind == "print")

    @property
    def updates(self) -> "pd.DataFrame":
        """One row for each update that a graph's node has made to its state."""
        return updates(asides_of(self.events))

    @property
    def effects(self) -> "pd.DataFrame":
        """What reached outside the process: its `step`, `kind`, `target`, and `where` in your code.

        `kind` is `http`, `connection`, `process` or `file`. `step` is that of the tool call, or for
        the code between calls, of the next call. A fork's table includes its past's.
        """
        return effects(asides_of(self.events))

    @property
    def stale_replies(self) -> list[int]:
        """The steps at which a recorded reply was reused, though the request was another."""
        requests = requests_of(self.events).values()
        return sorted(request.step for request in requests if request.recorded is not None)

    @property
    def branches(self) -> Sequence["Recording"]:
        """The runs that rewinds and resets have left, oldest first."""
        raise NotImplementedError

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
        """A picture of the run, with a lane per agent and tool.

        Calls that overlap lie side by side. A cross marks an error, a diamond a mock or an answer
        by hand, hatching a blocked call, and an outline the calls of a loop. Past 40 lanes, the
        least used share one. `by="time"` needs times. It is a Matplotlib figure that displays as
        an image, so it stays in a saved notebook.
        """
        from agentsim.views.picture import picture

        return picture(self.events, by)

    @property
    def expect(self) -> Expect:
        """Assertions on the log as it is now."""
        return Expect(self.events, self._cursor)

    @cached_property
    def _cursor(self) -> ExpectCursor:
        return ExpectCursor()

    def diff(self, other: "Readable", by: By = "all") -> "pd.DataFrame":
        """The differences from `other`, call by call; empty when there are none.

        `by="actions"` passes over messages, and so over their wording.

        - `change`: `changed`, `removed` (only in `a`) or `added` (only in `b`).
        - `is_first`: True on the first difference.
        - `kind`, `agent`, `tool`: As in the timeline.
        - `step`, `value`, `other_step`, `other_value`: Each side's step, and its text, arguments
          or output.

        Messages, calls, outputs and handoffs are compared, in the model's order. Ids, times,
        tokens, sources, detections, `error` events and the order in which parallel calls ended or
        gathered runs took turns are not.
        """
        return diff(self.events, events_of(other), by)

    def side_by_side(self, other: "Readable", by: By = "all") -> "Styler":
        """This run beside `other`, with the first difference marked."""
        return side_by_side(self.events, events_of(other), by)

    def save(self, path: str | os.PathLike[str], *, branches: bool = False) -> None:
        """Write the run as JSON Lines, atomically. With `branches`, those are kept too."""
        save_file(path, native.lines(as_stored(self, branches)))

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the panel, read-only, as one file that needs no kernel and no network."""
        write_page(path, page_of(self))


def page_of(run: Readable) -> display.Page:
    name = name_of_run(run) or str(run.metadata.get("agent") or "An agent's run")
    name = os.path.basename(name) if os.path.isabs(name) else name
    branches = [(f"Branch {n}", branch) for n, branch in enumerate(run.branches, 1)]
    return display.Page(name, [(name, run, branches)])


def write_page(path: str | os.PathLike[str], page: display.Page) -> None:
    save_file(path, [display.as_html(page).encode()])


def as_stored(run: Readable, branches: bool) -> native.Run:
    left = [as_stored(branch, False) for branch in run.branches] if branches else []
    return native.Run(run.events, run.metadata, left)


def events_of(run: object) -> Sequence[Event]:
    if not isinstance(run, Readable):
        raise UsageError(
            f"Expected a Simulator or a Recording, not {type(run).__name__}. "
            "Open a file with load()."
        )
    return run.events


class Recording(Readable):
    """A run that is over: from a file, or a branch that a simulator has left."""

    _branches: Sequence["Recording"] = ()
    _world: Any = None

    def __init__(
        self, events: Iterable[Event], metadata: Mapping[str, Any] | None = None, *, name: str = ""
    ) -> None:
        self.name = name
        """Where it was loaded from."""
        self._events = Log(events, requests_of(events), asides_of(events))
        self._metadata: dict[str, Any] = capture(metadata or {})

    @property
    def events(self) -> Sequence[Event]:
        return self._events

    @property
    def metadata(self) -> dict[str, Any]:
        return self._metadata

    @property
    def branches(self) -> Sequence["Recording"]:
        """The runs that going back had left, if they were saved with it."""
        return self._branches

    @property
    def world(self) -> Any:
        return self._world

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the world, which may be a database.

        Another process is told which of the run's values are secrets, to hide them as this would.
        """
        return vars(self) | {"_world": None, "secrets": secrets_in(self._events, self._metadata)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        remember(*state.pop("secrets", ()))
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"<Recording: {summary.in_a_line(self._events, self._metadata)}>"

    def _repr_html_(self) -> str:
        line = html.escape(summary.in_a_line(self._events, self._metadata))
        return f'<p class="{NO_MATHS}">{line}</p>{self.styled.to_html()}'


def check_success(success: object) -> None:
    if not callable(success):
        raise UsageError(f"success is a function from a run to a bool, not {success!r:.60}.")


def hidden_copies(runs: Sequence[Readable]) -> list[Recording]:
    """Return copies to export. A secret that one of the runs names is hidden in them all."""
    for run in runs:
        learn_from(run.events, run.metadata)
    return [
        Recording(
            rewritten(run.events, lambda data: hide(with_secrets_in_sight(data))),
            hide(run.metadata),
            name=hide(name_of_run(run)),
        )
        for run in runs
    ]


def finished(run: Readable) -> Recording:
    recording = Recording(run.events, run.metadata)
    recording._world = run.world  # noqa: SLF001
    return recording


def recording_of(run: native.Run, name: str) -> Recording:
    recording = Recording(run.events, run.metadata, name=name)
    recording._branches = tuple(recording_of(left, name) for left in run.branches)  # noqa: SLF001
    return recording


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
        """Calls, errors, repeats and waste, one row per run or per tool.

        - `calls`: The agents' tool calls, sub-agents included, and not a user's own.
        - `errors`: Outputs that are errors or read as errors. A blocked call is not one.
        - `unanswered`: Calls with no output.
        - `repeats`: Calls that the guard or a rule reported.
        - `wasted_calls`: Calls in a loop after its first try: the first call, or for a cycle or no
          progress the first of each call.
        - `wasted_tokens`: Their share of the input and output tokens of the replies that asked for
          them. NA if unknown.
        - By run: Also `run`, `name`, `reward`, `loops`, the highest `level`, `input_tokens` and
          `output_tokens`.
        - By tool: Also `tool`, and the number of `runs` that called it.
        """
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
        return overview(self._logs(), list(map(name_of_run, self)), [r.metadata for r in self])


def name_of_run(run: Readable) -> str:
    return run.name if isinstance(run, Recording) else ""
