"""Messages as bytes, and back. Both ends of the pipe use this."""

import json
import struct
from typing import Any

from agentsim.hooks.messages import Head, Request

Message = dict[str, Any]

GREETING = b"\0agentsim\0"
"""The script's end writes this first. What comes before it, Python has printed as it started."""
WINDOW = 1_000_000
"""Bytes of a response that the script's end reads from a server before it is asked for more."""
SIGN_AGAIN = "x-agentsim-sign-again"
"""The simulator adds this header to a request that the script's end has to sign."""
SIZES = struct.Struct("<QQ")


def encoded(message: Message) -> bytes:
    text = json.dumps({key: value for key, value in message.items() if key != "body"}).encode()
    body = message.get("body", b"")
    return b"".join([SIZES.pack(len(text), len(body)), text, body])


def decoded(text: bytes, body: bytes) -> Message:
    return {**json.loads(text), "body": body}


def packed_pieces(pieces: list[bytes]) -> Message:
    return {"sizes": list(map(len, pieces)), "body": b"".join(pieces)}


def pieces_in(message: Message) -> list[bytes]:
    pieces, start = [], 0
    for size in message["sizes"]:
        pieces.append(message["body"][start : start + size])
        start += size
    return pieces


def request_in(message: Message) -> Request:
    headers = [(name, value) for name, value in message["headers"]]
    return Request(message["method"], message["url"], headers, message["body"])


def head_in(message: Message) -> Head:
    status, reason, headers, version = message["head"]
    return Head(status, reason, [(name, value) for name, value in headers], version)
