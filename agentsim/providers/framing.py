"""The two ways in which providers cut a reply into events: SSE, and Amazon's event stream."""

import base64
import json
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agentsim.log.values import parse_or_text
from agentsim.providers.codec import Data, Framing

CONTENT_TYPES: dict[Framing, str] = {
    "json": "application/json",
    "json_list": "application/json",
    "sse": "text/event-stream",
    "amazon": "application/vnd.amazon.eventstream",
}
_LINE_END = re.compile(rb"\r\n|\n|\r")
_NOT_DATA = ("event:", "id:", "retry:", ":")
PRELUDE, _CHECKSUM = 12, 4
_STRING = b"\x07"
_FAILURE = re.compile(rb":(?:exception-type|error-code)\x07..(\w+)", re.DOTALL)


class EventReader:
    """Finds the events in a body as its pieces come. A body of plain JSON has none."""

    def __init__(self) -> None:
        self.said_done = False
        """Whether the stream has had the `[DONE]` that ends some."""
        self._unread = bytearray()
        self._is_amazons: bool | None = None
        self._was_at_return = False
        self._data_lines: list[str] = []
        self._other_lines: list[str] = []

    def add(self, piece: bytes) -> list[Data]:
        if self._is_amazons is None and piece:
            self._is_amazons = is_amazons(piece)
        is_rest_of_a_line_end = self._was_at_return and not self._is_amazons
        self._unread += piece.removeprefix(b"\n") if is_rest_of_a_line_end else piece
        self._was_at_return = piece.endswith(b"\r")
        if self._is_amazons:
            frames = list(frames_in(self._unread))
            del self._unread[: sum(frame.size for frame in frames)]
            return [event for frame in frames if (event := _event_of(frame)) is not None]
        if not _LINE_END.search(piece):
            return []
        *lines, rest = _LINE_END.split(self._unread)
        self._unread = bytearray(rest)
        return [event for line in lines if (event := self._event_at(line)) is not None]

    def finish(self) -> list[Data]:
        """Return what the end leaves: a last line, or an error that Gemini adds as plain JSON."""
        last = None if self._is_amazons else self._event_at(self._unread)
        events = [last, parse_or_text("\n".join(self._other_lines))]
        return [event for event in events if isinstance(event, dict)]

    def _event_at(self, raw: bytes | bytearray) -> Data | None:
        line = raw.decode(errors="replace").removeprefix("\ufeff")
        if line.startswith("data:"):
            self._data_lines.append(text := line.removeprefix("data:").strip())
            self.said_done |= text == "[DONE]"
        elif line:
            self._other_lines += [] if line.startswith(_NOT_DATA) else [line]
            return None
        # Some servers leave out the blank line, so an event's first line is tried by itself.
        if line and len(self._data_lines) > 1:
            return None
        event = parse_or_text("\n".join(self._data_lines))
        if isinstance(event, dict) or not line:
            self._data_lines.clear()
        return event if isinstance(event, dict) else None


def is_amazons(body: bytes) -> bool:
    """A frame starts with its length, which is under 16 MiB. No text starts with that byte."""
    return body.startswith(b"\0")


class Frame(NamedTuple):
    """On the wire it has its length, its headers' length, a checksum, these and a checksum."""

    headers: bytes
    payload: bytes

    @property
    def size(self) -> int:
        return PRELUDE + len(self.headers) + len(self.payload) + _CHECKSUM

    def __bytes__(self) -> bytes:
        lengths = struct.pack(">II", self.size, len(self.headers))
        return _checked(_checked(lengths) + self.headers + self.payload)


def _checked(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


def frames_in(stream: bytes | bytearray) -> Iterator[Frame]:
    start = 0
    while start + PRELUDE <= len(stream):
        size, headers = struct.unpack_from(">II", stream, start)
        if size < PRELUDE + headers + _CHECKSUM or start + size > len(stream):
            return
        inside = bytes(stream[start + PRELUDE : start + size - _CHECKSUM])
        yield Frame(inside[:headers], inside[headers:])
        start += size


def _event_of(frame: Frame) -> Data | None:
    event = parse_or_text(frame.payload.decode(errors="replace"))
    if failure := _FAILURE.search(frame.headers):
        return {"error": {"type": failure[1].decode()} | (event if isinstance(event, dict) else {})}
    if isinstance(event, dict) and "bytes" in event:  # It wraps an event of the model's maker.
        event = parse_or_text(base64.b64decode(event["bytes"]).decode(errors="replace"))
    return event if isinstance(event, dict) else None


def encoded_events(events: Iterable[Data], framing: Framing) -> list[bytes]:
    if framing == "json_list":
        return [json.dumps(list(events)).encode()]
    if framing == "amazon":
        return [bytes(_frame_of(event)) for event in events]
    events, pieces = list(events), []
    for event in events:
        kind = event.get("type") or event.get("event_type")
        name = f"event: {kind}\n" if kind else ""
        pieces.append(f"{name}data: {json.dumps(event)}\n\n".encode())
    return [*pieces, b"data: [DONE]\n\n"] if "choices" in events[-1] else pieces


def _frame_of(event: Data) -> Frame:
    if "type" in event:
        event = {"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}}
    ((kind, payload),) = event.items()
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + _STRING + struct.pack(">H", len(text)) + text.encode()
        for name, text in named.items()
    )
    return Frame(headers, json.dumps(payload).encode())
