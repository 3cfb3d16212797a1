"""A log made ready to be played back."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from agentsim.log.asides import Aside, Mark, cannot_be_repeated
from agentsim.log.events import USER, Event
from agentsim.log.requests import Request, asides_of, requests_of
from agentsim.log.tree import Item, ModelNode, ToolNode, Tree, Turn, is_failure_of, nodes_in, walk
from agentsim.log.values import canonical

Node = ModelNode | ToolNode
Place = Turn | ToolNode
"""Where calls are made: at the top of a turn, or inside a tool call."""

NEVER = sys.maxsize


def items_of(place: Place) -> list[Item]:
    return place.items if isinstance(place, Turn) else place.inside


def has_ended(node: Node) -> bool:
    """Return whether the log has the call's outcome: a reply, a raised failure, or an output."""
    return node.output is not None if isinstance(node, ToolNode) else node.ended != NEVER


class LogIndex:
    """The tree of a log, in which a call owns its failed attempts, and one with no reply is too.

    Forks may share one. It never changes, except that a secret may be put back.
    """

    def __init__(self, events: Sequence[Event]) -> None:
        self.events, self.requests, tree = events, requests_of(events), Tree(events)
        self.turns, self.tools, self.models = tree.turns, tree.tools, dict(tree.models)
        self.tree = tree
        self._rows = {id(event): row for row, event in enumerate(events)}
        self._put_in: list[Event] = []
        """Events that have taken another's row. They are kept so that their ids stay their own."""
        self.failures: dict[int, list[Event]] = {}
        for row, event in enumerate(events):
            if event.kind == "error" and self._is_a_calls_own(event, row):
                self.failures.setdefault(event.step, []).append(event)
        self.asides: dict[int, list[Aside]] = {}
        """Each call's marks, and what was printed inside it."""
        self._marked: dict[Mark, set[int]] = defaultdict(set)
        for aside in asides_of(events):
            if aside.kind == "mark":
                self._marked[aside.value].add(aside.step)
            if aside.kind == "mark" or aside.inside:
                self.asides.setdefault(aside.step, []).append(aside)
        if owned := {id(event) for failures in self.failures.values() for event in failures}:
            places: list[Place] = [*tree.turns, *tree.tools.values()]
            for items in map(items_of, places):
                items[:] = [item for item in items if id(item) not in owned]
        self._add_unanswered_calls()
        self.last_step = max([0, *self.models, *self.tools])

    def _is_a_calls_own(self, error: Event, row: int) -> bool:
        if error.tool is not None:
            return error.step in self.tools
        if error.step in self.requests:
            return is_failure_of(self.requests[error.step], error, row)
        first = self.models[error.step].first if error.step in self.models else None
        return first is not None and (first.turn, first.parent) == (error.turn, error.parent)

    def _add_unanswered_calls(self) -> None:
        # What the user said comes with its turn, and so is no call to match.
        requests = [request for request in self.requests.values() if request.agent != USER]
        if any(r.turn == 0 for r in requests) and (not self.turns or self.turns[0].message):
            self.turns.insert(0, Turn(None))
        turns = {turn.message.turn if turn.message else 0: turn for turn in self.turns}
        for request in sorted(requests, key=lambda request: request.step):
            step = request.step
            place = self.tools.get(request.parent) if request.parent else turns.get(request.turn)
            if step in self.models or place is None:
                continue
            failures = self.failures.get(step)
            if failures and failures[-1].exception:
                node = ModelNode(step, failures[-1], self.row_of(failures[-1]), [])
            else:
                nothing = Event(kind="error", step=step, turn=request.turn, agent=request.agent)
                node = ModelNode(step, nothing, NEVER, [])
            self.models[step], items = node, items_of(place)
            later = (i for i, item in enumerate(items) if item.step > step)
            items.insert(next(later, len(items)), node)

    @property
    def nodes(self) -> list[Node]:
        return [*self.models.values(), *self.tools.values()]

    def marked(self, mark: Mark) -> set[int]:
        return self._marked[mark]

    def asides_inside(self, node: ToolNode) -> list[Aside]:
        """Return those of a call and of all the calls inside it, in order."""
        steps = [node.step, *(inner.step for inner in nodes_in(node.inside))]
        return sorted((a for step in steps for a in self.asides.get(step, ())), key=lambda a: a.row)

    def has_reached_outside(self, node: ToolNode) -> bool:
        return any(map(cannot_be_repeated, self.asides_inside(node)))

    def row_of(self, event: Event) -> int:
        return self._rows[id(event)]

    def find_row(self, event: Event) -> int | None:
        return self._rows.get(id(event))

    def put_in_place_of(self, old: Event, new: Event) -> None:
        self._put_in.append(new)
        self._rows[id(new)] = self.row_of(old)

    def asked_at(self, node: Node) -> int:
        """Return the row at which a call was asked for. With no request, it is the latest."""
        if isinstance(node, ToolNode):
            return self.row_of(node.request)
        request = self.requests.get(node.step)
        return node.ended if request is None else request.row

    def parent_of(self, node: Node) -> int | None:
        if isinstance(node, ToolNode):
            return node.request.parent
        return (self.requests.get(node.step) or node.first).parent

    def ends_in_words(self, place: Place) -> bool:
        """Return whether the last reply there is a final one, which asks for no tool."""
        replies = [item for item in items_of(place) if isinstance(item, ModelNode) and item.replied]
        return bool(replies) and not replies[-1].calls

    def all_inside(self, node: ToolNode) -> list[tuple[int, Event | Request]]:
        """Return all that was logged inside a call, in order and each with its row."""
        events: list[Event | None] = []
        found: list[tuple[int, Event | Request]] = []
        for item in walk(node.inside):
            if isinstance(item, Event):
                events.append(item)
                continue
            events += self.failures.get(item.step, ())
            if isinstance(item, ToolNode):
                events += [item.request, *item.detections, item.approval, item.output]
                events += item.later_detections
                continue
            events.append(item.first if item.first.kind == "message" else None)
            if (request := self.requests.get(item.step)) is not None:
                found.append((request.row, request))
        found += [(self.row_of(event), event) for event in events if event is not None]
        return sorted(found, key=lambda pair: pair[0])

    def answer_to(self, tool: str, arguments: Any) -> ToolNode | None:
        """Return the first recorded answer to the same call, wherever it was made."""
        return self._answered.get((tool, canonical(arguments)))

    @cached_property
    def _answered(self) -> dict[tuple[str | None, str], ToolNode]:
        nodes = reversed(self.tools.values())
        return {(n.request.tool, canonical(n.request.arguments)): n for n in nodes if n.output}
