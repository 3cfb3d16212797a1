"""How an event reads: one wording for tables, terminals and the panel."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from agentsim.log.events import SYSTEM, USER, Event, origin
from agentsim.log.tree import describe_call
from agentsim.log.values import shorten


class Look(NamedTuple):
    """A sign and a label tell rows apart without colour; `style` names the colour."""

    style: str
    sign: str
    label: str


def look(event: Event) -> Look:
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
        case "error":
            return Look("error", "✖", "error")


def _output_look(event: Event) -> Look:
    source = origin(event)
    if source == "guard":
        return Look("guard", "⊘", "blocked")
    if source in ("mock", "manual"):
        sign, how = ("◆", "mocked") if source == "mock" else ("✎", "by hand")
        if event.is_error:
            return Look("error", sign + "✖", f"error, {how}")
        return Look("mock", sign, how)
    if event.is_error:
        return Look("error", "✖", "error")
    return Look("output", "←", "replayed" if event.source == "replay" else "output")


def content(event: Event, limit: int = 120) -> str:
    """What an event says, on one line."""
    match event.kind:
        case "function_call":
            return describe_call(event.tool, event.arguments, limit)
        case "function_call_output":
            return f"{shorten(event.tool, 60)}: {shorten(event.output, limit)}"
        case "agent_handoff":
            return f"to {shorten(event.to_agent, limit)}"
        case _:
            return shorten(event.text or "", limit)


def as_lines(
    events: Sequence[Event], marked: Collection[int] = (), *, most: int | None = None
) -> str:
    """The timeline as plain text: at most `most` rows, round the first marked one or at the end."""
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
        event, mark = events[row], ">>" if row in marked else "  "
        _, sign, label = look(event)
        what = f"{sign} {label}"
        lines.append(f"{mark}{row:5} {event.step:5}  {agent:{width}}  {what:17} {content(event)}")
    if stop < len(events):
        lines.append(f"    … {len(events) - stop} later rows")
    return "\n".join(lines)
