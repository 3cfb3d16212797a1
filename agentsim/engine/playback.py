"""Answering a run's calls from a log. Forks, rewinds and replays all do it here.

A model call is known by its place, its agent and its request, so the order in which parallel
calls arrive does not matter. A reply's tool calls come with the reply. Nothing is guessed: with
one candidate whose request differs, its reply is stale, and with several there is no match.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from agentsim.engine.script import NEVER, Node, Place, Script, has_ended, items_of
from agentsim.log.events import Event
from agentsim.log.requests import Comparer, Request
from agentsim.log.tree import ModelNode, ToolNode, Turn, describe_call, describe_reply, nodes_in
from agentsim.log.values import canonical, shorten
from agentsim.secrets import filled, has_placeholder

Queue = deque[ModelNode]


class Match(NamedTuple):
    """What a model call was found to be. `rivals` are candidates that nothing told apart."""

    node: ModelNode | None
    rivals: Sequence[ModelNode] = ()
    by_order: bool = False
    """Several runs share the place, and the log has no requests to tell them apart by."""
    may_be_new: bool = False
    """It may be a run that had not yet come when the log ended."""


class _Unmatched:
    """What was logged in one place, and has not come up again yet."""

    def __init__(self, script: Script, place: Place) -> None:
        self.models: dict[str, dict[tuple[str | None, str], Queue]] = {}
        """By agent, then by lane and strand."""
        self.by_size: dict[tuple[str, int], dict[ModelNode, Queue]] = {}
        self.tools: dict[tuple[str | None, str], deque[ToolNode]] = {}
        self.with_placeholders: dict[str | None, deque[ToolNode]] = {}
        """By tool: calls from a file whose arguments had a secret."""
        self.notes: list[Event] = []
        self.strands: dict[tuple[str, str], str] = {}
        """The logged strand that each agent's strand of today has followed so far."""
        for item in items_of(place):
            if isinstance(item, Event):
                self.notes.append(item)
            elif isinstance(item, ToolNode) and has_placeholder(item.request.arguments):
                self.with_placeholders.setdefault(item.request.tool, deque()).append(item)
            elif isinstance(item, ToolNode):
                key = (item.request.tool, canonical(item.request.arguments))
                self.tools.setdefault(key, deque()).append(item)
        models = (item for item in items_of(place) if isinstance(item, ModelNode))
        for node in sorted(models, key=lambda node: node.step):
            agent, request = node.first.agent, script.requests.get(node.step)
            # Format 1 kept the lane in the reply's data.
            lane = request.lane if request else (node.first.data or {}).get("lane")
            track = (lane if isinstance(lane, str) else None, request.strand if request else "")
            queue = self.models.setdefault(agent, {}).setdefault(track, deque())
            queue.append(node)
            if request is not None:
                self.by_size.setdefault((agent, _size(request)), {})[node] = queue


class Playback:
    """One run's progress through a script. It gives the outcomes for which `gives` holds."""

    def __init__(self, script: Script, gives: Callable[[Node], bool] = has_ended) -> None:
        self.script, self.gives = script, gives
        self.taken: set[int] = set()
        """The steps that have come up again."""
        self._places: dict[Place, _Unmatched] = {}
        self._due: deque[Node] = deque()
        self._settled: set[int] = set()
        self._comparer = Comparer()
        self._alike: dict[Request, Request | None] = {}

    # Order. Outcomes are given as they were logged, so that races and state come out the same.

    def begin(self, turn: Turn) -> None:
        nodes = filter(self.gives, nodes_in(turn.items))
        self._due = deque(sorted(nodes, key=lambda node: node.ended))

    def due(self) -> Node | None:
        due = self._due
        while due and due[0].step in self._settled:
            due.popleft()
        return due[0] if due else None

    def left(self) -> list[Node]:
        """This turn's outcomes that have not been given."""
        return [node for node in self._due if node.step not in self._settled]

    def settle(self, node: Node) -> None:
        self._settled.add(node.step)
        if isinstance(node, ToolNode) and node.inside:
            self.pass_over_inside(node)

    def pass_over_inside(self, node: ToolNode) -> None:
        self._settled.update(inner.step for inner in nodes_in(node.inside))

    def is_settled(self, node: Node) -> bool:
        return node.step in self._settled

    # Matching

    def take_model(self, place: Place, request: Request, agent: str, alone: bool) -> Match:
        """`agent` is the log's name for the one that asks. `alone`: no run can be beside it."""
        here = self._in(place)
        queues = {
            (lane, strand): queue
            for (lane, strand), queue in here.models.get(agent, {}).items()
            if queue and (lane == request.lane or lane is None or request.lane is None)
        }
        if not queues:
            return Match(None)
        followed = here.strands.get((agent, request.strand))
        own = [queue for (_, strand), queue in queues.items() if strand == followed]
        if own and self._is_same(request, own[0][0]):
            return self._take(here, request, agent, own[0], own[0][0])
        same_size = here.by_size.get((agent, request.messages.size), {})
        allowed = {id(queue) for queue in queues.values()}
        for node, queue in same_size.items():
            if id(queue) in allowed and self._is_same(request, node):
                return self._take(here, request, agent, queue, node)
        if not own:
            others = {strand for (a, _), strand in here.strands.items() if a == agent}
            own = [q for (_, s), q in queues.items() if s not in others] or [*queues.values()]
        queue = min(own, key=lambda queue: queue[0].step)
        alike = (node for node, queue in same_size.items() if id(queue) in allowed)
        if len(rivals := self._candidates(request, queue[0], own, alike)) > 1:
            return Match(None, rivals)
        if followed is None and not alone and self._may_be_new(place, request, queue[0]):
            return Match(None, may_be_new=True)
        return self._take(here, request, agent, queue, queue[0])

    def _candidates(
        self, request: Request, first: ModelNode, queues: list[Queue], alike: Iterable[ModelNode]
    ) -> list[ModelNode]:
        """The calls that `request` might be, though it is the same as none."""
        requests, conversation = self.script.requests, self._comparer.same_conversation
        if first.step not in requests:
            return [first]
        found = [queue[0] for queue in queues]
        # The next of one strand is a candidate too if the two were under way together.
        seconds = (queue[1] for queue in queues if len(queue) > 1 and queue[0].ended != NEVER)
        found += [node for node in seconds if self.script.asked_at(node) <= first.ended]
        if len(found) == 1 and not conversation(request, requests[first.step]):
            found += [node for node in alike if conversation(request, requests[node.step])]
        return found

    def _may_be_new(self, place: Place, request: Request, node: ModelNode) -> bool:
        logged = self.script.requests.get(node.step)
        if isinstance(place, ToolNode):
            is_open = place.output is None
        else:
            is_last = place is self.script.tree.turns[-1]
            is_open = is_last and not all(map(has_ended, nodes_in(place.items)))
        return is_open and bool(logged and not self._comparer.same_conversation(request, logged))

    def _is_same(self, request: Request, node: ModelNode) -> bool:
        logged = self.script.requests.get(node.step)
        own = logged and (logged.unchanged or logged)
        if (is_same := own is not None and self._comparer.same(request, own)) and own is logged:
            self._alike[request] = logged
        return is_same

    def _take(
        self, here: _Unmatched, request: Request, agent: str, queue: Queue, node: ModelNode
    ) -> Match:
        self._remove(here, queue, node)
        logged = self.script.requests.get(node.step)
        here.strands[agent, request.strand] = logged.strand if logged else ""
        return Match(node, by_order=logged is None and bool(request.strand))

    def take(self, place: Place, node: ModelNode) -> None:
        """For a loop that follows the script itself, and so knows which call it makes."""
        here = self._in(place)
        queues = here.models[node.first.agent].values()
        self._remove(here, next(queue for queue in queues if node in queue), node)

    def _remove(self, here: _Unmatched, queue: Queue, node: ModelNode) -> None:
        queue.remove(node)
        self.taken.add(node.step)
        if (logged := self.script.requests.get(node.step)) is not None:
            del here.by_size[node.first.agent, _size(logged)][node]

    def given_for(self, request: Request, node: ModelNode) -> Request | None:
        """The request that `node`'s reply was really given for, if that was another."""
        logged = self.script.requests.get(node.step)
        original = logged and (logged.recorded or logged)
        if self._alike.pop(request, None) is original and request.unchanged is None:
            return None
        if original is None or not original.exact or self._comparer.same(request, original):
            return None
        return original

    def take_tool(self, place: Place, name: str, arguments: Any) -> ToolNode | None:
        """A call that no model asked for."""
        here, text = self._in(place), canonical(arguments)
        waiting = here.tools.get((name, text))
        node = waiting[0] if waiting else None
        for other in (hidden := here.with_placeholders.get(name, deque())):
            if node is not None and node.step < other.step:
                break
            if canonical(filled(other.request.arguments, arguments)) == text:
                node, waiting = other, hidden
                break
        if node is not None and waiting:
            waiting.remove(node)
            self.taken.add(node.step)
        return node

    def take_note(self, place: Place, note: Event) -> Event | None:
        notes = self._in(place).notes
        for index, other in enumerate(notes):
            if _gist(other) == _gist(note):
                return notes.pop(index)
        return None

    def notes_left(self, place: Place) -> list[Event]:
        return self._in(place).notes

    def next_model(self, place: Place) -> ModelNode | None:
        """The earliest model call there that had an outcome, and has not come up."""
        queues = (queue for agent in self._in(place).models.values() for queue in agent.values())
        nodes = (node for queue in queues for node in queue if has_ended(node))
        return min(nodes, key=lambda node: node.step, default=None)

    def _in(self, place: Place) -> _Unmatched:
        if (here := self._places.get(place)) is None:
            here = self._places[place] = _Unmatched(self.script, place)
        return here


def _size(logged: Request) -> int:
    return (logged.unchanged or logged).messages.size


def _gist(note: Event) -> tuple[str, str]:
    """A crash is known by its type, as its message may hold the time or an id."""
    text = note.to_agent or note.text or ""
    return note.kind, text.partition(":")[0] if note.traceback else text


def describe_node(node: Node) -> str:
    if isinstance(node, ToolNode):
        return describe_call(node.request.tool, node.request.arguments)
    outcome = describe_reply(node.reply) if node.replied else node.first.text or "no reply"
    return f"a model call by {node.first.agent!r} ({outcome})"


def describe_rivals(script: Script, rivals: Sequence[ModelNode]) -> str:
    asked = [f"step {n.step}, {describe_request(script.requests[n.step])}" for n in rivals[:5]]
    return f"one of {len(rivals)} requests that went side by side ({'; '.join(asked)})"


def describe_request(request: Request) -> str:
    messages = request.messages
    last = repr(shorten(messages[-1].get("content"), 60)) if len(messages) else "nothing"
    given = f" under {shorten(messages.instructions, 60)!r}" if messages.instructions else ""
    return f"ending in {last}{given}"
