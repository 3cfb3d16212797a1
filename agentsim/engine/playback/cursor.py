"""How far a run has come in the log that it is played from.

That log has a past, a recording, or both. The past is the `cut`: a fork is given its outcomes at
once, and nothing else answers meanwhile. The recording is what a replay steps through: its
outcomes are only offered, so a mock or a person may answer otherwise.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentsim.engine.playback.cut import Cut
from agentsim.engine.playback.divergence import Cause, Divergence
from agentsim.engine.playback.index import LogIndex, Node, Place, has_ended
from agentsim.engine.playback.match import Matcher
from agentsim.engine.targets import Decision
from agentsim.log.drift import drift
from agentsim.log.edited_requests import Ignored, RequestDiffer
from agentsim.log.events import Event
from agentsim.log.failures import reads_as_error
from agentsim.log.replies import Reply
from agentsim.log.requests import Request
from agentsim.log.results import KeptResult
from agentsim.log.tree import ModelNode, ToolNode, Turn, describe_reply, nodes_in, reply_key
from agentsim.log.values import capture, shorten


@dataclass(frozen=True)
class Replay:
    """A recording, and how to replay it. Forks share one."""

    recording: LogIndex
    live: bool
    """Whether a model can carry on where the recording does not."""
    has_agent: bool = False
    """Whether a real agent's loop asks for the calls, and not the recording itself."""
    real_tools: bool = False
    only: frozenset[str] | None = None
    """The tools to which `real_tools` is limited."""
    results: Mapping[int, KeptResult] = field(default_factory=dict)
    """Copies of the results that were more than JSON data, if the run is still in memory."""
    rebuilt: Mapping[int, Request] = field(default_factory=dict)
    """What the recording tells of the main agent's requests, where it does not have them whole."""


class Playback:
    """A live run has one with an empty log."""

    def __init__(self, cut: Cut | None = None, replay: Replay | None = None) -> None:
        self.cut, self.replay = cut, replay
        self.index = cut.index if cut else replay.recording if replay else LogIndex(())
        self.matcher = Matcher(self.index)
        self.following = replay is not None
        """Whether new calls are looked for in the recording."""
        self.divergences: list[Divergence] = []
        self.unrecorded: set[int] = set()
        """In a fork of a replay: the steps of its past that the recording does not have."""
        self.came_up: set[int] = set()
        self.has_strayed = False
        """Whether a call has come that the log does not have, where it has others."""
        self._turn: Turn | None = None
        self._due: deque[Node] = deque()
        self._settled: set[int] = set()
        self._written: set[tuple[int, float | None, str | None]] = set()

    @property
    def is_matching(self) -> bool:
        return self.cut is not None or self.following

    @property
    def is_retold(self) -> bool:
        """Whether the recording itself asks for the calls, so that no agent gets the answers."""
        return self.replay is not None and not self.replay.has_agent

    @property
    def is_stuck(self) -> bool:
        """Whether a result has changed, and no model is there to react."""
        return self.replay is not None and not self.is_matching and not self.replay.live

    @property
    def real_tools(self) -> bool:
        return self.replay is not None and self.replay.real_tools

    def runs_for_real(self, tool: str) -> bool:
        only = self.replay.only if self.replay else None
        return self.real_tools and (only is None or tool in only)

    @property
    def is_beyond_the_last_call(self) -> bool:
        """Whether every call of the past has had its outcome. Any thread may ask."""
        return not self.more_turns and all(map(self.is_settled, self._due.copy()))

    @property
    def keeps_sources(self) -> bool:
        return self.cut is not None and self.cut.keeps_sources

    @property
    def more_turns(self) -> bool:
        """Whether the log has another user message to come."""
        turns = self.index.turns if self.replay or not self.cut else self.cut.turns
        return self._turn is not None and self._turn is not turns[-1]

    def is_past(self, node: Node | None) -> bool:
        return self.cut is not None and node is not None and node.step in self.cut.kept

    def recorded(self, node: Node | None) -> Node | None:
        """Return `node` if it is a call of the recording."""
        is_recorded = self.replay and node is not None and node.step not in self.unrecorded
        return node if is_recorded else None

    def has_all_of(self, place: Place) -> bool:
        """Return whether the log says all that is to happen in `place`."""
        if self.following or (cut := self.cut) is None:
            return self.following
        has_ended = isinstance(place, ToolNode) and (place.step in cut.kept or cut.drops(place))
        return has_ended or self._turn is not cut.turns[-1]

    def given_for(self, request: Request, node: ModelNode) -> Request | None:
        """Return the request that `node`'s reply was really given for, if that was another."""
        told = self.replay.rebuilt.get(node.step) if self.replay and self.recorded(node) else None
        if told is None:
            return self.matcher.given_for(request, node)
        return told if RequestDiffer(Ignored()).parts(request, told) else None

    def row_of(self, event: Event | None) -> int | None:
        return self.index.find_row(event) if event else None

    def unwritten(self, events: Iterable[Event]) -> list[Event]:
        """Return `events`, less the errors that have been copied to the new log before."""
        new = []
        for event in events:
            if (key := (event.step, event.time, event.text)) not in self._written:
                new.append(event)
            if event.kind == "error":
                self._written.add(key)
        return new

    # Outcomes are given in their logged order, so that races and state come out the same.

    def begin(self, turn: Turn | None) -> None:
        nodes = filter(has_ended, nodes_in(turn.items if turn else ()))
        given = (node for node in nodes if self.is_past(node) or self.recorded(node))
        self._turn, self._due = turn, deque(sorted(given, key=lambda node: node.ended))

    def due(self) -> Node | None:
        while self._due and self._due[0].step in self._settled:
            self._due.popleft()
        return self._due[0] if self._due else None

    def settle(self, node: Node) -> None:
        self._settled.add(node.step)
        if isinstance(node, ToolNode):
            self.pass_over_inside(node)

    def pass_over_inside(self, node: ToolNode) -> None:
        self._settled.update(inner.step for inner in nodes_in(node.inside))

    def is_settled(self, node: Node) -> bool:
        return node.step in self._settled

    # Comparing what happens with the recording

    def leave(self, step: int, cause: Cause, what: str, expected: Any, got: Any) -> Divergence:
        self.note(divergence := Divergence(step, what, capture(expected), capture(got), cause))
        return divergence

    def note(self, divergence: Divergence) -> None:
        self.divergences.append(divergence)
        # A search for drift plays the recorded model on, so that all of it is found.
        self.following &= self.real_tools and divergence.cause == "output"

    def compare_reply(self, step: int, node: Node | None, reply: Reply) -> ModelNode | None:
        """Return `node` if `reply` says the same."""
        if not isinstance(node, ModelNode):
            return None
        self.settle(node)
        if node.replied and reply_key(node.reply) == reply_key(reply):
            return node
        if node.replied or node.first.exception or self.more_turns:
            expected = describe_reply(node.reply) if node.replied else node.first.text or "none"
            self.leave(step, "reply", "the model's reply", expected, describe_reply(reply))
        return None

    def compare_failure(self, step: int, node: Node | None, failure: str) -> None:
        if isinstance(node, ModelNode):
            self.settle(node)
            if node.replied:
                self.leave(step, "reply", "the model's reply", describe_reply(node.reply), failure)

    def compare_approval(self, node: Node | None, made: Event) -> None:
        if isinstance(node, ToolNode) and node.approval is not None:
            was, now = (Decision(each.output, each.text or "") for each in (node.approval, made))
            if was != now:
                self.leave(made.step, "approval", f"the approval of {made.tool}", was, now)

    def compare_output(self, node: ToolNode, output: Event) -> None:
        if (recorded := node.output) is None:
            return
        same = drift(recorded.output, output.output) is None
        # One tool raises what another returns, and a log may flag either as an error.
        if same and (recorded.is_error == output.is_error or reads_as_error(output.output)):
            return
        what = f"the {'error flag' if same else 'output'} of {shorten(output.tool, 60)}"
        values = (recorded.is_error, output.is_error) if same else (recorded.output, output.output)
        self.leave(output.step, "output", what, *values)
