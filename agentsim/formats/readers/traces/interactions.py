"""A cassette's requests and responses, read by the code that reads a live program's."""

import base64
import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from agentsim.errors import FormatError, UsageError
from agentsim.formats.input.decoding import check_size, unpacked
from agentsim.formats.input.nodes import Node
from agentsim.formats.input.yaml_text import BINARY
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.wires import wire_at
from agentsim.formats.wires.anthropic import Anthropic
from agentsim.formats.wires.converse import Converse
from agentsim.formats.wires.wire import Data, WireReader, event_in
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, as_message
from agentsim.log.replies import Reply, as_reply
from agentsim.log.values import as_text, parse_or_text, shorten
from agentsim.secrets import learn_request

# Where Bedrock and Vertex AI serve Anthropic's API.
_HOSTED = ("/invoke", "/invoke-with-response-stream", ":rawPredict", ":streamRawPredict")
# The wires trust a provider's SDK. A file may hold anything.
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, UsageError, struct.error)


@dataclass
class HttpExchange:
    place: Node
    model: str | None
    instructions: str
    entries: list[Entry]
    tools: tuple[ToolSpec, ...]
    settings: Data
    whole: Node
    reply: Reply | str
    """The reply, or text that says why there is none."""


def exchanges_in(interactions: Node, run: RunBuilder) -> Iterator[HttpExchange]:
    bodies = _Bodies()
    for item in interactions:
        url = unquote(item["request"]["uri"].text().partition("?")[0])
        try:
            _learn_credentials(item["request"])
            body = _data(bodies.of(item["request"]))
            if (wire := _wire(url, body)) is not None:
                yield _exchange(item, wire, url, body, bodies.of(item["response"]))
            elif item.holding(body).listing("messages", "contents") and "count" not in url.lower():
                run.lose(f"calls of an unknown API, …{shorten(url[-40:])}", item)
            else:
                run.skip("requests that are no model call")
        except FormatError:
            raise
        except _MALFORMED:
            packed = _header(item["response"], "content-encoding")
            why = f"compressed with {packed}" if packed in ("br", "zstd") else "malformed"
            run.lose(f"model calls whose bodies are {why}", item)


def _wire(url: str, body: Any) -> WireReader | None:
    if url.endswith(Converse.endings):
        return Converse()
    if url.endswith(_HOSTED) and isinstance(body, dict) and "anthropic_version" in body:
        return Anthropic()
    return wire_at(url) if body != "" else None  # A GET of the same address lists what is stored.


def _exchange(item: Node, wire: WireReader, url: str, body: Data, answer: Any) -> HttpExchange:
    sent, response = wire.sent(url, body), item["response"]
    entries = list(wire.entries(sent.items))
    tools = tuple(tool for tool in wire.tools(sent.tools) if isinstance(tool, ToolSpec))
    model = sent.model or url.rpartition("/" if "/model/" in url else ":")[0].rpartition("/")[2]
    status = float(response.get("status", "code") or response.get("status_code") or 200)
    whole = _whole(wire, answer, response) if status < 400 else None
    reply: Reply | str = "The response broke off."
    if whole is not None:
        reply = as_reply(wire.read(whole))
    elif status >= 400:
        said = item.holding(_data(answer))
        reply = f"HTTP {status:g}: {said.get('error', 'message') or as_text(said.value)}"
    _check(model, entries, reply, tools)
    return HttpExchange(
        item, model, sent.instructions, entries, tools, sent.settings, item.holding(whole), reply
    )


def _check(
    model: Any, entries: list[Entry], reply: Reply | str, tools: tuple[ToolSpec, ...]
) -> None:
    """Raise TypeError unless names and ids are text and schemas are objects, as readers assume."""
    messages = [as_message(entry) for entry in (*entries, reply) if not isinstance(entry, str)]
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    names = [model, *(text for tool in tools for text in (tool.name, tool.description))]
    names += [m.get(key) or "" for m in messages for key in ("role", "name", "tool_call_id")]
    names += [call.get("id") or "" for call in calls]
    names += [(call.get("function") or call["custom"])["name"] for call in calls]
    if not all(isinstance(name, str) for name in names):
        raise TypeError
    if not all(isinstance(tool.parameters, dict) for tool in tools):
        raise TypeError


def _whole(wire: WireReader, answer: Any, response: Node) -> Data | None:
    if "amazon.eventstream" in _header(response, "content-type"):
        raw = answer.encode() if isinstance(answer, str) else answer
        return wire.assembled(list(_amazon_events(raw)))
    data = _data(answer)
    if isinstance(data, str):
        events = [event for line in data.split("\n") if (event := event_in(line)) is not None]
        return wire.assembled(events)
    return wire.assembled(data) if isinstance(data, list) else data  # Gemini may stream a list.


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


def _amazon_events(stream: bytes) -> Iterator[Data]:
    """Yield the events of an Amazon event stream.

    A frame has its length, its headers' length, a checksum, headers, a body and a checksum.
    """
    start = 0
    while start + 16 <= len(stream):
        length, headers = struct.unpack_from(">II", stream, start)
        if length < 16 + headers or start + length > len(stream):
            return
        event = json.loads(stream[start + 12 + headers : start + length - 4])
        yield json.loads(base64.b64decode(event["bytes"])) if "bytes" in event else event
        start += length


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
        raw = base64.b64decode(body[BINARY].text())
        raw = unpacked(raw, side.place)
        self._size += len(raw)
        check_size(self._size, side.place)
        return raw
