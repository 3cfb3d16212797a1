"""What there is to know of one wire format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import as_text, canonical, capture, parse_arguments, parse_or_text

Data = dict[str, Any]
_TEXT_FIELDS = ("text", "refusal")


class Sent(NamedTuple):
    """A request's body, taken apart. `items` and `tools` are still in the provider's form."""

    model: str | None
    instructions: str
    items: Sequence[Any]
    tools: Sequence[Any]
    settings: Data


class Dialect(ABC):
    """How to read a format. A `whole` is the body of a reply that is not streamed."""

    name: str
    endings: tuple[str, ...]
    """How the paths of its requests end."""

    @abstractmethod
    def sent(self, url: str, body: Data) -> Sent: ...

    @abstractmethod
    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        """Messages that share nothing with `items`."""

    @abstractmethod
    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        """A tool that is no function of the program's is given by its name."""

    @abstractmethod
    def read(self, whole: Data) -> Reply: ...

    @abstractmethod
    def assembled(self, events: Sequence[Data]) -> Data | None:
        """The whole that a stream's events make. None if it broke off."""


class Wire(Dialect):
    """How to write it as well, to answer a live program."""

    @abstractmethod
    def with_instructions(self, body: Data, text: str) -> Data: ...

    @abstractmethod
    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        """A whole with the reply's text, and calls for `set_calls` to fill. `key` is for its id."""

    @abstractmethod
    def set_calls(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        """Give its calls these ids and arguments. What is the same stays to the letter."""

    @abstractmethod
    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        """The stream that answers `body` with `whole`."""

    @abstractmethod
    def text_in(self, event: Data) -> str | None: ...


def event_in(line: str) -> Data | None:
    """The data of one line of server-sent events."""
    event = parse_or_text(line.removeprefix("data:").strip()) if line.startswith("data:") else None
    return event if isinstance(event, dict) else None


def spec(name: str, description: str | None, parameters: Any) -> ToolSpec:
    return ToolSpec(name, description or "", parameters or {"type": "object", "properties": {}})


def is_edited(arguments: Any, call: ToolCall) -> bool:
    """Whether `call` has other arguments than those that the model sent."""
    return canonical(parse_arguments(arguments)) != canonical(call.arguments)


def content_of(content: Any) -> Any:
    """Text, or the parts as they are if there is more than text."""
    if not isinstance(content, list):
        return as_text(capture(content))
    texts = [next((p[name] for name in _TEXT_FIELDS if name in p), None) for p in content]
    return capture(content) if None in texts else "".join(map(str, texts))


def opening_with(items: list[Any], text: str) -> list[Any] | None:
    """`items` with other text in their first message, if that holds the instructions."""
    has_them = bool(items) and items[0].get("role") in ("system", "developer")
    return [items[0] | {"content": text}, *items[1:]] if has_them else None


def without(body: Data, *names: str) -> Data:
    return {name: value for name, value in body.items() if name not in names}
