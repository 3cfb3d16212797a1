"""The part of a run that a fork or a rewind goes through again, with no model and no tool."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentsim.engine.changes import Change
from agentsim.engine.playback import Playback
from agentsim.engine.script import Node, Script, has_ended
from agentsim.log.events import USER, Event
from agentsim.log.requests import Log
from agentsim.log.tree import ModelNode, ToolNode, Turn, nodes_in


@dataclass
class Unlogged:
    """What a fork needs besides the log, by step. It lives in memory only."""

    values: dict[int, Any] = field(default_factory=dict)
    """Results that were more than JSON data."""
    errors: dict[int, BaseException] = field(default_factory=dict)
    """What was raised, as the very objects."""
    mocks: dict[int, tuple[object, ...]] = field(default_factory=dict)
    """The ready-made mocks that answered, whose uses are counted."""
    effectful: dict[int, object] = field(default_factory=dict)
    """The tool calls that ran a sub-agent from code of their own, each with its tool's owner."""
    dropped: dict[int, bool] = field(default_factory=dict)
    """Tool calls that ended with no output."""
    unheld: dict[int, bool] = field(default_factory=dict)
    """Tool calls that the agent's loop answered itself, or passed over."""
    reopened: dict[int, bool] = field(default_factory=dict)
    """Model calls that are pending again, as no handler took their failure."""
    hidden: dict[int, bool] = field(default_factory=dict)
    """Steps from a file that have a placeholder for a secret. Elsewhere such text is just text."""

    def copy(self, steps: set[int] | None = None) -> "Unlogged":
        if steps is None:
            return Unlogged(**{name: table.copy() for name, table in vars(self).items()})
        tables = vars(self).items()
        return Unlogged(**{name: {s: t[s] for s in steps & t.keys()} for name, t in tables})


@dataclass(frozen=True)
class Snapshot:
    events: Log
    unlogged: Unlogged
    next_step: int
    upcoming: tuple[Turn, ...]
    """User messages that were still to come by themselves."""
    changes: tuple[Change, ...] = ()
    skips_opening: bool = False
    """Whether what came before the user's first message is left out."""


class Past(Playback):
    """A playback of some of a run's own log.

    - `kept` are the steps whose outcomes are given again.
    - `asked` are the steps that come up again: those, and the ones that are left pending.
    - `had(event)` says whether an event that is no call had happened by then.
    """

    def __init__(
        self,
        script: Script,
        unlogged: Unlogged,
        kept: set[int],
        asked: set[int],
        had: Callable[[Event], bool],
    ) -> None:
        super().__init__(script, lambda node: node.step in kept)
        self.unlogged, self.kept, self.asked, self.had = unlogged, kept, asked, had
        self.turns = [t for t in script.tree.turns if t.message is None or had(t.message)]
        self.changes: Sequence[Change] = ()
        self.keeps_sources = False
        """Whether outputs keep their source, and are not marked as replayed."""
        self.opens_before = 0
        """A call before this step that only runs a sub-agent is entered, as it had been."""
        self.has_strayed = False
        """Whether a call has come that the log does not have, where it has others."""
        self._first_reopened = min(unlogged.reopened, default=math.inf)
        failures = [script.failures[step] for step in unlogged.reopened.keys() & script.failures]
        self._failed_at = min((script.row_of(tries[-1]) for tries in failures), default=-1)
        """The row of the first failure that nothing handled."""

    def enters(self, node: Node | None, delegates: bool) -> bool:
        """Whether the call's body must run, for the calls inside it to come up."""
        if not isinstance(node, ToolNode) or not node.inside:
            return False
        if node.step in self.kept:
            # A sub-agent that was cut off, as by a timeout, would wait for ever.
            return delegates and all(self._ends(inner) for inner in nodes_in(node.inside))
        if delegates and node.step < self.opens_before:
            return True
        return any(inner.step in self.asked for inner in nodes_in(node.inside))

    def shows(self, event: Event) -> bool:
        """Whether the log will have the event again, once the agent has caught up."""
        tool = self.script.tree.tools.get(event.step)
        if event.parent is not None and event.parent not in self.asked:
            return False
        if event.kind == "function_call_output":
            return event.step in self.kept
        if event.kind == "repeat_detected" and tool is not None:
            is_later = any(event is found for found in tool.later_detections)
            return event.step in self.kept if is_later else self.shows(tool.request)
        if event.model_step is not None and event.agent != USER:
            return event.model_step in self.kept
        if event.kind == "function_call" or event in self.script.failures.get(event.step, ()):
            return event.step in self.asked
        return self.had(event)

    def drops(self, node: Node | None) -> bool:
        return node is not None and node.step in self.asked and node.step in self.unlogged.dropped

    def _ends(self, node: Node) -> bool:
        return node.step in self.kept or self.drops(node)

    def owes(self, node: Node) -> bool:
        """Whether the agent has to ask for it again.

        A loop gives its own answers only once their batch is over, and what was asked for after a
        failure that nothing handled may have come of that failure.
        """
        if node.step in self.unlogged.unheld:
            return False
        return node.step <= self._first_reopened or self.script.asked_at(node) <= self._failed_at


def before_step(snapshot: Snapshot, at: int, keeps_call: bool = False) -> Past:
    """Every call before step `at` that had ended, and the calls that `at` is inside.

    A call depends only on earlier steps, so all of these come up again, and so does `at`. If the
    loop answers that one itself, the place to pause is the model call that asked for it.
    """
    script, unlogged = Script(snapshot.events), snapshot.unlogged
    tools = script.tree.tools
    if at in unlogged.unheld and at in tools and not (keeps_call or tools[at].approval):
        at = tools[at].request.model_step or at
    undone = _out_of_order(tools.values(), unlogged, at) | unlogged.reopened.keys()
    # A framework goes on only once every approval of a batch is decided.
    decided = [script.row_of(n.approval) for n in tools.values() if n.approval and n.step >= at]
    undone |= {n.step for n in tools.values() if n.ended > min(decided, default=math.inf)}
    undone |= {
        node.step
        for node in tools.values()
        if node.inside and any(n.step >= at or n.step in undone for n in nodes_in(node.inside))
    }
    nodes: list[Node] = [*script.models.values(), *tools.values()]
    asked = {node.step for node in nodes if node.step <= at}
    kept = {node.step for node in nodes if node.step < at and has_ended(node)} - undone
    past = Past(script, unlogged, kept, asked, lambda e: e.step + _is_decided_at(e) <= at)
    past.opens_before = at
    return past


def _is_decided_at(event: Event) -> bool:
    """Whether it comes of releasing its step, and not before that."""
    return event.kind == "approval" or event.model_step is not None


def _out_of_order(tools: Iterable[ToolNode], unlogged: Unlogged, at: int) -> set[int]:
    """Earlier steps whose outcome builds on a later step's, through state or a mock's count.

    They are left pending. They ended after `at` was asked for, so it does not depend on them.
    """
    linked = [n for n in tools if n.output and (n.output.state or n.step in unlogged.mocks)]
    first_later = min((node.ended for node in linked if node.step >= at), default=math.inf)
    return {node.step for node in linked if node.step < at and node.ended > first_later}


def before_the_last(snapshot: Snapshot, within: Past | None = None) -> Past | None:
    """All but the last thing that a step did: to end a call, go into one, or approve one.

    With `within`, only that part of the snapshot counts as done.
    """
    script, unlogged = within.script if within else Script(snapshot.events), snapshot.unlogged
    had = within.had if within else lambda event: True
    nodes: list[Node] = [*script.models.values(), *script.tree.tools.values()]
    nodes = [node for node in nodes if within is None or node.step in within.asked]
    known = {node.step for node in nodes}
    ended = [n for n in nodes if has_ended(n) and n.step not in unlogged.reopened]
    ended = [node for node in ended if within is None or node.step in within.kept]
    steps = {node.step for node in ended}
    # Each with its row. A call with others inside ends by itself, and so its step was the way in.
    moves: list[tuple[float, int]] = []
    for node in nodes:
        if isinstance(node, ToolNode) and node.approval is not None and had(node.approval):
            moves.append((script.row_of(node.approval), node.step))
        inside = [n for n in nodes_in(getattr(node, "inside", ())) if n.step in known]
        if inside:
            moves.append((min(map(script.asked_at, inside)) - 0.5, node.step))
        elif node.step in steps and node.step not in unlogged.unheld:
            moves.append((node.ended, node.step))
    said = (turn.message for turn in script.tree.turns if turn.message and had(turn.message))
    moves += [(script.row_of(message), message.step) for message in said if message.model_step]
    if not moves:
        return None
    row, step = max(moves)
    undone = script.tree.tools.get(step)
    inner = {node.step for node in nodes_in(undone.inside)} if undone else set()
    kept = {node.step for node in ended if node.ended < row} - inner - {step}
    # A model call's row is that of the event which follows it.
    asked = {n.step for n in nodes if script.asked_at(n) - isinstance(n, ModelNode) < row} - inner
    events = (event for event in snapshot.events if script.row_of(event) < row)
    earlier = {id(event) for event in events if had(event)}
    past = Past(script, unlogged, kept, asked | {step}, lambda event: id(event) in earlier)
    past.changes = snapshot.changes
    return past
