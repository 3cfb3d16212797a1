"""A flat log as the tree of calls that it describes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import final

from agentsim.log.events import Event, starts_turn
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.requests import Request
from agentsim.log.values import canonical, parse_arguments, shorten


@final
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
    approval: Event | None = None

    @property
    def step(self) -> int:
        return self.request.step

    @property
    def call(self) -> ToolCall:
        return ToolCall(self.request.tool or "", self.request.arguments, self.request.call_id)


@final
@dataclass(slots=True, eq=False)
class ModelNode:
    step: int
    first: Event
    """The reply's first event, which carries its tokens and duration."""
    ended: int
    calls: list[ToolNode]

    @property
    def reply(self) -> Reply:
        return reply_of(self.first, [node.call for node in self.calls])

    @property
    def replied(self) -> bool:
        """False only for the stand-in that a playback makes for a call with no reply."""
        return self.first.kind != "error"


def reply_of(first: Event, calls: list[ToolCall]) -> Reply:
    usage = None
    if first.input_tokens is not None or first.output_tokens is not None:
        usage = Usage(
            first.input_tokens,
            first.output_tokens,
            cache_read_tokens=first.cache_read_tokens,
            cache_write_tokens=first.cache_write_tokens,
        )
    return Reply(
        first.text if first.kind == "message" else None,
        calls,
        usage,
        first.data,
        model=first.model,
        finish_reason=first.finish_reason,
        reasoning=first.reasoning,
    )


Item = ModelNode | ToolNode | Event
"""A model call with its tool calls, a tool call that no model asked for, or any other event."""


@final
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
        elif kind == "approval" and event.step in self.tools:
            self.tools[event.step].approval = event
        elif starts_turn(event):
            self.turns.append(Turn(event))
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
            yield from filter(None, (item.request, *item.detections, item.approval))
            yield from events_in(item.inside)
            if item.output is not None:
                yield from (item.output, *item.later_detections)
        else:
            yield item


def nodes_in(items: Iterable[Item]) -> Iterator[ModelNode | ToolNode]:
    return (item for item in walk(items) if not isinstance(item, Event))


def is_failure_of(request: Request | None, event: Event, row: int) -> bool:
    """Whether the event is that model call's own error. One before it may have its step too."""
    return (
        request is not None
        and event.kind == "error"
        and row >= request.row
        and (event.turn, event.parent, event.agent) == (request.turn, request.parent, request.agent)
    )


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
