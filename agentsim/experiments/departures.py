"""With logs alone: where a failed run first does what no successful run of its task did."""

from collections.abc import Container, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from agentsim.log.events import USER, Event
from agentsim.log.tree import ToolNode, Tree, describe_call, nodes_in
from agentsim.log.values import canonical
from agentsim.recording import Readable

_NOTHING = "(no further call)"


class Departure(NamedTuple):
    step: int | None
    action: str | None
    instead: str | None


def calls_of(run: Readable, tools: Container[str | None] | None = None) -> list[Event]:
    nodes = (node for turn in Tree(run.events).turns for node in nodes_in(turn.items))
    calls = (node.request for node in nodes if isinstance(node, ToolNode))
    return [call for call in calls if call.agent != USER and (tools is None or call.tool in tools)]


def departure(failed: Sequence[Event], successful: Iterable[Sequence[Event]]) -> Departure:
    """All of it is None if there is no successful run, or one that made the very same calls."""
    shared = [(_shared(failed, other), other) for other in successful]
    if not shared or any(n == len(failed) == len(other) for n, other in shared):
        return Departure(None, None, None)
    at = max(n for n, _ in shared)
    instead = dict.fromkeys(_said(other, at) for n, other in shared if n == at)
    return Departure(
        failed[at].step if at < len(failed) else None, _said(failed, at), " or ".join(instead)
    )


def _shared(one: Sequence[Event], other: Sequence[Event]) -> int:
    def is_same(pair: tuple[Event, Event]) -> bool:
        return len({canonical([call.tool, call.arguments]) for call in pair}) == 1

    return sum(1 for _ in takewhile(is_same, zip(one, other, strict=False)))


def _said(calls: Sequence[Event], at: int) -> str:
    return describe_call(calls[at].tool, calls[at].arguments, 200) if at < len(calls) else _NOTHING
