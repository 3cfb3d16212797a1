"""A log's detections, gathered into one finding for each loop."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from agentsim.log.events import Event, Level, origin
from agentsim.log.failures import failed
from agentsim.log.requests import requests_of
from agentsim.repeats.guard import CONSECUTIVE, call_key, required_by_schema
from agentsim.repeats.policy import DEFAULT_POLICY
from agentsim.repeats.rules import Cycle, Finding, NoProgress

LEVELS: tuple[Level, ...] = ("notice", "warn", "abort")


@dataclass(slots=True)
class _Loop:
    latest: Event
    level: Level
    steps: set[int]


def findings(events: Iterable[Event]) -> list[Finding]:
    """Return the loops as first seen, each with its latest wording and its worst level."""
    loops: list[_Loop] = []
    loop_of: dict[tuple[str | None, int], _Loop] = {}
    calls: defaultdict[tuple[int | None, str], list[int]] = defaultdict(list)
    outputs: dict[int, object] = {}
    for event in events:
        if event.kind == "function_call_output" and origin(event) != "guard" and not failed(event):
            outputs[event.step] = event.output
        elif event.kind == "function_call":
            calls[event.parent, event.agent].append(event.step)
        elif event.kind == "repeat_detected":
            rule, steps = event.repeat_rule, event.repeat_steps or (event.step,)
            loop = next((loop_of[rule, s] for s in steps if (rule, s) in loop_of), None)
            if loop is None:
                loops.append(loop := _Loop(event, "notice", set()))
                if rule == CONSECUTIVE:  # The guard names only the first call and the latest.
                    own = calls[event.parent, event.agent]
                    steps += tuple(own[bisect_left(own, steps[0]) : bisect_right(own, steps[-1])])
            loop.latest = event
            loop.level = max(loop.level, event.repeat_level or "notice", key=LEVELS.index)
            loop.steps.update(steps)
            loop_of.update(((rule, step), loop) for step in steps)
    return [
        Finding(
            (loop.latest.text or "") + _hint(loop, outputs),
            sorted(loop.steps),
            count=loop.latest.repeat_count,
            rule=loop.latest.repeat_rule or "",
            level=loop.level,
            agent=loop.latest.agent,
            tool=loop.latest.tool or "",
        )
        for loop in loops
    ]


def _hint(loop: _Loop, outputs: dict[int, object]) -> str:
    """Return advice for the reader. It is not in the detection, which the model is told of."""
    results = [outputs[step] for step in loop.steps if step in outputs]
    if loop.latest.repeat_rule != CONSECUTIVE or all(each == results[0] for each in results):
        return ""
    return " Its results differed. If that is progress, use RepeatPolicy(allow_progress=True)."


def wasted_steps(events: Sequence[Event], loops: Sequence[Finding]) -> set[int]:
    """Return the calls in a loop after its first try, which is one call, or one of each."""
    calls = {event.step: event for event in events if event.kind == "function_call"}
    wasted = set()
    for loop in loops:
        tried = set()
        for call in (calls[step] for step in loop.steps if step in calls):
            key = None
            if loop.rule in (Cycle.name, NoProgress.name):
                required = required_by_schema(requests_of(events), call) or ()
                ignore = [name for name in DEFAULT_POLICY.ignore if name not in required]
                key = call_key(call.tool or "", call.arguments, ignore)
            if key in tried:
                wasted.add(call.step)
            tried.add(key)
    return wasted
