"""A log made ready to be played back."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from agentsim.log.asides import Aside
from agentsim.log.events import USER, Event
from agentsim.log.requests import Request, asides_of, requests_of
from agentsim.log.tree import Item, ModelNode, ToolNode, Tree, Turn, is_failure_of, walk
from agentsim.log.values import canonical

Node = ModelNode | ToolNode
Place = Turn | ToolNode
"""Where calls are made: at the top of a turn, or inside a tool call."""

NEVER = sys.maxsize


def items_of(place: Place) -> list[Item]:
    return place.items if isinstance(place, Turn) else place.inside


class Script:
    """The tree of a log, in which a call owns its failed attempts, and one with no reply is too.

    A replay and its forks share one. It never changes, except that a secret may be put back.
    """

    def __init__(self, events: Sequence[Event]) -> None:
        self.requests = requests_of(events)
        self.tree = tree = Tree(events)
        self.rows = {id(event): row for row, event in enumerate(events)}
        self._replaced: list[Event] = []
        """They have to live for their ids in `rows` to stay their own."""
        self.failures: dict[int, list[Event]] = {}
        for row, event in enumerate(events):
            if event.kind == "error" and self._is_a_calls_own(event, row):
                self.failures.setdefault(event.step, []).append(event)
        self.printed: dict[int, list[Aside]] = {}
        """By the tool call that they are inside."""
        for aside in asides_of(events):
            if aside.inside:
                self.printed.setdefault(aside.step, []).append(aside)
        began_unasked = any(r.turn == 0 and r.agent != USER for r in self.requests.values())
        if began_unasked and (not tree.turns or tree.turns[0].message):
            tree.turns.insert(0, Turn(None))
        turns = {turn.message.turn if turn.message else 0: turn for turn in tree.turns}
        if owned := {id(event) for failures in self.failures.values() for event in failures}:
            places: list[Place] = [*tree.turns, *tree.tools.values()]
            for items in map(items_of, places):
                items[:] = [item for item in items if id(item) not in owned]
        self.models = dict(tree.models)
        for step in sorted(self.requests.keys() - tree.models.keys()):
            if (request := self.requests[step]).agent == USER:
                continue  # What the user said comes with its turn.
            place = tree.tools.get(request.parent) if request.parent else turns.get(request.turn)
            if place is not None:
                self.models[step] = node = self._stand_in(request)
                items = items_of(place)
                later = (i for i, item in enumerate(items) if item.step > step)
                items.insert(next(later, len(items)), node)
        self.has_errors = any(event.kind == "error" for event in events)
        self.last_step = max([0, *self.models, *tree.tools])

    def _is_a_calls_own(self, error: Event, row: int) -> bool:
        if error.tool is not None:
            return error.step in self.tree.tools
        if error.step in self.requests:
            return is_failure_of(self.requests[error.step], error, row)
        reply = self.tree.models.get(error.step)
        return reply is not None and (reply.first.turn, reply.first.parent) == (
            error.turn,
            error.parent,
        )

    def _stand_in(self, request: Request) -> ModelNode:
        failures = self.failures.get(request.step)
        if failures and failures[-1].exception:
            return ModelNode(request.step, failures[-1], self.rows[id(failures[-1])], [])
        nothing = Event(kind="error", step=request.step, turn=request.turn, agent=request.agent)
        return ModelNode(request.step, nothing, NEVER, [])

    def row_of(self, event: Event) -> int:
        return self.rows[id(event)]

    def put_in_place_of(self, old: Event, new: Event) -> None:
        self._replaced.append(old)
        self.rows[id(new)] = self.row_of(old)

    def asked_at(self, node: Node) -> int:
        """The row at which a call was asked for, or with no request, the latest that it can be."""
        if isinstance(node, ToolNode):
            return self.row_of(node.request)
        request = self.requests.get(node.step)
        return node.ended if request is None else request.row

    def all_inside(self, node: ToolNode) -> Iterator[tuple[float, Event | Request]]:
        """All that was logged inside a call, each with its row."""
        for item in walk(node.inside):
            events: list[Event | None]
            if isinstance(item, Event):
                events = [item]
            elif isinstance(item, ToolNode):
                events = [item.request, *item.detections, item.approval, item.output]
                events += item.later_detections
            else:
                events = [item.first] if item.first.kind == "message" else []
                if (request := self.requests.get(item.step)) is not None:
                    yield request.row - 0.5, request
            if not isinstance(item, Event):
                events += self.failures.get(item.step, ())
            yield from ((self.row_of(event), event) for event in events if event is not None)

    def answer_to(self, tool: str | None, arguments: Any) -> ToolNode | None:
        """The first recorded answer to the same call, wherever it was made."""
        return self._answered.get((tool, canonical(arguments)))

    @cached_property
    def _answered(self) -> dict[tuple[str | None, str], ToolNode]:
        nodes = reversed(self.tree.tools.values())
        return {(n.request.tool, canonical(n.request.arguments)): n for n in nodes if n.output}


def has_ended(node: Node) -> bool:
    """Whether the log has the call's outcome: a reply, a failure that was raised, or an output."""
    return node.output is not None if isinstance(node, ToolNode) else node.ended != NEVER
