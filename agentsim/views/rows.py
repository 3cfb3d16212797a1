"""How an event reads. The panel, the report, tables and the terminal all render these rows."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from operator import itemgetter
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from agentsim.log.asides import SHOWN_KINDS, Aside, with_secrets_whole
from agentsim.log.events import SYSTEM, USER, Event, origin, reply_origin
from agentsim.log.failures import failed
from agentsim.log.requests import Request, asides_of, requests_of
from agentsim.log.tree import describe_call
from agentsim.log.values import shorten

STALE = "stale"
# Each provider's words for a reply that ended as it should.
_USUAL_ENDINGS = {"stop", "end_turn", "stop_sequence", "completed"}
_USUAL_ENDINGS |= {"tool_call", "tool_calls", "tool_use", "function_call"}
# As Pydantic AI and LangChain put it.
_ANSWERED = ("Final result processed.", "Returning structured response: ")


class Look(NamedTuple):
    """A sign and a label tell rows apart without colour; `style` names the colour."""

    style: str
    sign: str
    label: str


class EventRow(NamedTuple):
    event: Event
    look: Look
    tool: str | None
    value: Any
    """The arguments, the output or the text."""
    marks: tuple[str, ...]
    """What a reader has to know before trusting the row."""

    @property
    def kind(self) -> str:
        return f"{self.look.sign} {self.look.label}"

    def content(self, limit: int = 120) -> str:
        """Return what the row says, on one line."""
        marks = "".join(f"[{mark}] " for mark in self.marks)
        if self.event.kind == "function_call":
            return marks + describe_call(self.tool, self.event.arguments, limit)
        name = "" if self.tool is None else f"{shorten(self.tool, 60)}: "
        return marks + name + shorten(self.value, limit)


def rows_of(events: Sequence[Event]) -> list[EventRow]:
    """Return a row for each event, and for each print and graph update in its place."""
    requests = requests_of(events)
    placed = [(index, row_of(event, requests)) for index, event in enumerate(events)]
    shown = with_secrets_whole([a for a in asides_of(events) if a.kind in SHOWN_KINDS])
    asides = [(aside.row, aside_row(aside)) for aside in shown]
    # The merge is stable, so an aside comes before the event that has the same row.
    return [row for _, row in heapq.merge(asides, placed, key=itemgetter(0))]


def aside_row(aside: Aside) -> EventRow:
    """Return an aside's row. Its event is made up for the row, and is in no log."""
    event = Event(kind="message", step=aside.step, turn=0, agent=aside.agent)
    if aside.kind == "print":
        return EventRow(event, Look("aside", "…", "printed"), None, aside.value.strip("\n"), ())
    return EventRow(event, Look("aside", "Δ", "update"), aside.node, aside.value, ())


def row_of(event: Event, requests: Mapping[int, Request] = {}) -> EventRow:
    tool: str | None = None
    value: Any = event.text or ""
    if event.kind == "function_call":
        tool, value = event.tool, event.arguments or ""
    elif event.kind == "function_call_output":
        tool, value = event.tool, event.output
    elif event.kind == "approval":
        tool = event.tool
    elif event.kind == "agent_handoff":
        value = f"to {event.to_agent}"
    return EventRow(event, _look(event), tool, value, _marks(event, requests))


def _marks(event: Event, requests: Mapping[int, Request]) -> tuple[str, ...]:
    holds = {
        "by hand": reply_origin(event) == "manual",
        "ran again": event.ran_again,
        "not held": event.not_held,
        "made up": event.made_up,
    }
    logged = [f"from {_short_name(event.from_run or '')}"] if event.from_log is not None else []
    return (*(mark for mark in holds if holds[mark]), *logged, *reply_marks(event, requests))


def reply_marks(event: Event, requests: Mapping[int, Request]) -> tuple[str, ...]:
    """Return the marks that are about a model's reply as a whole."""
    request, ending = requests.get(event.model_step or 0), (event.finish_reason or "stop").lower()
    holds = {
        STALE: request is not None and request.recorded is not None,
        f"retries: {event.retries}": bool(event.retries),
        f"ended: {shorten(ending, 40)}": ending not in _USUAL_ENDINGS,
    }
    return tuple(mark for mark in holds if holds[mark])


def _short_name(run: str) -> str:
    """A file's folder tells little, and may be long."""
    return shorten(PureWindowsPath(run).name, 60)  # This kind of path takes either slash.


def _look(event: Event) -> Look:
    match event.kind:
        case "message" if event.agent in (USER, SYSTEM):
            return Look(event.agent, "▸", event.agent)
        case "message":
            return Look("message", "◂", "reply")
        case "function_call":
            return Look("call", "→", "call")
        case "function_call_output":
            return _output_look(event)
        case "repeat_detected":
            return Look("repeat", "↻", f"repeat: {event.repeat_level}")
        case "agent_handoff":
            return Look("handoff", "⇄", "handoff")
        case "approval":
            return Look("mock", "✔", "approved") if event.output else Look("guard", "✘", "rejected")
        case "error":
            return Look("error", "✖", "error")


def accepts_answer(event: Event) -> bool:
    """Return whether an output accepts its call's arguments as the agent's structured answer."""
    return type(event.output) is str and event.output.startswith(_ANSWERED) and not event.is_error


def _output_look(event: Event) -> Look:
    source = origin(event)
    if accepts_answer(event):
        return Look("message", "◂", "answer")
    if source == "guard":
        return Look("guard", "⊘", "blocked")
    if source in ("mock", "manual"):
        sign, how = ("◆", "mocked") if source == "mock" else ("✎", "by hand")
        if failed(event):
            return Look("error", sign + "✖", f"error, {how}")
        return Look("mock", sign, how)
    if failed(event):
        return Look("error", "✖", "error")
    return Look("output", "←", "replayed" if event.source == "replay" else "output")


def as_lines(
    events: Sequence[Event], marked: Collection[int] = (), *, most: int | None = None
) -> str:
    """Return the timeline as text: at most `most` rows, round the first mark or at the end."""
    if not events:
        return "(no events)"
    start, stop = 0, len(events)
    if most is not None and stop > most:
        start = max(0, min(min(marked, default=stop) - most // 2, stop - most))
        stop = start + most
    agents = {i: "  " * events[i].depth + shorten(events[i].agent, 24) for i in range(start, stop)}
    width = max(5, *map(len, agents.values()))
    lines = [f"    row  step  {'agent':{width}}  event"]
    if start:
        lines.append(f"    … {start} earlier rows")
    for row, agent in agents.items():
        shown, mark = row_of(events[row], requests_of(events)), ">>" if row in marked else "  "
        place = f"{mark}{row:5} {shown.event.step:5}  {agent:{width}}"
        lines.append(f"{place}  {shown.kind:17} {shown.content()}")
    if stop < len(events):
        lines.append(f"    … {len(events) - stop} later rows")
    return "\n".join(lines)
