"""Many runs in one table to read, the worst first."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from agentsim.log.events import USER, Event
from agentsim.log.failures import failed
from agentsim.log.values import shorten
from agentsim.repeats.findings import LEVELS, findings, wasted_steps
from agentsim.secrets import hide_start
from agentsim.views import summary
from agentsim.views.styled import table

_MOST_RUNS = 30
_FULL_REWARD = 1  # A run that was not scored is not known to have failed.
_COUNTS = ["reward", "calls", "errors", "wasted_calls"]


def overview(
    logs: Sequence[Sequence[Event]], names: Sequence[str], metadata: Sequence[Mapping[str, Any]]
) -> str:
    loops = list(map(findings, logs))
    shown = worst_first(logs, metadata)[:_MOST_RUNS]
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


def worst_first(
    logs: Sequence[Sequence[Event]], metadata: Sequence[Mapping[str, Any]]
) -> list[int]:
    """Return the runs' positions: by their worst loop, wasted calls, low reward, then errors."""

    def badness(run: int) -> tuple[float, ...]:
        events, reward = logs[run], summary.reward_in(metadata[run])
        loops = findings(events)
        return (
            max((LEVELS.index(loop.level) for loop in loops), default=-1),
            len(wasted_steps(events, loops)),
            -(_FULL_REWARD if reward is None else reward),
            sum(event.kind == "error" or failed(event) for event in events),
        )

    return sorted(range(len(logs)), key=badness, reverse=True)


def _last_reply(events: Sequence[Event]) -> str:
    said = (e for e in reversed(events) if e.kind == "message" and e.model_step and not e.depth)
    text = next((e.text for e in said if e.text and e.agent != USER), "")
    return shorten(" ".join(hide_start(text, 400).split()), 200)
