"""A request and its response, in the same form whichever HTTP client they belong to."""

import inspect
import socket
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from agentsim.providers.stored import Head, header_in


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


Transmit = Callable[[Request], Response]
"""Really sends a request, through the client that the program gave it to."""
AsyncTransmit = Callable[[Request], Awaitable[Response]]
