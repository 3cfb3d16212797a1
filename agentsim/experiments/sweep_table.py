"""A sweep's results as a DataFrame, and as a heat map."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
from pandas.io.formats.style import Styler

from agentsim.errors import describe
from agentsim.experiments.cases import RunResult
from agentsim.experiments.endings import NOT_COUNTED
from agentsim.experiments.judging import Judge
from agentsim.experiments.run_table import RunTable, columns_of, with_made_up
from agentsim.log.events import Event
from agentsim.log.failures import failed
from agentsim.log.values import as_text
from agentsim.secrets import hide
from agentsim.views.styled import NO_MATHS

# Each outcome has a sign and a tint. The tints grow hotter from the best outcome to the worst.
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


class SweepCase(NamedTuple):
    labels: dict[str, str]
    mocks: dict[str, Any]

    @property
    def name(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.labels.items())


class Sweep(RunTable):
    """A DataFrame with a row per case: its labels, its outcome, some counts and its recording."""

    _longest_cell = 300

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
    cases: Sequence[SweepCase],
    results: Sequence[RunResult],
    baseline: RunResult | None,
    success: Judge | None,
) -> Sweep:
    """Make the table. `baseline` is the run with no mock, which only a sweep of faults has."""
    rows = []
    for case, result in zip(cases, results, strict=True):
        try:
            outcome, reason = _outcome(case, result, baseline, success), result.reason
        except Exception as error:
            outcome, reason = "crashed", hide(f"success= raised {describe(error)}")
        calls, repeats = _of_kind(result, "function_call"), _of_kind(result, "repeat_detected")
        counts = len(calls), sum(map(failed, result.recording.events)), len(repeats)
        reply = hide(_last_reply(result))
        rows.append((*case.labels.values(), outcome, *counts, reply, reason, result.recording))
    labels = [f"{name} mock" if name in _COLUMNS else name for name in cases[0].labels]
    table = Sweep(columns_of(rows, dict.fromkeys(labels, "text") | _COLUMNS))
    table.attrs["labels"] = labels
    return with_made_up(table)


def _of_kind(result: RunResult, kind: str) -> list[Event]:
    return [event for event in result.recording.events if event.kind == kind]


def _last_reply(result: RunResult) -> str | None:
    last = next((e for e in reversed(result.recording.events) if e.model_step), None)
    if result.answer is not None and (last is None or last.kind != "message"):
        return as_text(result.answer)  # A structured answer is a call, and has no text.
    replies = [e.text for e in _of_kind(result, "message") if e.model_step and not e.depth]
    return replies[-1] if replies else None


def _outcome(
    case: SweepCase, result: RunResult, baseline: RunResult | None, success: Judge | None
) -> str:
    if result.outcome != "finished":
        return result.outcome
    if _of_kind(result, "repeat_detected"):
        return "looped"
    outputs = _of_kind(result, "function_call_output")
    if baseline is not None and case.mocks and not any(e.source == "mock" for e in outputs):
        return "not called"
    if success is not None:
        return "finished" if success(result.recording) else "failed"
    usual = {event.tool for event in _of_kind(baseline, "function_call")} if baseline else set()
    called = {event.tool for event in outputs}
    # It stopped at a failure, or did only part of what it does when nothing is wrong.
    return "gave up" if (outputs and failed(outputs[-1])) or called < usual else "finished"
