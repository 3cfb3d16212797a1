"""Finds, from logs alone, the first call of a failed run that no successful run made there."""

from collections.abc import Container, Iterable, Sequence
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
    """Return where `failed` leaves the successful runs that it follows longest.

    Every field is None if there is no successful run, or if one made the very same calls.
    """
    shared = [(_common_prefix(failed, other), other) for other in successful]
    if not shared or any(n == len(failed) == len(other) for n, other in shared):
        return Departure(None, None, None)
    at = max(n for n, _ in shared)
    instead = dict.fromkeys(_describe(other, at) for n, other in shared if n == at)
    return Departure(
        failed[at].step if at < len(failed) else None, _describe(failed, at), " or ".join(instead)
    )


def _common_prefix(one: Sequence[Event], other: Sequence[Event]) -> int:
    for index, (a, b) in enumerate(zip(one, other, strict=False)):
        if canonical([a.tool, a.arguments]) != canonical([b.tool, b.arguments]):
            return index
    return min(len(one), len(other))


def _describe(calls: Sequence[Event], at: int) -> str:
    return describe_call(calls[at].tool, calls[at].arguments, 200) if at < len(calls) else _NOTHING
