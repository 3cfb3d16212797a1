"""The interface of a provider's codec, and the helpers that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple
from urllib.parse import quote, unquote

from agentsim.errors import UsageError
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, canonical, capture, parse_arguments
from agentsim.providers.settings import Paths, with_settings

Data = dict[str, Any]
Framing = Literal["json", "json_list", "sse", "amazon"]
"""How a reply's body is laid out: as one object, or as one of three kinds of stream."""

MALFORMED = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
"""A codec trusts its provider's documentation, and raises one of these on anything else."""
_TEXT_FIELDS = ("text", "refusal")


class Sent(NamedTuple):
    """A request's body, taken apart. `items` and `tools` are still in the provider's form."""

    model: str | None
    instructions: str
    items: Sequence[Any]
    tools: Sequence[Any]
    settings: Data


class Codec(ABC):
    """One provider's API. A `whole` is the body of a reply that is not streamed."""

    name: str
    endings: tuple[str, ...]
    """How the paths of its requests end."""
    items_field: str
    """The field of a request that holds the conversation."""
    tools_field = "tools"
    setting_paths: ClassVar[Paths] = {}
    previous_field: tuple[str, ...] = ()
    """The path to where a request names the kept reply that it goes on from."""
    continues_once = False
    """Whether the server lets only one request go on from a reply that it keeps."""

    # Reading a request

    def is_request(self, url: str, body: Data) -> bool:
        return isinstance(body.get(self.items_field), list)

    def framing(self, url: str, body: Data) -> Framing:
        """Return the layout in which the request asks for its reply."""
        return "sse" if body.get("stream") else "json"

    @abstractmethod
    def sent(self, url: str, body: Data) -> Sent: ...

    @abstractmethod
    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        """Return `items` as the log's messages, which share no object with them."""

    @abstractmethod
    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        """Return the declared tools. One that the provider runs is given by its name alone."""

    # Reading a reply

    @abstractmethod
    def read(self, whole: Data) -> Reply: ...

    @abstractmethod
    def assembled(self, events: Sequence[Data]) -> Data:
        """Return the whole that a stream's events make, as far as they go."""

    @abstractmethod
    def ends_reply(self, event: Data) -> bool:
        """Return whether the model has said all by this event. Token counts may still follow."""

    @abstractmethod
    def text_in(self, event: Data) -> str | None: ...

    @abstractmethod
    def has_call(self, event: Data) -> bool: ...

    def error_in(self, data: Data) -> Any:
        """Return the failure that a whole or an event reports, if it does."""
        return data.get("error") or (data if data.get("type") == "error" else None)

    def is_in_background(self, whole: Data) -> bool:
        """Return whether the server is still at work, so that the reply has to be asked for."""
        return False

    # Writing a reply

    @abstractmethod
    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        """Return a whole that says what `reply` does. Its id is made from `key`."""

    @abstractmethod
    def set_arguments(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        """Give its calls these arguments. Those that are the same stay to the letter."""

    @abstractmethod
    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        """Yield the events of the stream that answers `body` with `whole`."""

    # Changing a request

    @abstractmethod
    def with_instructions(self, body: Data, text: str) -> Data:
        """With no text, return it with no instructions, as a blank block would be refused."""

    def without_blank_instructions(self, url: str, body: Data) -> Data:
        sent = self.sent(url, body)
        opening = opens_with_instructions(sent.items) and content_of(
            sent.items[0].get("content") or ""
        )
        is_blank = not (sent.instructions or as_text(opening or "")).strip()
        return self.with_instructions(body, "") if is_blank else body

    def check_instructions(self, url: str, body: Data, had_any: bool) -> None:  # noqa: B027
        """Refuse new instructions if the provider would not use them.

        `had_any` says whether the program's own request had instructions.
        """

    def fit_for_new_text(self, url: str, body: Data) -> tuple[Data, list[str]]:
        """Return a body whose text has changed, made valid, and the betas that it needs."""
        return body, []

    def with_settings(self, body: Mapping[str, Any], settings: Mapping[str, Any]) -> Data:
        return with_settings(body, settings, self.setting_paths)

    def without_signed_thinking(self, body: Data) -> Data:
        """Return it without what a model may have bound to the text that it had then."""
        return body

    def with_model(self, url: str, body: Data, name: str) -> tuple[str, Data]:
        return with_name_after("/deployments/", url, name), body | {"model": name}

    # A conversation that the server keeps

    def is_kept(self, body: Data) -> bool:
        """Return whether a later request may name the reply, and leave out all up to there."""
        return False

    def previous_id(self, body: Data) -> str | None:
        found: Any = body
        for name in self.previous_field:
            found = found.get(name) if isinstance(found, dict) else None
        return found if isinstance(found, str) else None

    def items_of_reply(self, whole: Data, is_the_servers: bool) -> list[Any]:
        """Return a reply as the items that a later request would have for it."""
        raise NotImplementedError

    def starting_from(self, first: Data, earlier: list[Any], body: Data) -> Data:
        """Return `body`, made to start where `first` did, with the `earlier` items put back."""
        raise NotImplementedError


def cannot_change(what: str, why: str) -> UsageError:
    return UsageError(f"This request cannot be given {what}: {why}. Nothing was sent.")


def path_of(url: str) -> str:
    return url.partition("?")[0].replace("%3A", ":").rstrip("/")


def name_after(marker: str, url: str) -> str | None:
    """Return the name that follows `marker` in a path, such as "m" in "/models/m:predict"."""
    span = _span_after(marker, url)
    return unquote(url[span]) if span else None


def with_name_after(marker: str, url: str, name: str) -> str:
    if (span := _span_after(marker, url)) is None or unquote(url[span]) == name:
        return url
    return url[: span.start] + quote(name, safe="@") + url[span.stop :]


def _span_after(marker: str, url: str) -> slice | None:
    path = url.partition("?")[0]
    if (found := path.rfind(marker)) < 0:
        return None
    start = found + len(marker)
    if marker == "/models/":  # Google puts the method after a colon.
        end = max(path.rfind(":"), path.rfind("%3A"))
    else:  # Bedrock's names may have slashes.
        end = path.rfind("/") if marker == "/model/" else path.find("/", start)
    return slice(start, end) if end > start else None


def spec(name: str, description: str | None, parameters: Any) -> ToolSpec:
    return ToolSpec(name, description or "", parameters or {"type": "object", "properties": {}})


def usage_of(sent: Any, got: Any, cache_read: Any = None, cache_write: Any = None) -> Usage:
    """Return token counts. One that is no count is unknown, and spoils nothing else."""
    counts = [
        int(n) if isinstance(n, int | float) and 0 <= n < 2**53 else None
        for n in (sent, got, cache_read, cache_write)
    ]
    read, written = counts[2] or None, counts[3] or None
    return Usage(counts[0], counts[1], cache_read_tokens=read, cache_write_tokens=written)


def tokens_of(reply: Reply) -> tuple[int, int]:
    usage = reply.usage or Usage()
    return usage.input_tokens or 0, usage.output_tokens or 0


def is_edited(arguments: Any, call: ToolCall) -> bool:
    """Return whether `call` has other arguments than those that the model sent."""
    return canonical(parse_arguments(arguments)) != canonical(call.arguments)


def content_of(content: Any) -> Any:
    """Return content as text, or its parts unchanged if any of them is not text."""
    if not isinstance(content, list):
        return as_text(capture(content))
    texts = list(map(_text_of_part, content))
    return capture(content) if None in texts else "".join(map(str, texts))


def _text_of_part(part: Any) -> Any:
    if not isinstance(part, dict):
        return None
    return next((part[name] for name in _TEXT_FIELDS if name in part), None)


def add_texts(whole: Data, delta: Data) -> None:
    """Add a delta to what has come so far. Texts grow, and any other value replaces the old."""
    for name, value in delta.items():
        known = whole.get(name)
        if isinstance(known, str) and isinstance(value, str):
            whole[name] = known + value
        elif value is not None:
            whole[name] = value


def with_text(content: Any, text: str) -> Any:
    """Return `content` reading as `text`. Blocks keep their places and their cache marks."""
    if not isinstance(content, list):
        return text
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
    changed = [index for index, block in enumerate(blocks) if "text" in block]
    if not changed:
        return [{"text": text}, *blocks]
    while len(changed) > 1 and _has_more_than(text, blocks[changed[0]]["text"], at_start=True):
        text = text.removeprefix(blocks[changed.pop(0)]["text"])
    while len(changed) > 1 and _has_more_than(text, blocks[changed[-1]]["text"], at_start=False):
        text = text.removesuffix(blocks[changed.pop()]["text"])
    fields = {name: value for index in changed for name, value in blocks[index].items()}
    blocks[changed.pop()] = fields | {"text": text}
    return [block for index, block in enumerate(blocks) if index not in changed]


def _has_more_than(text: str, part: str, at_start: bool) -> bool:
    """Providers refuse a blank block, so some words must be left over."""
    rest = text.removeprefix(part) if at_start else text.removesuffix(part)
    return rest != text and bool(rest.strip())


def opening_with(items: list[Any], text: str) -> list[Any] | None:
    """Return `items` with `text` as their opening instructions, or None if they have none."""
    if not opens_with_instructions(items):
        return None
    if not text:
        return items[1:]
    return [items[0] | {"content": with_text(items[0].get("content"), text)}, *items[1:]]


def opens_with_instructions(items: Sequence[Any]) -> bool:
    first = items[0] if items else None
    return isinstance(first, dict) and first.get("role") in ("system", "developer")


def without(body: Data, *names: str) -> Data:
    return {name: value for name, value in body.items() if name not in names}


def only(body: Data, *names: str) -> Data:
    return {name: body[name] for name in names if name in body}
