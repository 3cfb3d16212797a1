"""What each model call was sent. Requests travel with the events, and take no place among them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, final

from agentsim.log.asides import Aside
from agentsim.log.chat import Chat, ToolSpec, ToolSpecs
from agentsim.log.events import Event
from agentsim.log.messages import Messages, as_message, read_alike
from agentsim.log.values import capture
from agentsim.secrets import filled, has_placeholder, learn_fields

_SECRET = re.compile(
    r"header|cookie|secret|passw|credential|authoriz|client|(^|[_-])(auth|url|query|proxy)$"
    r"|(^|api|access|private|subscription)[_-]?key$|(^|[_-]|access|auth|bearer)token$",
    re.IGNORECASE,
)
_SCHEMA_PARTS = ("properties", "$defs")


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
    lane: str | None = None
    """Which of the agent's parallel parts asked, by a name that is the same in every run."""
    strand: str = ""
    """Which of the runs that go on side by side under one parent asked. It may differ by run."""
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
    """By step. Events that were picked or sliced from a log have none."""
    return events._requests if isinstance(events, Log) else {}  # noqa: SLF001


def asides_of(events: object) -> Sequence[Aside]:
    return events._asides if isinstance(events, Log) else ()  # noqa: SLF001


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
            and self.same_conversation(new, old)
        )

    def same_conversation(self, new: Request, old: Request) -> bool:
        ours, theirs, alike = new.messages, old.messages, 0
        if ours.size != theirs.size:
            return False
        key = (new.parent, new.agent, new.lane, new.strand, old.strand)
        if (last := self._last.get(key)) is not None:
            alike = min(last[2], ours.shared_with(last[0]), theirs.shared_with(last[1]))
        for one, other in zip(ours.entries(alike), theirs.entries(alike), strict=True):
            if not (read_alike(one, other) or _agree(as_message(one), as_message(other))):
                break
            alike += 1
        self._last[key] = (ours, theirs, alike)
        return alike == ours.size


def _agree(new: Any, old: Any) -> bool:
    return bool(new == old or (has_placeholder(old) and filled(old, new) == new))


def tools_as_data(request: Request) -> list[list[Any]]:
    return [[tool.name, tool.description, tool.parameters] for tool in request.tools]


def is_secret(name: str) -> bool:
    return _SECRET.search(name) is not None


def without_secrets(data: Any) -> Any:
    """Settings, less the fields that could hold a key or a header. A schema stays whole."""
    learn_fields(data)  # A server may repeat what is left out here.
    return _without(data)


def _without(data: Any) -> Any:
    if isinstance(data, list):
        return [_without(item) for item in data]
    if not isinstance(data, dict):
        return data
    return {
        name: value if name in _SCHEMA_PARTS else _without(value)
        for name, value in data.items()
        if not is_secret(name)
    }
