"""lm15, which has an HTTP client of its own. It is DSPy's default engine."""

import dataclasses
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.adapters.common.patching import Patch
from agentsim.adapters.transport import routing
from agentsim.adapters.transport.messages import Request, Response
from agentsim.effects.stack import unwatched
from agentsim.providers.stored import Head
from agentsim.runtime.invocation import Invocation


def patches(module: ModuleType) -> list[Patch]:
    find = routing.simulated_run
    return [
        Patch(
            module.StdlibTransport,
            "stream",
            partial(_stream, module),
            find,
            routing.REASON,
            "(self, request)",
        ),
        Patch(
            module.StdlibAsyncTransport,
            "_do_stream",
            partial(_astream, module),
            find,
            routing.REASON,
            "async (self, request)",
        ),
    ]


def _stream(lm15: Any, invocation: Invocation, original: Any, transport: Any, request: Any) -> Any:
    if not routing.is_watched(invocation, request.method, request.url, dict(request.headers)):
        return original(transport, request)

    def transmit(sent: Request) -> Response:
        real = original(transport, dataclasses.replace(request, **sent._asdict()))
        return Response(_head(real), iter(real), real.close)

    response = routing.send(invocation, _plain(request), transmit)
    return lm15.TransportResponse(**_fields(response), release=lambda _: response.close())


async def _astream(
    lm15: Any, invocation: Invocation, original: Any, transport: Any, request: Any
) -> Any:
    if not routing.is_watched(invocation, request.method, request.url, dict(request.headers)):
        with unwatched():
            return await original(transport, request)

    async def transmit(sent: Request) -> Response:
        if routing.closes_connections(invocation, is_watched=True):
            sent = sent.with_header("Connection", "close")
        real = await original(transport, dataclasses.replace(request, **sent._asdict()))
        return Response(_head(real), aiter(real), real.aclose)

    response = await routing.asend(invocation, _plain(request), transmit)
    return lm15.AsyncTransportResponse(**_fields(response), release=lambda _: response.aclose())


def _plain(request: Any) -> Request:
    return Request(request.method, request.url, list(request.headers), request.body)


def _head(real: Any) -> Head:
    """lm15 has unpacked the body already."""
    return Head(real.status, real.reason, real.headers, real.http_version).with_header(
        "content-encoding", None
    )


def _fields(response: Response) -> dict[str, Any]:
    status, reason, headers, version = response.head
    return {
        "status": status,
        "reason": reason,
        "headers": headers,
        "http_version": version,
        "chunks": response.pieces,
    }
