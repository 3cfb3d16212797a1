"""The part of a run that a fork goes through again, with no model and no tool."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agentsim.engine.replay import LANE
from agentsim.errors import DivergenceError
from agentsim.log.events import Event
from agentsim.log.tree import (
    Item,
    ModelNode,
    ToolNode,
    Tree,
    Turn,
    describe_call,
    describe_reply,
    walk,
)

Node = ModelNode | ToolNode


@dataclass
class Unlogged:
    """What a fork needs besides the log, by step. It lives in memory only."""

    values: dict[int, Any] = field(default_factory=dict)
    """Results that were more than JSON data."""
    errors: dict[int, BaseException] = field(default_factory=dict)
    """What tools raised: a framework's handlers go by its type."""
    mocks: dict[int, tuple[object, ...]] = field(default_factory=dict)
    """The ready-made mocks that answered, whose uses are counted."""
    unanswered: dict[int, tuple[int, int | None, str, str | None]] = field(default_factory=dict)
    """The turn, parent, agent and lane of each model call that has no reply."""
    dropped: set[int] = field(default_factory=set)
    """Tool calls that ended with no output."""

    def copy(self) -> "Unlogged":
        return Unlogged(**{name: table.copy() for name, table in vars(self).items()})


@dataclass(frozen=True)
class Snapshot:
    events: tuple[Event, ...]
    unlogged: Unlogged
    next_step: int
    upcoming: tuple[Turn, ...]
    """User messages that were still to come by themselves."""


class Prefix:
    """Every call before step `at` that had ended, and the calls that `at` is inside.

    A call depends only on earlier steps, so all of these come up again, and so does `at`.
    """

    def __init__(self, snapshot: Snapshot, at: int, keeps_sources: bool = False) -> None:
        self.at, self.unlogged, self.keeps_sources = at, snapshot.unlogged, keeps_sources
        self.fresh_from = min(at + 1, snapshot.next_step)
        self.tree = tree = Tree(snapshot.events)
        self._add_unanswered()
        self.turns = [t for t in tree.turns if t.message is None or t.message.step <= at]
        undone = self._out_of_order()
        cut = undone | {
            node.step
            for node in tree.tools.values()
            if node.inside and any(n.step >= at or n.step in undone for n in _nodes(node.inside))
        }
        answered: list[Node] = [node for node in tree.models.values() if node.step < at]
        answered += [
            n for n in tree.tools.values() if n.step < at and n.output and n.step not in cut
        ]
        self._left = {node.step: node for node in answered}
        self._order = deque(sorted(answered, key=lambda node: node.ended))

    def _out_of_order(self) -> set[int]:
        """Earlier steps whose outcome builds on a later step's, through state or a mock's count.

        They are left pending. They ended after `at` was asked for, so it does not depend on them.
        """
        linked = [
            node
            for node in self.tree.tools.values()
            if node.output and (node.output.state or node.step in self.unlogged.mocks)
        ]
        first_later = min((node.ended for node in linked if node.step >= self.at), default=math.inf)
        return {node.step for node in linked if node.step < self.at and node.ended > first_later}

    def _add_unanswered(self) -> None:
        """A model call with no reply has no event, but must keep its step and its place."""
        turns = {turn.message.turn if turn.message else 0: turn for turn in self.tree.turns}
        for step, (turn, parent, agent, lane) in self.unlogged.unanswered.items():
            data = None if lane is None else {LANE: lane}
            first = Event(kind="message", step=step, turn=turn, agent=agent, data=data)
            node = ModelNode(step, first, 0, [])
            if parent is not None:
                self.tree.tools[parent].inside.append(node)
            elif turn in turns:
                turns[turn].items.append(node)

    def answers(self, node: Node | None) -> bool:
        """Whether the call's outcome is in the prefix, and still to be given."""
        return node is not None and node.step in self._left

    def enters(self, node: Node | None, delegates: bool) -> bool:
        """Whether the call's body must run, for the calls inside it to come up."""
        if not isinstance(node, ToolNode) or node.step >= self.at:
            return False
        if not self.answers(node):
            return bool(node.inside)
        # A sub-agent that was cut off, as by a timeout, would wait for ever.
        return delegates and bool(node.inside) and all(map(self._ends, _nodes(node.inside)))

    def drops(self, node: Node | None) -> bool:
        """Whether the call ended with no output."""
        return node is not None and node.step < self.at and node.step in self.unlogged.dropped

    def _ends(self, node: Node) -> bool:
        return self.answers(node) or self.drops(node)

    def next_due(self) -> Node | None:
        """Outcomes are given in their recorded order, so that state ends up the same."""
        while self._order and self._order[0].step not in self._left:
            self._order.popleft()
        return self._order[0] if self._order else None

    def settle(self, node: Node) -> None:
        self._left.pop(node.step, None)
        if isinstance(node, ToolNode) and node.inside:
            for inner in _nodes(node.inside):
                self._left.pop(inner.step, None)

    def check_complete(self, came: str) -> None:
        if (node := self.next_due()) is None:
            return
        if isinstance(node, ModelNode):
            expected = f"a model call by {node.first.agent!r} (reply: {describe_reply(node.reply)})"
        else:
            expected = describe_call(node.request.tool, node.request.arguments)
        raise DivergenceError(
            f"The agent did not do again what it did at step {node.step}, so this point cannot be "
            f"reached. Nothing was called for real.\n- expected: {expected}\n+ got: {came}"
        )


def _nodes(items: list[Item]) -> Iterator[Node]:
    return (item for item in walk(items) if not isinstance(item, Event))
