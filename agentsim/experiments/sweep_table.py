"""A sweep's results as a DataFrame, and as a heat map."""

import html
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd
from pandas.io.formats.style import Styler

from agentsim.errors import describe
from agentsim.experiments.cases import Result
from agentsim.experiments.endings import NOT_COUNTED
from agentsim.log.events import Event
from agentsim.log.failures import failed
from agentsim.log.values import as_text
from agentsim.recording import Recording
from agentsim.views.styled import NO_MATHS
from agentsim.views.timeline import column

# From best to worst: a sign, and a tint that grows hotter.
_OUTCOMES = {
    "not called": ("·", "transparent"),
    "finished": ("✓", "#2da44e40"),
    "gave up": ("▽", "#e8c5005c"),
    "failed": ("✗", "#e8a0005c"),
    "looped": ("↻", "#f0900070"),
    "unfinished": ("…", "#f0600080"),
    "capped": ("⇥", "#f0600080"),
    "aborted": ("⊘", "#e5484d90"),
    "crashed": ("✖", "#9a5cf080"),
    **dict.fromkeys(NOT_COUNTED, ("?", "#7f7f7f40")),
}
_COLUMNS = {
    "outcome": "text",
    "calls": "int64",
    "errors": "int64",
    "repeats": "int64",
    "reply": "text",
    "reason": "text",
    "recording": "object",
}
_READABLE = 300


class Row(NamedTuple):
    labels: dict[str, str]
    mocked: list[str]
    result: Result


class Sweep(pd.DataFrame):
    """A DataFrame with a row per case: its labels, its outcome, some counts and its recording."""

    @property
    def _constructor(self) -> type["Sweep"]:
        return Sweep

    def _repr_html_(self) -> Any:
        with pd.option_context("display.max_colwidth", _READABLE):
            return pd.DataFrame(self).drop(columns="recording", errors="ignore")._repr_html_()  # type: ignore[operator]

    def heatmap(self) -> Styler:
        """The outcomes, with the last label across and the others down."""
        labels = [name for name in self.columns if name in self.attrs["labels"]]
        down, across = (labels[:-1], labels[-1]) if len(labels) > 1 else (labels, None)
        cells: dict[str, dict[str, str]] = {}
        for case in self.to_dict("records"):
            row = " / ".join(case[name] for name in down)
            cells.setdefault(row, {})[case[across] if across else "outcome"] = case["outcome"]
        grid = pd.DataFrame(list(cells.values()), index=list(cells), dtype=object)
        return (
            grid.rename_axis(
                index=html.escape(" / ".join(down)), columns=across and html.escape(across)
            )
            .style.format(lambda outcome: f"{_OUTCOMES[str(outcome)][0]} {outcome}", na_rep="")
            .map(lambda outcome: f"background-color: {_tint(outcome)}")
            .format_index(escape="html", axis=0)
            .format_index(escape="html", axis=1)
            .set_table_attributes(f'class="{NO_MATHS}"')
            .set_table_styles(
                [{"selector": "td, th", "props": "text-align: left; padding: 6px 14px"}]
            )
        )


def _tint(outcome: Any) -> str:
    return _OUTCOMES[outcome][1] if outcome in _OUTCOMES else "transparent"


def as_sweep(
    rows: Sequence[Row], baseline: Result | None, success: Callable[[Recording], bool] | None
) -> Sweep:
    labels = {
        f"{name} mock" if name in _COLUMNS else name: column([r.labels[name] for r in rows], "text")
        for name in rows[0].labels
    }
    summaries = [_summary(row, baseline, success) for row in rows]
    columns = {name: column([s[name] for s in summaries], kind) for name, kind in _COLUMNS.items()}
    frame = Sweep(labels | columns)
    frame.attrs["labels"] = list(labels)
    return frame


def _of_kind(result: Result, kind: str) -> list[Event]:
    return [event for event in result.recording.events if event.kind == kind]


def _summary(
    row: Row, baseline: Result | None, success: Callable[[Recording], bool] | None
) -> dict[str, Any]:
    result = row.result
    replies = [e.text for e in _of_kind(result, "message") if e.model_step and not e.depth]
    last = next((e for e in reversed(result.recording.events) if e.model_step), None)
    if result.answer is not None and (last is None or last.kind != "message"):
        replies.append(as_text(result.answer))  # A structured answer is a call, and has no text.
    try:
        outcome, reason = _outcome(row, baseline, success), result.reason
    except Exception as error:
        outcome, reason = "crashed", f"success= raised {describe(error)}"
    return {
        "outcome": outcome,
        "calls": len(_of_kind(result, "function_call")),
        "errors": sum(map(failed, result.recording.events)),
        "repeats": len(_of_kind(result, "repeat_detected")),
        "reply": replies[-1] if replies else None,
        "reason": reason,
        "recording": result.recording,
    }


def _outcome(row: Row, baseline: Result | None, success: Callable[[Recording], bool] | None) -> str:
    result = row.result
    if result.outcome != "finished":
        return result.outcome
    if _of_kind(result, "repeat_detected"):
        return "looped"
    outputs = _of_kind(result, "function_call_output")
    if baseline is not None and row.mocked and not any(e.source == "mock" for e in outputs):
        return "not called"
    if success is not None:
        return "finished" if success(result.recording) else "failed"
    usual = {event.tool for event in _of_kind(baseline, "function_call")} if baseline else set()
    called = {event.tool for event in outputs}
    # It stopped at a failure, or did only part of what it does when nothing is wrong.
    return "gave up" if (outputs and failed(outputs[-1])) or called < usual else "finished"
