"""`http.client`, through which `urllib` sends. urllib3 reads its responses with it too.

The program gets a real `HTTPResponse` on a stand-in for the socket. So a cut is found by the
client's own parser, which raises what it always does.
"""

import copy
import io
from collections.abc import Iterator
from http.client import HTTPResponse, IncompleteRead
from types import MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

from agentsim.hooks.messages import ConnectionCut, Head, Request, Response
from agentsim.hooks.patching import Patch
from agentsim.hooks.runs import WHY_CLIENTS, Run, sending_run

_OUTCOME = "agentsim_outcome"
_WAS_SENT = "agentsim_was_sent"
"""It marks an exception as one that `getresponse` raises, and not `request`."""


def patches(module: ModuleType) -> list[Patch]:
    connection, find = module.HTTPConnection, sending_run
    return [
        Patch(
            connection,
            "request",
            _request,
            find,
            WHY_CLIENTS,
            "(self, method, url, body, headers)",
        ),
        Patch(connection, "getresponse", _getresponse, find, WHY_CLIENTS, "(self)"),
    ]


def _request(
    run: Run,
    original: Any,
    connection: Any,
    method: str,
    url: str,
    body: Any = None,
    headers: Any = MappingProxyType({}),
    **options: Any,
) -> None:
    origin = origin_of(
        "https" if connection.default_port == 443 else "http",
        connection._tunnel_host or connection.host,
        connection._tunnel_port or connection.port,
        url,
    )
    if not run.is_watched(method, origin + url, headers):
        original(connection, method, url, body, headers, **options)
        return

    def transmit(sent: Request) -> Response:
        own = copy.copy(connection)  # A request that is stopped may be sent again.
        own.sock, own._buffer = None, []
        try:
            original(
                own,
                sent.method,
                sent.url.removeprefix(origin),
                sent.body or None,
                dict(sent.headers),
                **options,
            )
            sock = own.sock
            try:
                real = own.getresponse()
            except Exception as error:
                setattr(error, _WAS_SENT, True)
                raise
        except BaseException:
            own.close()
            raise
        return Response(head_of(real), pieces_of(real), lambda: (real.close(), own.close()), sock)

    request = Request(method, origin + url, header_pairs(headers), body_bytes(body, "latin-1"))
    try:
        outcome: object = http_response(run.send(request, transmit), method)
    except Exception as error:
        if not vars(error).pop(_WAS_SENT, False):
            raise
        outcome = error
    setattr(connection, _OUTCOME, outcome)


def _getresponse(_: Run, original: Any, connection: Any) -> Any:
    outcome = vars(connection).pop(_OUTCOME, None)
    if isinstance(outcome, Exception):
        raise outcome
    return original(connection) if outcome is None else outcome


def origin_of(scheme: str, host: str, port: int | None, target: str) -> str:
    """Return what makes a whole URL of a request's target. For a proxy it is one already."""
    if not target.startswith("/"):
        return ""
    host = f"[{host}]" if ":" in host else host
    return (
        f"{scheme}://{host}"
        if port in (None, {"http": 80}.get(scheme, 443))
        else f"{scheme}://{host}:{port}"
    )


def header_pairs(headers: Any) -> list[tuple[str, str]]:
    def text(value: Any) -> str:
        return value.decode("latin-1") if isinstance(value, bytes) else str(value)

    return [(text(name), text(value)) for name, value in headers.items()]


def body_bytes(body: Any, encoding: str) -> bytes:
    body = body.read() if hasattr(body, "read") else body or b""
    pieces = [body] if isinstance(body, str | bytes | bytearray | memoryview) else body
    return b"".join(piece.encode(encoding) if isinstance(piece, str) else piece for piece in pieces)


def head_of(real: HTTPResponse) -> Head:
    version = "HTTP/1.0" if real.version == 10 else "HTTP/1.1"
    return Head(real.status, real.reason, real.getheaders(), version)


def pieces_of(real: HTTPResponse) -> Iterator[bytes]:
    """Yield a body as it comes. If it is in chunks, each piece is one of them."""
    chunk = b""
    try:
        while piece := real.read1():
            chunk += piece
            if not (real.chunked and real.chunk_left):
                yield chunk
                chunk = b""
    except IncompleteRead:
        raise ConnectionCut(real.chunk_left or 0, chunk) from None
    if real.length:
        raise ConnectionCut(real.length)


def http_response(response: Response, method: str) -> HTTPResponse:
    sock: Any = SimpleNamespace(makefile=lambda _: io.BufferedReader(_Wire(response)))
    made = HTTPResponse(sock, method=method)
    made.begin()
    return made


class _Wire(io.RawIOBase):
    """A response's bytes as they would come from its socket."""

    def __init__(self, response: Response) -> None:
        self._response, self._bytes = response, _on_the_wire(response)
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = memoryview(self._unread or next(self._bytes, b""))
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size

    def close(self) -> None:
        self._response.close()
        super().close()


def _on_the_wire(response: Response) -> Iterator[bytes]:
    status, reason, headers, version = head = response.head
    lines = [
        f"{'HTTP/1.0' if version == 'HTTP/1.0' else 'HTTP/1.1'} {status} {reason}",
        *map(": ".join, headers),
        "",
        "",
    ]
    yield "\r\n".join(lines).encode("latin-1")
    is_chunked = head.header("transfer-encoding").lower() == "chunked"
    try:
        for piece in filter(None, response.pieces):
            yield b"%x\r\n%s\r\n" % (len(piece), piece) if is_chunked else piece
    except ConnectionCut as cut:
        if is_chunked and cut.unfinished_chunk:
            yield b"%x\r\n%s" % (len(cut.unfinished_chunk) + cut.missing, cut.unfinished_chunk)
        return
    if is_chunked:
        yield b"0\r\n\r\n"
