"""A cassette's requests and responses, read by the code that reads a live program's."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from agentsim.errors import FormatError
from agentsim.formats.input.decoding import check_size, unpacked
from agentsim.formats.input.nodes import Node
from agentsim.formats.input.yaml_text import BINARY
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry
from agentsim.log.replies import Reply
from agentsim.log.values import as_text, parse_or_text, shorten
from agentsim.providers import codec_at, codec_for
from agentsim.providers.bills import bill_of
from agentsim.providers.codec import MALFORMED, Codec, Data
from agentsim.providers.reading import describe_error, read_body, read_data
from agentsim.providers.requests import check_entry, read_entries, read_request, read_tools
from agentsim.secrets import learn_request

# These take messages too, but only to count or to store them.
_NO_REPLY = re.compile(r"count|/cachedContents", re.IGNORECASE)


@dataclass
class HttpExchange:
    place: Node
    model: str | None
    instructions: str
    entries: list[Entry]
    provided: dict[int, list[Node]]
    """The request's items that the model or its provider wrote, by the entry that they go with."""
    tools: tuple[ToolSpec, ...]
    settings: Data
    whole: Node
    reply: Reply | str
    """The reply, or text that says why there is none."""
    bill: Data | None


def exchanges_in(interactions: Iterable[Node], run: RunBuilder) -> Iterator[HttpExchange]:
    bodies = _Bodies()
    for item in interactions:
        url = unquote(item["request"]["uri"].text().partition("?")[0])
        try:
            _learn_credentials(item["request"])
            body = _data(bodies.of(item["request"]))
            if (codec := _codec(url, body)) is not None:
                run.further_sources.append(item["request"].holding(body))
                exchange = _exchange(item, codec, url, body, bodies.of(item["response"]))
                run.further_sources.append(item["response"].holding(exchange.whole.value))
                yield exchange
            elif item.holding(body).listing("messages", "contents") and not _NO_REPLY.search(url):
                run.further_sources.append(item["request"].holding(body))
                run.lose(f"calls of an unknown API, …{shorten(url[-40:])}", item)
            else:
                run.skip("requests that are no model call")
        except FormatError:
            raise
        except (*MALFORMED, OverflowError):
            packed = _header(item["response"], "content-encoding")
            why = f"compressed with {packed}" if packed in ("br", "zstd") else "malformed"
            run.lose(f"model calls whose bodies are {why}", item)


def _codec(url: str, body: Any) -> Codec | None:
    if not isinstance(body, dict):  # A GET of the same address lists what is stored.
        return codec_at(url) if body != "" else None
    return codec_for(url, body)


def _exchange(item: Node, codec: Codec, url: str, body: Data, answer: Any) -> HttpExchange:
    sent, response = read_request(codec, url, body), item["response"]
    entries = read_entries(codec, sent.items)
    tools = tuple(tool for tool in read_tools(codec, sent.tools) if isinstance(tool, ToolSpec))
    status = float(response.get("status", "code") or response.get("status_code") or 200)
    raw = answer.encode(errors="replace") if isinstance(answer, str) else answer
    reading = read_body(codec, raw) if isinstance(raw, bytes) else read_data(codec, raw)
    whole: Data | None = None
    outcome: Reply | str = "The response broke off." if answer else "No response was recorded."
    if status >= 400:
        outcome = f"HTTP {status:g}: {describe_error(_data(answer))}"
    elif reading.error:
        outcome = describe_error(reading.error)
    elif reading.reply is not None and reading.is_complete:
        whole, outcome = reading.whole, reading.reply
        check_entry(outcome)
    elif reading.reply is None and not isinstance(_data(answer), str):
        raise ValueError("The response is no reply.")
    bill = whole and bill_of(codec, url, whole)
    return HttpExchange(
        item,
        sent.model or "",
        sent.instructions,
        entries,
        _by_entry(codec, item.holding(list(sent.items)), entries),
        tools,
        sent.settings,
        item.holding(whole),
        outcome,
        bill,
    )


def _by_entry(codec: Codec, items: Node, entries: list[Entry]) -> dict[int, list[Node]]:
    """Group a request's items by the position of the reply that each is, or would be, a part of."""
    starts = [0, *(n for n, entry in enumerate(entries, 1) if not isinstance(entry, Reply))]
    groups: dict[int, list[Node]] = {}
    before = 0
    for item in items:
        if item.tag("role") in ("assistant", "model") or item.tag().endswith(("_call", "_output")):
            groups.setdefault(starts[min(before, len(starts) - 1)], []).append(item)
        before += sum(not isinstance(entry, Reply) for entry in codec.entries([item.value]))
    return groups


def _data(body: Any) -> Any:
    body = body.decode() if isinstance(body, bytes) else body
    return parse_or_text(body) if isinstance(body, str) else body


def _learn_credentials(request: Node) -> None:
    """Remember a request's credentials. They are not imported, but a response may repeat them."""
    names = request["headers"].fields()
    learn_request(request["uri"].text(), {name: _header(request, name.lower()) for name in names})


def _header(side: Node, name: str) -> str:
    found = next((v for k, v in side["headers"].fields().items() if k.lower() == name), "")
    value = found[0] if isinstance(found, list) and found else found
    if isinstance(value, dict) and isinstance(value.get(BINARY), str):
        return base64.b64decode(value[BINARY]).decode(errors="replace")
    return as_text(value)


class _Bodies:
    """Unpacks a cassette's bodies, and holds their total size to the limit of a file."""

    def __init__(self) -> None:
        self._size = 0

    def of(self, side: Node) -> Any:
        """Return a body as text or bytes, or as the data that Pydantic AI's cassettes hold."""
        body = side.first("parsed_body", "body", "content")
        if side.get("parsed_body") is not None:
            return body.value
        body = body["string"] if body.has("string") else body
        if not body.has(BINARY):
            return body.value or ""
        chunks = body[BINARY].listing() or [body[BINARY]]
        raw = b"".join(base64.b64decode(chunk.text()) for chunk in chunks)
        raw = unpacked(raw, side.place)
        self._size += len(raw)
        check_size(self._size, side.place)
        return raw
