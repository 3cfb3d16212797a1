"""Many runs in one table to read, those with loops first."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from agentsim.log.events import USER, Event
from agentsim.log.values import shorten
from agentsim.repeats.findings import findings
from agentsim.secrets import hide_start
from agentsim.views import summary
from agentsim.views.styled import table

_MOST_RUNS = 30
_COUNTS = ["reward", "calls", "errors", "wasted_calls"]


def overview(
    logs: Sequence[Sequence[Event]], names: Sequence[str], metadata: Sequence[Mapping[str, Any]]
) -> str:
    loops = list(map(findings, logs))
    shown = sorted(range(len(logs)), key=lambda run: not loops[run])[:_MOST_RUNS]
    folder = os.path.dirname(os.path.commonprefix(names))  # noqa: RUF071
    own_names = [shorten(names[run].removeprefix(folder).lstrip("/\\"), 200) for run in shown]
    counts = summary.by_run([logs[run] for run in shown], own_names, [metadata[r] for r in shown])
    frame = counts[["name", *_COUNTS]].astype(object).map(summary.cell_text)
    frame.insert(0, "run", [str(run) for run in shown])
    frame.insert(2, "loops", [shorten(" ".join(f.text for f in loops[run]), 200) for run in shown])
    frame["last reply"] = [_last_reply(logs[run]) for run in shown]
    tints = ["guard" if loops[run] else "plain" for run in shown]
    line = f"{summary.counted(len(logs), 'run')}, {sum(map(bool, loops))} with a loop."
    if len(logs) > len(shown):
        line += f" {len(logs) - len(shown)} more runs are in <code>summary()</code>."
    return f"<p>{line}</p>{table(frame.loc[:, (frame != '').any()], tints).to_html()}"


def _last_reply(events: Sequence[Event]) -> str:
    said = (e for e in reversed(events) if e.kind == "message" and e.model_step and not e.depth)
    text = next((e.text for e in said if e.text and e.agent != USER), "")
    return shorten(" ".join(hide_start(text, 400).split()), 200)
