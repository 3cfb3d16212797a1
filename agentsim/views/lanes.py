"""Where each event goes in the picture of a run: plain numbers, with nothing drawn."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentsim.errors import UsageError
from agentsim.log.events import SYSTEM, Event, origin
from agentsim.log.failures import failed

MOST_LANES = 40
_Key = tuple[int, str, str | None]


@dataclass(slots=True)
class Bar:
    step: int
    start: float
    end: float
    style: str
    is_mocked: bool = False
    row: int = 0


@dataclass(slots=True)
class Swimlane:
    """An agent's messages if `tool` is None, else its calls of that tool."""

    depth: int
    agent: str
    tool: str | None
    bars: list[Bar] = field(default_factory=list)
    rows: int = 1


def lay_out(events: Sequence[Event], by: str) -> list[Swimlane]:
    """Return each agent's lane and then those of its tools, in the order of first use."""
    places = _places(events, by)
    outputs = {e.step: i for i, e in enumerate(events) if e.kind == "function_call_output"}
    bars: list[tuple[_Key, Bar]] = []
    replies = set()
    for index, event in enumerate(events):
        place, who = places[index], (event.depth, event.agent)
        if event.model_step is not None and event.model_step not in replies:
            replies.add(event.model_step)
            start = place - (event.duration or 0) if by == "time" else place
            bars.append(((*who, None), Bar(event.model_step, start, place, "reply")))
        if event.kind == "function_call":
            bar = Bar(event.step, place, place, "no output")
            if (ended := outputs.get(event.step)) is not None:
                _end(bar, events[ended], places[ended], by)
            bars.append(((*who, event.tool or ""), bar))
        elif event.model_step is None and (style := _remark_style(event)):
            bars.append(((*who, None), Bar(0, place, place, style)))
    return _lanes(bars, gap=0 if by == "time" else 0.5)


def _places(events: Sequence[Event], by: str) -> list[float]:
    if by == "order":
        return list(map(float, range(len(events))))
    if by != "time":
        raise UsageError(f'by must be "order" or "time", not {by!r}.')
    times = [event.time - (event.duration or 0) for event in events if event.time is not None]
    if not times:
        raise UsageError('This run has no times. Use by="order".')
    zero, places = min(times), [0.0]
    for event in events:
        places.append(places[-1] if event.time is None else event.time - zero)
    return places[1:]


def _remark_style(event: Event) -> str | None:
    if event.kind == "message":
        return None if event.agent == SYSTEM else "message"
    return {"error": "error", "agent_handoff": "handoff"}.get(event.kind)


def _end(bar: Bar, output: Event, place: float, by: str) -> None:
    bar.end = max(place, bar.start)
    if by == "time" and output.duration is not None:  # It may have waited to be released.
        bar.start = max(bar.start, bar.end - output.duration)
    bar.style = "blocked" if origin(output) == "guard" else "error" if failed(output) else "call"
    bar.is_mocked = origin(output) in ("mock", "manual")


def _lanes(bars: list[tuple[_Key, Bar]], gap: float) -> list[Swimlane]:
    uses = Counter(key for key, _ in bars)
    kept = set(uses)
    if len(uses) > MOST_LANES:
        kept = {key for key, _ in uses.most_common(MOST_LANES - 1)}
    lanes = {key: Swimlane(*key) for key in uses if key in kept}
    rest = Swimlane(0, f"{len(uses) - len(kept)} more lanes", None)
    for key, bar in bars:
        lanes.get(key, rest).bars.append(bar)
    agents = {who: i for i, who in enumerate(dict.fromkeys(key[:2] for key in lanes))}
    ordered = sorted(lanes.values(), key=lambda x: (agents[x.depth, x.agent], x.tool is not None))
    ordered += [rest] if rest.bars else []
    for lane in ordered:
        _stack(lane, gap)
    return ordered


def _stack(lane: Swimlane, gap: float) -> None:
    """Give bars that overlap rows of their own."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for bar in sorted(lane.bars, key=lambda bar: bar.start):
        while busy and busy[0][0] + gap <= bar.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        bar.row = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (bar.end, bar.row))
        lane.rows = max(lane.rows, bar.row + 1)
