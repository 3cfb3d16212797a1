"""What each model call was sent. Requests travel with the events, and take no place among them."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar, final

from agentsim.log.asides import Aside
from agentsim.log.chat import Chat, ToolSpec, ToolSpecs
from agentsim.log.events import ConversationKey, Event
from agentsim.log.messages import Messages, as_message, read_alike
from agentsim.log.values import capture
from agentsim.secrets import filled, has_placeholder

_FIRST = ConversationKey()


@final
@dataclass(slots=True, eq=False)
class Request:
    """One model call: who made it, and all that it was sent."""

    step: int
    turn: int
    agent: str
    parent: int | None
    messages: Messages
    tools: tuple[ToolSpec, ...]
    model: str | None
    settings: dict[str, Any]
    position: int = 0
    exact: bool = True
    conversation: ConversationKey = _FIRST
    row: int = 0
    """How many events had been logged when it was asked."""
    reused: bool = False
    """Whether the reply came from a log."""
    recorded: "Request | None" = None
    """For a stale reply, the request that it was really given for."""
    unchanged: "Request | None" = None
    """What the agent's own code asked, if a fork has changed that. It is not saved."""

    def chat(self) -> Chat:
        tools = (ToolSpec(t.name, t.description, capture(t.parameters)) for t in self.tools)
        return Chat(
            self.messages,
            ToolSpecs(tools),
            position=self.position,
            model=self.model,
            settings=capture(self.settings),
            exact=self.exact,
        )


class Log(tuple[Event, ...]):
    """A run's events as users get them: a tuple, which also carries the requests and asides."""

    _requests: Mapping[int, Request]
    _asides: Sequence[Aside]

    def __new__(
        cls,
        events: Iterable[Event],
        requests: Mapping[int, Request] = {},
        asides: Sequence[Aside] = (),
    ) -> Self:
        log = super().__new__(cls, events)
        log._requests, log._asides = requests, asides
        return log


def requests_of(events: object) -> Mapping[int, Request]:
    """Return the requests by step. Events that were picked or sliced from a log have none."""
    return events._requests if isinstance(events, Log) else {}  # noqa: SLF001


def asides_of(events: object) -> Sequence[Aside]:
    return events._asides if isinstance(events, Log) else ()  # noqa: SLF001


Entry = Event | Request | Aside
AnyEntry = TypeVar("AnyEntry", bound=Entry)


def entries_of(events: Sequence[Event]) -> Iterator[Entry]:
    """Yield all that a log holds, in the order in which it was written."""
    between: list[Request | Aside] = [*requests_of(events).values(), *asides_of(events)]
    placed: list[tuple[int, Entry]] = [(entry.row, entry) for entry in between]
    placed.sort(key=lambda pair: pair[0])
    return (entry for _, entry in heapq.merge(placed, enumerate(events), key=lambda pair: pair[0]))


def log_of(entries: Iterable[Entry]) -> Log:
    events: list[Event] = []
    requests, asides = {}, []
    for entry in entries:
        if isinstance(entry, Event):
            events.append(entry)
        elif isinstance(entry, Request):
            requests[entry.step] = replace(entry, row=len(events))
        else:
            asides.append(replace(entry, row=len(events)))
    return Log(events, requests, asides)


def renumbered(entry: AnyEntry, steps: Mapping[int, int]) -> AnyEntry:
    """Return a copy of `entry` in which each key of `steps` is replaced by its value."""
    named = {name: getattr(entry, name, 0) for name in ("step", "parent", "model_step")}
    moved: dict[str, Any] = {name: steps[step] for name, step in named.items() if step in steps}
    if isinstance(entry, Event) and entry.repeat_steps:
        moved["repeat_steps"] = tuple(steps.get(step, step) for step in entry.repeat_steps)
    return replace(entry, **moved)


class Comparer:
    """Compares the requests of two runs as they grow, and so looks at each message once."""

    def __init__(self) -> None:
        self._last: dict[object, tuple[Messages, Messages, int]] = {}

    def same(self, new: Request, old: Request) -> bool:
        """`old` may be from a file, where any secret fits a placeholder."""
        return (
            _agree(new.messages.instructions, old.messages.instructions)
            and new.model == old.model
            and _agree(new.settings, old.settings)
            and (new.tools == old.tools or _agree(tools_as_data(new), tools_as_data(old)))
            and (self.same_conversation(new, old) or _goes_on_alike(new, old))
        )

    def same_conversation(self, new: Request, old: Request) -> bool:
        ours, theirs, alike = new.messages, old.messages, 0
        if ours.size != theirs.size:
            return False
        key = (new.parent, new.agent, new.conversation, old.conversation)
        if (last := self._last.get(key)) is not None:
            alike = min(last[2], ours.shared_with(last[0]), theirs.shared_with(last[1]))
        for one, other in zip(ours.entries(alike), theirs.entries(alike), strict=True):
            if not (read_alike(one, other) or _agree(as_message(one), as_message(other))):
                break
            alike += 1
        self._last[key] = (ours, theirs, alike)
        return alike == ours.size


def _goes_on_alike(new: Request, old: Request) -> bool:
    """Two requests that name one reply on a server share its past, however much each shows."""
    if not new.settings.get("previous_response_id") or new.messages.size <= old.messages.size:
        return False
    latest = new.messages.entries(new.messages.size - old.messages.size)
    # With no history, a tool's output does not have that tool's name.
    ours, theirs = (
        [as_message(e) | {"name": ""} for e in each] for each in (latest, old.messages.entries())
    )
    return _agree(ours, theirs)


def _agree(new: Any, old: Any) -> bool:
    return bool(new == old or (has_placeholder(old) and filled(old, new) == new))


def tools_as_data(request: Request) -> list[list[Any]]:
    return [[tool.name, tool.description, tool.parameters] for tool in request.tools]
