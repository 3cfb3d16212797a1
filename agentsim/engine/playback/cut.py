"""The part of a run that a fork or a rewind goes through again, with no model and no tool."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentsim.engine.changes import Change
from agentsim.engine.logbook import Objects
from agentsim.engine.playback.divergence import Divergence
from agentsim.engine.playback.index import LogIndex, Node, has_ended
from agentsim.log.events import USER, Event
from agentsim.log.requests import Log
from agentsim.log.tree import ModelNode, ToolNode, Turn, nodes_in


@dataclass
class Checked:
    """How much of a program's run has passed the control, as `evidence_in` measures it."""

    evidence: int = 0
    is_cut_short: bool = False
    """Whether a refusal has kept it from the end, so that the forks themselves are checked."""
    fork_texts: Any = None
    """What the last fork to be checked has printed and returned."""
    parent: "Snapshot | None" = None
    """In such a fork: the run that it is to be compared with, when it has come as far."""


@dataclass(frozen=True)
class Snapshot:
    """A run as it stood. One that is made from a file has only its log."""

    events: Log
    next_step: int
    agent: object
    """The name of what was simulated, if that is known."""
    objects: Objects = field(default_factory=Objects)
    upcoming: tuple[Turn, ...] = ()
    """The user's messages that were still to come by themselves."""
    changes: tuple[Change, ...] = ()
    divergences: tuple[Divergence, ...] = ()
    """In a replay: where the run has differed from the recording."""
    recorded: frozenset[int] = frozenset()
    """In a replay: the steps that are the same calls in the recording."""
    checked: Checked = field(default_factory=Checked)
    """All snapshots of one run share this."""
    ancestors: tuple[str, ...] = ()
    """The `run_id` of this run, and then of each that it was forked from."""


@dataclass(frozen=True, eq=False)
class Cut:
    """The past of a fork, as a part of a log."""

    source: Snapshot
    index: LogIndex
    kept: set[int]
    """The steps whose outcomes are given again."""
    asked: set[int]
    """The steps that come up again: the kept ones, and those that are left pending."""
    happened: set[int]
    """The ids of the events that had happened by then. It is asked of those that are no call."""
    opened: set[int] = field(default_factory=set)
    """Pending calls that had been entered. They are again, if they only run a sub-agent."""
    changes: Sequence[Change] = ()
    edited: Event | None = None
    """The message or the call that the fork has replaced."""
    keeps_sources: bool = False
    """Whether outputs keep their source, and are not marked as replayed."""
    ends_live: bool = False
    """Whether the code after the last call runs as new, and so may reach outside."""

    def had(self, event: Event) -> bool:
        return id(event) in self.happened

    @cached_property
    def turns(self) -> list[Turn]:
        return [turn for turn in self.index.turns if turn.message is None or self.had(turn.message)]

    def enters(self, node: ToolNode, is_free: bool) -> bool:
        """Return whether the call's body runs, so that the calls inside it come up.

        `is_free` says that to run it does nothing twice, as when it only runs a sub-agent.
        """
        inside = list(nodes_in(node.inside))
        if node.step in self.kept:
            # A sub-agent that was cut off, as by a timeout, would wait for ever.
            ends = all(inner.step in self.kept or self.drops(inner) for inner in inside)
            return is_free and bool(node.inside) and ends
        is_needed = any(inner.step in self.asked for inner in inside)
        return is_needed or (is_free and node.step in self.opened)

    def drops(self, node: Node) -> bool:
        """Return whether the call comes up again, and ends with no output as it did before."""
        return node.step in self.asked and node.step in self.index.marked("dropped")

    def shows(self, event: Event) -> bool:
        """Return whether the log will have the event again, once the agent has caught up."""
        tool = self.index.tools.get(event.step)
        if event.parent is not None and event.parent not in self.asked:
            return False
        if event.kind == "function_call_output":
            return event.step in self.kept
        if event.kind == "repeat_detected" and tool is not None:
            is_later = any(event is found for found in tool.later_detections)
            return event.step in self.kept if is_later else self.shows(tool.request)
        if event.model_step is not None and event.agent != USER:
            return event.model_step in self.kept
        if event.kind == "function_call" or event in self.index.failures.get(event.step, ()):
            return event.step in self.asked
        return self.had(event)

    def owes(self, node: Node) -> bool:
        """Return whether the agent has to ask for the call again.

        A loop gives its own answers only once their batch is over, and what was asked for after a
        failure that nothing handled may have come of that failure.
        """
        if node.step in self.index.marked("passed_over"):
            return False
        step, row = self._first_unhandled
        return node.step <= step or self.index.asked_at(node) <= row

    @cached_property
    def _first_unhandled(self) -> tuple[float, int]:
        """The step of the first model call that is to be tried again, and the row of its end."""
        steps = _to_retry(self.index)
        rows = (self.index.models[step].ended for step in steps)
        return min(steps, default=math.inf), min(rows, default=-1)


def _to_retry(index: LogIndex) -> set[int]:
    """Once the user has said something else, a failure is simply what ended its turn."""
    last_turn = index.turns[-1].message.turn if index.turns and index.turns[-1].message else 0
    failed = (index.models[step] for step in index.marked("unhandled") & index.models.keys())
    return {node.step for node in failed if node.first.turn == last_turn and not node.replied}


def before_step(source: Snapshot, at: int, edited: Event | None = None) -> Cut:
    """Keep every call before step `at` that had ended, and go into the calls that `at` is inside.

    A call depends only on earlier steps, so all of these come up again, and so does `at`. If the
    loop answers that one itself, the place to pause is the model call that asked for it.
    """
    index = LogIndex(source.events)
    tools = index.tools
    if at in index.marked("passed_over") and at in tools and not (edited or tools[at].approval):
        at = tools[at].request.model_step or at
    undone = _out_of_order(index, source.objects, at) | _to_retry(index)
    # A framework goes on only once every approval of a batch is decided.
    decided = [index.row_of(n.approval) for n in tools.values() if n.approval and n.step >= at]
    undone |= {n.step for n in tools.values() if n.ended > min(decided, default=math.inf)}
    undone |= {
        node.step
        for node in tools.values()
        if any(inner.step >= at or inner.step in undone for inner in nodes_in(node.inside))
    }
    return Cut(
        source,
        index,
        kept={node.step for node in index.nodes if node.step < at and has_ended(node)} - undone,
        asked={node.step for node in index.nodes if node.step <= at},
        happened={id(event) for event in source.events if _is_before(event, at)},
        opened={node.step for node in tools.values() if node.inside and node.step < at},
        changes=source.changes,
        edited=edited,
    )


def _is_before(event: Event, step: int) -> bool:
    comes_of_its_step = event.kind == "approval" or event.model_step is not None
    return event.step < step if comes_of_its_step else event.step <= step


def _out_of_order(index: LogIndex, objects: Objects, at: int) -> set[int]:
    """Return earlier steps whose outcome builds on a later one's, through state or a mock's count.

    They are left pending. They ended after `at` was asked for, so it does not depend on them.
    """
    ended = (node for node in index.tools.values() if node.output)
    linked = [n for n in ended if (n.output and n.output.state) or n.step in objects.mocks]
    first_later = min((node.ended for node in linked if node.step >= at), default=math.inf)
    return {node.step for node in linked if node.step < at and node.ended > first_later}


def before_the_last(source: Snapshot, within: Cut | None = None) -> Cut | None:
    """Keep all but the last thing that a step did: to end a call, go into one, or approve one.

    With `within`, only that part of the snapshot counts as done.
    """
    index = within.index if within else LogIndex(source.events)
    happened = within.happened if within else set(map(id, source.events))
    nodes = [node for node in index.nodes if within is None or node.step in within.asked]
    known = {node.step for node in nodes}
    ended = within.kept if within else {n.step for n in nodes if has_ended(n)} - _to_retry(index)
    # A move is known by its row, by whether it is that event or comes just before it, and its step.
    moves: list[tuple[int, bool, int]] = []
    for node in nodes:
        is_a_tool = isinstance(node, ToolNode)
        if isinstance(node, ToolNode) and node.approval and id(node.approval) in happened:
            moves.append((index.row_of(node.approval), True, node.step))
        inside = [n for n in nodes_in(getattr(node, "inside", ())) if n.step in known]
        if is_a_tool and inside:  # Such a call ends by itself, and so its step was the way in.
            moves.append((min(map(index.asked_at, inside)), False, node.step))
        elif node.step in ended and node.step not in index.marked("passed_over"):
            moves.append((node.ended, True, node.step))
    for said in (turn.message for turn in index.turns):
        if said and said.model_step and id(said) in happened:
            moves.append((index.row_of(said), True, said.step))
    if not moves:
        return None
    row, _, step = max(moves)
    undone = index.tools.get(step)
    inner = {node.step for node in nodes_in(undone.inside)} if undone else set()

    def was_asked(node: Node) -> bool:
        # A model call's row is that of the event which follows it.
        asked_at = index.asked_at(node)
        return asked_at <= row if isinstance(node, ModelNode) else asked_at < row

    def had_ended(node: Node) -> bool:
        # A call with others inside follows the last of them by itself, if only a moment later.
        inside = list(nodes_in(getattr(node, "inside", ())))
        is_earlier = node.ended < row or (bool(inside) and all(map(had_ended, inside)))
        return node.step in ended and node.step != step and is_earlier

    return Cut(
        source,
        index,
        kept={node.step for node in nodes if had_ended(node)} - inner,
        asked={node.step for node in nodes if was_asked(node)} - inner | {step},
        happened=happened & set(map(id, index.events[:row])),
        changes=source.changes,
    )
