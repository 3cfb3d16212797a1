"""A flat log as the tree of calls that it describes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from agentsim.log.events import Event, starts_turn
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import canonical, parse_arguments, shorten


@dataclass(slots=True, eq=False)
class ToolNode:
    request: Event
    output: Event | None = None
    ended: int = 0
    """The position of the output in the log."""
    inside: "list[Item]" = field(default_factory=list)
    detections: tuple[Event, ...] = ()
    """Repeats found when the call was requested."""
    later_detections: tuple[Event, ...] = ()
    """Repeats found from its output."""

    @property
    def step(self) -> int:
        return self.request.step

    @property
    def call(self) -> ToolCall:
        return ToolCall(self.request.tool or "", self.request.arguments, self.request.call_id)


@dataclass(slots=True, eq=False)
class ModelNode:
    step: int
    first: Event
    """The reply's first event, which carries its tokens and duration."""
    ended: int
    calls: list[ToolNode]

    @property
    def reply(self) -> Reply:
        first = self.first
        known = first.input_tokens is not None or first.output_tokens is not None
        return Reply(
            first.text,
            [node.call for node in self.calls],
            Usage(first.input_tokens, first.output_tokens) if known else None,
            first.data,
        )


Item = ModelNode | ToolNode | Event
"""A model call with its tool calls, a tool call that no model asked for, or any other event."""


@dataclass(slots=True, eq=False)
class Turn:
    message: Event | None
    items: list[Item] = field(default_factory=list)


class Tree:
    def __init__(self, events: Iterable[Event]) -> None:
        self.turns: list[Turn] = []
        self.models: dict[int, ModelNode] = {}
        self.tools: dict[int, ToolNode] = {}
        for position, event in enumerate(events):
            self._add(position, event)

    def _add(self, position: int, event: Event) -> None:
        kind = event.kind
        if kind == "function_call_output" or kind == "repeat_detected":
            if (node := self.tools.get(event.step)) is None:
                self._scope(event).append(event)
            elif kind == "function_call_output":
                node.output, node.ended = event, position
            elif node.output is None:
                node.detections += (event,)
            else:
                node.later_detections += (event,)
        elif event.model_step is not None:
            if (model := self.models.get(event.model_step)) is None:
                model = self.models[event.model_step] = ModelNode(
                    event.model_step, event, position, []
                )
                self._scope(event).append(model)
            if kind == "function_call":
                self.tools[event.step] = node = ToolNode(event)
                model.calls.append(node)
        elif kind == "function_call":
            self.tools[event.step] = node = ToolNode(event)
            self._scope(event).append(node)
        elif starts_turn(event):
            self.turns.append(Turn(event))
        else:
            self._scope(event).append(event)

    def _scope(self, event: Event) -> list[Item]:
        if event.parent is not None and event.parent in self.tools:
            return self.tools[event.parent].inside
        if not self.turns:
            self.turns.append(Turn(None))
        return self.turns[-1].items


def walk(items: Iterable[Item]) -> Iterator[Item]:
    """Each item and all that is inside it, depth first, with calls in the model's order."""
    for item in items:
        yield item
        if isinstance(item, ModelNode):
            yield from walk(item.calls)
        elif isinstance(item, ToolNode):
            yield from walk(item.inside)


def events_in(items: Iterable[Item]) -> Iterator[Event]:
    """The events of `items` in the model's order, whatever order parallel calls ended in."""
    for item in items:
        if isinstance(item, ModelNode):
            if item.first.kind == "message":
                yield item.first
            yield from events_in(item.calls)
        elif isinstance(item, ToolNode):
            yield from (item.request, *item.detections)
            yield from events_in(item.inside)
            if item.output is not None:
                yield from (item.output, *item.later_detections)
        else:
            yield item


def reply_key(reply: Reply) -> str:
    """Equal for replies that say the same; ids and tokens do not count."""
    return canonical(
        [reply.text or "", [[c.name, parse_arguments(c.arguments)] for c in reply.calls]]
    )


def describe_call(name: str | None, arguments: object, limit: int = 120) -> str:
    return f"{shorten(name, 60)}({shorten(arguments, limit) if arguments else ''})"


def describe_reply(reply: Reply) -> str:
    parts = [describe_call(call.name, call.arguments) for call in reply.calls]
    return ", ".join([shorten(reply.text, 120), *parts] if reply.text else parts) or "nothing"
