"""A request and its response, in the same form whichever HTTP client they belong to."""

import inspect
import socket
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple


def header_in(headers: list[tuple[str, str]], name: str) -> str:
    """Return the value of the header whose name in lower case is `name`, or ""."""
    return next((value for key, value in headers if key.lower() == name), "")


class Head(NamedTuple):
    status: int
    reason: str
    headers: list[tuple[str, str]]
    version: str = "HTTP/1.1"

    def header(self, name: str) -> str:
        return header_in(self.headers, name)

    def with_header(self, name: str, value: str | None) -> "Head":
        """Return it with another value for a header that it has, or with None, without it."""
        pairs = ((key, value if key.lower() == name else old) for key, old in self.headers)
        return self._replace(headers=[(key, new) for key, new in pairs if new is not None])


class ConnectionCut(ConnectionError):
    """The server hung up, when it had announced `missing` more bytes."""

    def __init__(self, missing: int, unfinished_chunk: bytes = b"") -> None:
        super().__init__()
        self.missing = missing
        self.unfinished_chunk = unfinished_chunk

    def __str__(self) -> str:
        return "The connection was cut before the response had ended."


class Request(NamedTuple):
    method: str
    url: str
    headers: list[tuple[str, str]]
    body: bytes

    def header(self, name: str) -> str:
        return header_in(self.headers, name)

    def with_header(self, name: str, value: str | None) -> "Request":
        """Return it with that header set, or with None, without it."""
        others = [pair for pair in self.headers if pair[0].lower() != name.lower()]
        return self._replace(headers=others if value is None else [*others, (name, value)])

    def with_body(self, body: bytes) -> "Request":
        request = self._replace(body=body).with_header("Transfer-Encoding", None)
        return request.with_header("Content-Length", str(len(body)))


class Response(NamedTuple):
    head: Head
    pieces: Any
    """An iterator of the body's bytes as they come, which is async if the client is."""
    close: Callable[[], Any]
    """An async client's may return an awaitable."""
    connection: socket.socket | None = None
    """Its own socket. To shut that down is the only way to end a sync read from another thread."""

    async def aclose(self) -> None:
        if inspect.isawaitable(closing := self.close()):
            await closing


Sign = Callable[[Request], Request]
Transmit = Callable[[Request], Response]
"""Really sends a request, through the client that the program gave it to."""
AsyncTransmit = Callable[[Request], Awaitable[Response]]
