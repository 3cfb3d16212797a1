"""The interface of a wire format, and the helpers that all of them share."""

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


class WireReader(ABC):
    """Reads one provider's format. A `whole` is the body of a reply that is not streamed."""

    name: str
    endings: tuple[str, ...]
    """How the paths of its requests end."""

    @abstractmethod
    def sent(self, url: str, body: Data) -> Sent: ...

    @abstractmethod
    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        """Return `items` as the log's messages, which share no object with them."""

    @abstractmethod
    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        """Return the declared tools. One that the provider runs is given by its name alone."""

    @abstractmethod
    def read(self, whole: Data) -> Reply: ...

    @abstractmethod
    def assembled(self, events: Sequence[Data]) -> Data | None:
        """Return the whole that a stream's events make, or None if the stream broke off."""


class Wire(WireReader):
    """Reads a format and also writes it, to answer a live program."""

    @abstractmethod
    def with_instructions(self, body: Data, text: str) -> Data: ...

    @abstractmethod
    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        """Return a whole with the reply's text, and calls for `set_calls` to fill.

        Its id is made from `key`.
        """

    @abstractmethod
    def set_calls(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        """Give its calls these ids and arguments. What is the same stays to the letter."""

    @abstractmethod
    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        """Yield the events of the stream that answers `body` with `whole`."""

    @abstractmethod
    def text_in(self, event: Data) -> str | None: ...


def event_in(line: str) -> Data | None:
    """Return the data of one line of server-sent events."""
    event = parse_or_text(line.removeprefix("data:").strip()) if line.startswith("data:") else None
    return event if isinstance(event, dict) else None


def spec(name: str, description: str | None, parameters: Any) -> ToolSpec:
    return ToolSpec(name, description or "", parameters or {"type": "object", "properties": {}})


def is_edited(arguments: Any, call: ToolCall) -> bool:
    """Return whether `call` has other arguments than those that the model sent."""
    return canonical(parse_arguments(arguments)) != canonical(call.arguments)


def content_of(content: Any) -> Any:
    """Return content as text, or its parts unchanged if any of them is not text."""
    if not isinstance(content, list):
        return as_text(capture(content))
    texts = [next((p[name] for name in _TEXT_FIELDS if name in p), None) for p in content]
    return capture(content) if None in texts else "".join(map(str, texts))


def opening_with(items: list[Any], text: str) -> list[Any] | None:
    """Return `items` with `text` as their opening instructions, or None if they have none."""
    has_them = bool(items) and items[0].get("role") in ("system", "developer")
    return [items[0] | {"content": text}, *items[1:]] if has_them else None


def without(body: Data, *names: str) -> Data:
    return {name: value for name, value in body.items() if name not in names}
