"""Where a run stands among its branches: what lies behind it, what ahead, and how two differ."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from agentsim.engine.changes import Change, name_of_model
from agentsim.log.events import Event, origin, starts_turn
from agentsim.log.values import as_text
from agentsim.notebook.screen.paging import timeline_row
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip, preview
from agentsim.recording import Recording
from agentsim.secrets import hide
from agentsim.views.diff import align
from agentsim.views.rows import row_of

_MOST_BRANCHES = 50
_MOST_PAIRS = 200
_CONTEXT = 2
_LEAD_IN = 20  # characters


def end_of(events: Iterable[Event]) -> int:
    """Return the step after the last one that a log has taken."""
    ended = (e.step if e.kind == "function_call_output" else e.model_step or 0 for e in events)
    return max(ended, default=0) + 1


def _slot(event: Event) -> tuple[object, ...]:
    return event.step, event.kind, event.agent, event.tool


def _substance(event: Event) -> tuple[object, ...]:
    return event.text, event.arguments, event.output, event.is_error, origin(event)


class KnownRun:
    """A run that is over, for other logs to be compared with."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.events, self.end, self.gist = events, end_of(events), gist(events)
        self._slots: dict[tuple[object, ...], list[Event]] = {}
        for event in self.events:
            self._slots.setdefault(_slot(event), []).append(event)

    def first_unlike(self, events: Iterable[Event]) -> int | None:
        """Return the step of the first of `events` that this run does not have."""
        for event in events:
            if event.kind not in ("repeat_detected", "error"):
                alike = self._slots.get(_slot(event), ())
                if _substance(event) not in map(_substance, alike):
                    return event.step
        return None


class _KnownBranch(KnownRun):
    """A branch, with how far the present run has agreed with it."""

    def __init__(self, index: int, branch: Recording) -> None:
        super().__init__(branch.events)
        self.index = index
        self.messages = [event.text or "" for event in self.events if starts_turn(event)]
        self.diverges_at: int | None = None


def describe_change(change: Change) -> str:
    parts = [] if change.instructions is None else ["new instructions"]
    parts += ["replaced text"] if change.replace else []
    parts += ["new settings"] if change.settings else []
    if change.model is not None:
        name = name_of_model(change.model) or getattr(change.model, "__name__", "of your own")
        parts.append(f"model {clip(name, 40)}")
    return f"{' and '.join(parts)} from step {change.at}"


def gist(events: Sequence[Event]) -> Data:
    endings = (last.text or last.output or last.tool or "" for last in events[-1:])
    return {"steps": end_of(events) - 1, "ending": preview(next(endings, ""), 80)}


class Branches:
    """The branches worth offering: one that another holds in full is left out."""

    def __init__(self) -> None:
        self._known: list[_KnownBranch] = []
        self._described: Data = {}
        self._count = 0
        self._events: list[Event] = []
        self._compared = 0

    def update(self, branches: Sequence[Recording], events: list[Event]) -> None:
        if events is not self._events or len(branches) != self._count:
            for index in range(self._count, len(branches)):
                self._add(_KnownBranch(index, branches[index]))
            self._count, self._events, self._compared = len(branches), events, 0
            self._described = {str(known.index): known.gist for known in self._known}
            for known in self._known:
                known.diverges_at = None
        fresh = events[self._compared :] if self._known else []
        self._compared += len(fresh)
        for known in self._known:
            if known.diverges_at is None:
                known.diverges_at = known.first_unlike(fresh)

    def describe(self) -> Data:
        return self._described

    @property
    def ahead(self) -> _KnownBranch | None:
        """The latest branch that the present run is the start of."""
        return next((known for known in reversed(self._known) if known.diverges_at is None), None)

    def _add(self, new: _KnownBranch) -> None:
        holder = next((k for k in self._known if k.first_unlike(new.events) is None), None)
        if holder is not None:
            self._known.remove(holder)
            self._known.append(holder)  # It was the last to be visited.
        else:
            others = [known for known in self._known if new.first_unlike(known.events) is not None]
            self._known = [*others, new][-_MOST_BRANCHES:]


def _sides(ours: Event | None, theirs: Event | None) -> Data:
    """Return both sides' rows. Long values are shown from just before their first difference."""
    one, other = (row_of(event) if event else None for event in (ours, theirs))
    if one is None or other is None:
        return {"left": one and timeline_row(one), "right": other and timeline_row(other)}
    left, right = timeline_row(one), timeline_row(other)
    a, b = map(as_text, hide([one.value, other.value]))
    alike = bisect_left(range(min(len(a), len(b))), True, key=lambda n: a[: n + 1] != b[: n + 1])
    if a != b and alike > 2 * _LEAD_IN:
        for row, text in ((left, a), (right, b)):
            row["text"] = "…" + preview(text[alike - _LEAD_IN :], 160)
    return {"left": left, "right": right}


def comparison(left: Sequence[Event], right: Sequence[Event]) -> Data:
    """Return the differences, each with a little of what is the same around it."""
    pairs = align(left, right)
    unlike = [index for index, pair in enumerate(pairs) if pair.change != "same"]
    near = {i + offset for i in unlike[:_MOST_PAIRS] for offset in range(-_CONTEXT, _CONTEXT + 1)}
    shown = sorted(index for index in near if 0 <= index < len(pairs))[:_MOST_PAIRS]
    rows: list[Data] = []
    for before, index in zip([-1, *shown], shown, strict=False):
        if index - before > 1:
            rows.append({"skipped": index - before - 1})
        change, ours, theirs = pairs[index]
        rows.append({"change": change, "first": index == unlike[0], **_sides(ours, theirs)})
    return {
        "differences": len(unlike),
        "rows": rows,
        "rest": len(pairs) - shown[-1] - 1 if shown else 0,
    }
