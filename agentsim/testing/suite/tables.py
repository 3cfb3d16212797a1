"""A suite's tables. In a notebook, each row opens to show both runs side by side."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import pandas as pd

from agentsim.experiments.run_table import columns_of
from agentsim.log.events import Event
from agentsim.log.replies import Reply
from agentsim.log.requests import requests_of
from agentsim.log.values import parse_arguments
from agentsim.views.diff import side_by_side
from agentsim.views.styled import NO_MATHS, TINTS
from agentsim.views.summary import counted

_MOST_SHOWN, _ROWS_ROUND_THE_STEP = 50, 8
_STYLE = """
.agentsim-suite { max-width: 75em; }
.agentsim-suite .line { display: grid; gap: 0 12px; padding: 5px 8px; grid-template-columns: %s; }
.agentsim-suite .line > * { overflow-wrap: anywhere; white-space: pre-wrap; }
.agentsim-suite summary { cursor: pointer; list-style: none; }
.agentsim-suite summary > :first-child::before { content: "▸ "; }
.agentsim-suite [open] > summary > :first-child::before { content: "▾ "; }
.agentsim-suite > * { border-bottom: 1px solid #7f7f7f44; }
.agentsim-suite table { margin: 6px 0 12px 20px; }
"""


class SuiteTable(pd.DataFrame):
    """A DataFrame whose rows are in the order of `_looks`. The runs in it are not displayed."""

    _columns: ClassVar[Mapping[str, str]]
    _widths: ClassVar[Mapping[str, str]]
    """The columns that are displayed."""
    _outcome: ClassVar[str]
    _looks: ClassVar[Mapping[str, tuple[str, str]]]
    """The sign and the tint of each outcome, the gravest first."""

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[Any]]) -> Self:
        place, order = list(cls._columns).index(cls._outcome), list(cls._looks)
        return cls(columns_of(sorted(rows, key=lambda row: order.index(row[place])), cls._columns))

    @property
    def _constructor(self) -> type[Self]:
        return type(self)

    def _both_runs(self, row: Mapping[Any, Any]) -> tuple[Sequence[Event], Sequence[Event]] | None:
        raise NotImplementedError

    def in_a_line(self) -> str:
        """How many rows have each outcome."""
        counts = Counter(self[self._outcome])
        return ", ".join(
            f"{counts[outcome]} {outcome}" for outcome in self._looks if counts[outcome]
        )

    def _without_runs(self) -> pd.DataFrame:
        hidden = [name for name, kind in self._columns.items() if kind == "object"]
        return pd.DataFrame(self).drop(columns=hidden, errors="ignore")

    def __repr__(self) -> str:
        return repr(self._without_runs())

    def _repr_html_(self) -> Any:
        if not set(self._columns) <= set(self.columns):  # It is a part of the table.
            return self._without_runs()._repr_html_()  # type: ignore[operator]
        kind = f"agentsim-{self._outcome}-{len(self._widths)}"
        style = (_STYLE % " ".join(self._widths.values())).replace("agentsim-suite", kind)
        head = "".join(f"<b>{name}</b>" for name in self._widths)
        rows = "".join(map(self._row_html, self.head(_MOST_SHOWN).to_dict("records")))
        more = f"<p>And {len(self) - _MOST_SHOWN:,} more.</p>" if len(self) > _MOST_SHOWN else ""
        table = f'<div class="{kind}"><div class="line">{head}</div>{rows}</div>' if rows else ""
        summary = f"<p>{html.escape(self.in_a_line())}</p>"
        return f'<div class="{NO_MATHS}"><style>{style}</style>{summary}{table}{more}</div>'

    def _row_html(self, row: Mapping[Any, Any]) -> str:
        sign, tint = self._looks.get(row[self._outcome], ("", ""))
        texts = {name: "" if pd.isna(row[name]) else str(row[name]) for name in self._widths}
        texts[self._outcome] = f"{sign} {texts[self._outcome]}"
        cells = "".join(f"<span>{html.escape(text)}</span>" for text in texts.values())
        look = f'class="line" style="background: {TINTS.get(tint, "none")}"'
        if (runs := self._both_runs(row)) is None:
            return f"<div {look}>{cells}</div>"
        step = None if pd.isna(row.get("step")) else int(row["step"])
        beside = side_by_side(*runs, names=("recorded", "today"), near=(step, _ROWS_ROUND_THE_STEP))
        return f"<details><summary {look}>{cells}</summary>{beside.to_html()}</details>"


class Checks(SuiteTable):
    """A row for each conversation. `recording` and `replay` are the two runs."""

    _columns: ClassVar = {
        "run": "text",
        "status": "text",
        "step": "Int64",
        "difference": "text",
        "recording": "object",
        "replay": "object",
    }
    _widths: ClassVar = {"run": "1fr", "status": "10em", "step": "3em", "difference": "3fr"}
    _outcome = "status"
    _looks: ClassVar = {
        "diverged": ("✖", "error"),
        "unreadable": ("?", "error"),
        "result changed": ("≠", "repeat"),
        "request changed": ("≠", "guard"),
        "same": ("✔", ""),
    }

    def _both_runs(self, row: Mapping[Any, Any]) -> tuple[Sequence[Event], Sequence[Event]] | None:
        return row["replay"] and (row["recording"].events, row["replay"].events)

    def in_a_line(self) -> str:
        line = f"{counted(len(self), 'conversation')}: {super().in_a_line()}."
        known = (requests_of(run.events).values() for run in self["recording"] if run)
        if lacking := sum(not any(request.exact for request in each) for each in known):
            line += (
                f" In {lacking}, the log does not say all that the model was sent, so a change to "
                "the rest, such as a tool's description, shows only in compare()."
            )
        return line


class Comparisons(SuiteTable):
    """A row for each model call that was asked again.

    Of its `answers`, `differing` took another action, and `reply` is the commonest of those.
    `model_calls` counts the judge's too. With the verdict `unknown`, `now` says why.
    """

    _columns: ClassVar = {
        "run": "text",
        "step": "Int64",
        "was": "text",
        "now": "text",
        "verdict": "text",
        "answers": "int64",
        "differing": "int64",
        "model_calls": "int64",
        "reply": "object",
        "recording": "object",
    }
    _widths: ClassVar = {"run": "1fr", "step": "3em", "was": "2fr", "now": "2fr", "verdict": "7em"}
    _outcome = "verdict"
    _looks: ClassVar = {
        "changed": ("≠", "error"),
        "unknown": ("?", "repeat"),
        "unsteady": ("~", "guard"),
        "same": ("✔", ""),
    }

    def _both_runs(self, row: Mapping[Any, Any]) -> tuple[Sequence[Event], Sequence[Event]] | None:
        if row["reply"] is None:
            return None
        events = row["recording"].events
        at = next(place for place, event in enumerate(events) if event.model_step == row["step"])
        own = [event for event in events[at:] if event.model_step == row["step"]]
        return [*events[:at], *own], [*events[:at], *_events_of(row["reply"], own[0])]

    def in_a_line(self) -> str:
        if self.empty:
            return "There is no step. One is asked only if its request is not the recorded one."
        spent = counted(int(self["model_calls"].sum()), "model call")
        return f"{counted(len(self), 'step')}: {super().in_a_line()}. They took {spent}."


def _events_of(reply: Reply, first: Event) -> list[Event]:
    """Return `reply` as events in place of the recorded reply that starts with `first`."""
    step, place = first.model_step or 0, ("turn", "agent", "depth", "parent", "model_step")
    said = Event(kind="message", step=step, **{name: getattr(first, name) for name in place})
    calls = [
        replace(
            said, kind="function_call", step=n, tool=c.name, arguments=parse_arguments(c.arguments)
        )
        for n, c in enumerate(reply.calls, step + 1)
    ]
    return [replace(said, text=reply.text or ""), *calls] if reply.text or not calls else calls


class Acceptances(SuiteTable):
    """A row for each conversation that was to be recorded again. `recording` is the old run."""

    _columns: ClassVar = {
        "run": "text",
        "status": "text",
        "note": "text",
        "model_calls": "int64",
        "recording": "object",
        "today": "object",
    }
    _widths: ClassVar = {"run": "1fr", "status": "7em", "note": "3fr"}
    _outcome = "status"
    _looks: ClassVar = {"kept": ("✖", "error"), "accepted": ("✔", "output")}

    def _both_runs(self, row: Mapping[Any, Any]) -> tuple[Sequence[Event], Sequence[Event]] | None:
        return row["today"] and (row["recording"].events, row["today"].events)

    def in_a_line(self) -> str:
        if self.empty:
            return "There was nothing to record again."
        return f"{counted(len(self), 'conversation')}: {super().in_a_line()}."
