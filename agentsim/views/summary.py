"""Counts of calls, errors, repeats and waste, by run and by tool."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentsim.log.events import USER, Event
from agentsim.log.failures import failed
from agentsim.log.values import shorten
from agentsim.repeats.findings import LEVELS, findings, wasted_steps
from agentsim.repeats.rules import Finding
from agentsim.views.timeline import data_frame

if TYPE_CHECKING:
    import pandas as pd

_COUNTS = {
    "calls": "int64",
    "errors": "int64",
    "unanswered": "int64",
    "repeats": "int64",
    "wasted_calls": "int64",
    "wasted_tokens": "Int64",
}
_BY_TOOL = {"tool": "text", "runs": "int64", **_COUNTS}
_BY_RUN = {
    **{"run": "int64", "name": "text", "reward": "float64", "loops": "int64", "level": "text"},
    **{**_COUNTS, "input_tokens": "Int64", "output_tokens": "Int64"},
}


def by_run(
    logs: Iterable[Sequence[Event]], names: Sequence[str], metadata: Sequence[Mapping[str, Any]]
) -> "pd.DataFrame":
    rows = []
    for position, events in enumerate(logs):
        loops = findings(events)
        total: Counter[str] = Counter()
        for counts in _count(events, loops).values():
            total.update(counts)
        rows.append(
            {
                "run": position,
                "name": names[position],
                "reward": reward_in(metadata[position]),
                "loops": len(loops),
                "level": max((loop.level for loop in loops), key=LEVELS.index, default=None),
                "input_tokens": _known_sum(event.input_tokens for event in events),
                "output_tokens": _known_sum(event.output_tokens for event in events),
                **_finished(total),
            }
        )
    return data_frame(rows, _BY_RUN)


def reward_in(metadata: Mapping[str, Any]) -> float | None:
    reward = metadata.get("reward")
    return reward if isinstance(reward, int | float) and abs(reward) < 1e300 else None


def by_tool(logs: Iterable[Sequence[Event]]) -> "pd.DataFrame":
    """Return the counts by tool. The most wasteful come first, then the busiest."""
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for events in logs:
        for tool, counts in _count(events, findings(events)).items():
            totals[tool].update(counts, runs=1)
    rows: list[dict[str, Any]] = [
        {"tool": tool, "runs": total["runs"], **_finished(total)} for tool, total in totals.items()
    ]
    return data_frame(sorted(rows, key=lambda row: (-row["wasted_calls"], -row["calls"])), _BY_TOOL)


def _count(events: Sequence[Event], loops: Sequence[Finding]) -> dict[str, Counter[str]]:
    """Return the agents' calls by tool; a user's own are left out."""
    calls = [event for event in events if event.kind == "function_call" and event.agent != USER]
    outputs = {event.step: event for event in events if event.kind == "function_call_output"}
    reported = {event.step for event in events if event.kind == "repeat_detected"}
    wasted, tokens = wasted_steps(events, loops), _token_shares(events, calls)
    tools: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        counts, output = tools[call.tool or ""], outputs.get(call.step)
        counts["calls"] += 1
        counts["errors"] += output is not None and failed(output)
        counts["unanswered"] += output is None
        counts["repeats"] += call.step in reported
        counts["wasted_calls"] += call.step in wasted
        if call.step in tokens:
            counts["priced"] += 1
            if call.step in wasted:
                counts.update(wasted_tokens=tokens[call.step], priced_waste=1)
    return tools


def _token_shares(events: Sequence[Event], calls: Sequence[Event]) -> dict[int, int]:
    """Return a reply's tokens, shared equally among the calls that it asked for."""
    batch = Counter(call.model_step for call in calls)
    spent = {
        event.model_step: tokens
        for event in events
        if (tokens := _known_sum([event.input_tokens, event.output_tokens])) is not None
    }
    return {
        call.step: round(spent[call.model_step] / batch[call.model_step])
        for call in calls
        if call.model_step in spent
    }


def _finished(counts: Counter[str]) -> dict[str, int | None]:
    known = counts["priced_waste"] if counts["wasted_calls"] else counts["priced"]
    row: dict[str, int | None] = {name: counts[name] for name in _COUNTS}
    return row if known else row | {"wasted_tokens": None}


def _known_sum(numbers: Iterable[int | None]) -> int | None:
    known = [number for number in numbers if number is not None]
    return sum(known) if known else None


def cell_text(value: Any) -> str:
    import pandas as pd

    return "" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


def in_a_line(events: Sequence[Event], metadata: Mapping[str, Any]) -> str:
    """Return a run's size, its loops, and what its reader left out."""
    kinds = Counter(event.kind for event in events)
    parts = [counted(len(events), "event"), counted(kinds["function_call"], "tool call")]
    if (unanswered := kinds["function_call"] - kinds["function_call_output"]) > 0:
        parts.append(f"{unanswered} with no output")
    if kinds["repeat_detected"]:
        parts.append(counted(len(findings(events)), "loop"))
    line = ", ".join(parts)
    if isinstance(skipped := metadata.get("skipped"), dict) and skipped:
        line += "; skipped " + shorten(", ".join(f"{k}: {v}" for k, v in skipped.items()), 300)
    return line
