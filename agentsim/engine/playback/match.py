"""Which logged call a new call is.

A model call is known by its place, its agent and its request, so the order in which parallel calls
arrive does not matter. A program's roles count as one agent, as they are numbered in that order.
Calls that look alike are told apart by their conversation keys. A reply's
tool calls come with the reply. Nothing is guessed: with one candidate whose request differs, its
reply is stale, and with several there is no match.
"""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from agentsim.engine.playback.index import NEVER, LogIndex, Node, Place, has_ended, items_of
from agentsim.log.events import ConversationKey, Event
from agentsim.log.names import without_role
from agentsim.log.requests import Comparer, Request
from agentsim.log.tree import ModelNode, ToolNode, describe_call, describe_reply, nodes_in
from agentsim.log.values import canonical, shorten
from agentsim.secrets import filled, has_placeholder

Queue = deque[ModelNode]
_ORDINALS = re.compile(r"#\d+")


class Match(NamedTuple):
    node: ModelNode | None
    rivals: Sequence[ModelNode] = ()
    """Candidates that nothing told apart."""
    by_order: bool = False
    """Several runs share the place, and the log has no requests to tell them apart by."""
    may_be_new: bool = False
    """The call may belong to a run that had not yet come when the log ended."""


class _Unmatched:
    """What was logged in one place, and has not come up again yet."""

    def __init__(self, index: LogIndex, place: Place) -> None:
        self.models: dict[str, dict[ConversationKey, Queue]] = {}
        """By agent, then by conversation. No queue is empty."""
        self.by_size: dict[tuple[str, int], dict[ModelNode, None]] = {}
        self.tools: dict[tuple[str | None, str | None], deque[ToolNode]] = {}
        """By tool and arguments. Calls whose arguments had a secret are under None."""
        self.notes: list[Event] = []
        self.followed: dict[tuple[str, str], str] = {}
        """The logged path that each agent's path of today has followed so far."""
        self.paths: set[str] = set()
        for item in sorted(items_of(place), key=lambda item: item.step):
            if isinstance(item, Event):
                self.notes.append(item)
            elif isinstance(item, ToolNode):
                arguments = item.request.arguments
                text = None if has_placeholder(arguments) else canonical(arguments)
                self.tools.setdefault((item.request.tool, text), deque()).append(item)
            else:
                agent, key = without_role(item.first.agent), _key_of(index, item)
                self.models.setdefault(agent, {}).setdefault(key, deque()).append(item)
                self.paths.add(key.path)
                if (request := index.requests.get(item.step)) is not None:
                    self.by_size.setdefault((agent, _size(request)), {})[item] = None


class Matcher:
    """Hands out each of a log's calls once."""

    def __init__(self, index: LogIndex) -> None:
        self._index, self._comparer = index, Comparer()
        self._places: dict[Place, _Unmatched] = {}

    def take_model(self, place: Place, request: Request) -> Match:
        here, agent, key = self._in(place), without_role(request.agent), request.conversation
        queues = here.models.get(agent, {})
        own = queues.get(key._replace(path=here.followed.get((agent, key.path), key.path)))
        if own and self._is_same(request, own[0]):
            return self._take(place, request, own[0])
        same_size = here.by_size.get((agent, request.messages.size), ())
        alike = [node for node in same_size if _may_share_lane(key, _key_of(self._index, node))]
        is_unknown = key.path not in here.paths and (agent, key.path) not in here.followed
        may_be_new = is_unknown and self._is_cut_short(place)
        for node in alike:
            # The same request from a sibling is its own call, and not a logged one that has moved.
            is_a_siblings = may_be_new and _are_siblings(key, _key_of(self._index, node))
            if not is_a_siblings and self._is_same(request, node):
                return self._take(place, request, node)
        others = [queue for other, queue in queues.items() if _may_share_lane(key, other)]
        if not others:
            return Match(None)
        followed = {path for (name, _), path in here.followed.items() if name == agent}
        free = [queue for queue in others if _key_of(self._index, queue[0]).path not in followed]
        queue = own or min(free or others, key=lambda queue: queue[0].step)
        first, logged = queue[0], self._index.requests.get(queue[0].step)
        if logged is None:
            return self._take(place, request, first)
        has_same_messages = self._comparer.same_conversation(request, logged)
        if may_be_new and (not has_same_messages or _are_siblings(key, logged.conversation)):
            return Match(None, may_be_new=True)
        is_followed = own is not None and (agent, key.path) in here.followed
        beside = [] if is_followed or (own and has_same_messages) else free or others
        if len(rivals := self._rivals(request, queue, beside, alike, has_same_messages)) > 1:
            return Match(None, rivals)
        return self._take(place, request, first)

    def _rivals(
        self,
        request: Request,
        queue: Queue,
        beside: list[Queue],
        alike: list[ModelNode],
        has_same_messages: bool,
    ) -> list[ModelNode]:
        """Return the calls that `request` might be, though it is the same as none."""
        index, first = self._index, queue[0]
        found = [first]
        found += [q[0] for q in beside if q is not queue and self._overlap(q, queue)]
        # The next of the same conversation is one too, if the two were under way together.
        if len(queue) > 1 and index.asked_at(queue[1]) <= first.ended != NEVER:
            found.append(queue[1])
        if len(found) == 1 and not has_same_messages:
            same = self._comparer.same_conversation
            found += [node for node in alike if same(request, index.requests[node.step])]
        return sorted(found, key=lambda node: node.step)

    def _overlap(self, one: Queue, other: Queue) -> bool:
        asked_at = self._index.asked_at
        return asked_at(one[0]) <= other[-1].ended and asked_at(other[0]) <= one[-1].ended

    def _is_cut_short(self, place: Place) -> bool:
        if isinstance(place, ToolNode):
            return place.output is None
        return place is self._index.turns[-1] and not all(map(has_ended, nodes_in(place.items)))

    def _is_same(self, request: Request, node: ModelNode) -> bool:
        logged = self._index.requests.get(node.step)
        return logged is not None and self._comparer.same(request, logged.unchanged or logged)

    def _take(self, place: Place, request: Request, node: ModelNode) -> Match:
        here, path = self._in(place), request.conversation.path
        agent = without_role(request.agent)
        others = {each for name, each in here.followed if name == agent} - {path}
        here.followed[agent, path] = _key_of(self._index, node).path
        by_order = node.step not in self._index.requests and bool(others)
        return Match(self.take(place, node), by_order=by_order)

    def take(self, place: Place, node: ModelNode) -> ModelNode:
        here, key = self._in(place), _key_of(self._index, node)
        queues = here.models[agent := without_role(node.first.agent)]
        queues[key].remove(node)
        if not queues[key]:
            del queues[key]
        if (logged := self._index.requests.get(node.step)) is not None:
            del here.by_size[agent, _size(logged)][node]
        return node

    def given_for(self, request: Request, node: ModelNode) -> Request | None:
        """Return the request that `node`'s reply was really given for, if that was another."""
        logged = self._index.requests.get(node.step)
        original = logged and (logged.recorded or logged)
        if original is None or not original.exact or self._comparer.same(request, original):
            return None
        return original

    def take_tool(self, place: Place, name: str, arguments: Any, path: str) -> ToolNode | None:
        """Return the logged call that no model asked for. Of several, the one by the same path."""
        tools, text = self._in(place).tools, canonical(arguments)
        same, hidden = tools.get((name, text), deque()), tools.get((name, None), deque())
        fitting = (n for n in hidden if canonical(filled(n.request.arguments, arguments)) == text)
        own = (node for node in same if (node.request.conversation or ("",))[0] == path)
        found = [(next(own, same[0]), same)] if same else []
        if (node := next(fitting, None)) is not None:
            found.append((node, hidden))
        if not found:
            return None
        node, queue = min(found, key=lambda pair: pair[0].step)
        queue.remove(node)
        return node

    def tools_left(self, place: Place) -> list[ToolNode]:
        """Return the calls there that no model asked for, and that have not come up."""
        return [node for queue in self._in(place).tools.values() for node in queue]

    def take_note(self, place: Place, note: Event) -> Event | None:
        notes = self._in(place).notes
        same = (position for position, other in enumerate(notes) if _gist(other) == _gist(note))
        return None if (position := next(same, None)) is None else notes.pop(position)

    def notes_left(self, place: Place) -> list[Event]:
        return self._in(place).notes

    def next_model(self, place: Place) -> ModelNode | None:
        """Return the earliest model call there that had an outcome, and has not come up."""
        queues = (queue for agent in self._in(place).models.values() for queue in agent.values())
        nodes = (node for queue in queues for node in queue if has_ended(node))
        return min(nodes, key=lambda node: node.step, default=None)

    def _in(self, place: Place) -> _Unmatched:
        if place not in self._places:
            self._places[place] = _Unmatched(self._index, place)
        return self._places[place]


def _key_of(index: LogIndex, node: ModelNode) -> ConversationKey:
    request = index.requests.get(node.step)
    return request.conversation if request else node.first.conversation or ConversationKey()


def _may_share_lane(one: ConversationKey, other: ConversationKey) -> bool:
    return one.lane == other.lane or None in (one.lane, other.lane)


def _are_siblings(one: ConversationKey, other: ConversationKey) -> bool:
    """Return whether the same code started both, one after the other."""
    return one.path != other.path and _ORDINALS.sub("", one.path) == _ORDINALS.sub("", other.path)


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


def describe_rivals(index: LogIndex, rivals: Sequence[ModelNode]) -> str:
    logged = [index.requests[node.step] for node in rivals[:5] if node.step in index.requests]
    asked = [f"step {request.step}, {describe_request(request)}" for request in logged]
    return f"one of {len(rivals)} requests that went side by side ({'; '.join(asked)})"


def describe_request(request: Request) -> str:
    messages = request.messages
    last = repr(shorten(messages[-1].get("content"), 60)) if len(messages) else "nothing"
    given = f" under {shorten(messages.instructions, 60)!r}" if messages.instructions else ""
    return f"ending in {last}{given}"
