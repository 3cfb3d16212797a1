"""lm15, which has an HTTP client of its own. It is DSPy's default engine."""

import dataclasses
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.effects.stack import unwatched
from agentsim.hooks.messages import Head, Request, Response
from agentsim.hooks.patching import Patch
from agentsim.hooks.runs import WHY_CLIENTS, Run, sending_run


def patches(module: ModuleType) -> list[Patch]:
    find = sending_run
    return [
        Patch(
            module.StdlibTransport,
            "stream",
            partial(_stream, module),
            find,
            WHY_CLIENTS,
            "(self, request)",
        ),
        Patch(
            module.StdlibAsyncTransport,
            "_do_stream",
            partial(_astream, module),
            find,
            WHY_CLIENTS,
            "async (self, request)",
        ),
    ]


def _stream(lm15: Any, run: Run, original: Any, transport: Any, request: Any) -> Any:
    if not run.is_watched(request.method, request.url, dict(request.headers)):
        return original(transport, request)

    def transmit(sent: Request) -> Response:
        real = original(transport, dataclasses.replace(request, **sent._asdict()))
        return Response(_head(real), iter(real), real.close)

    response = run.send(_plain(request), transmit)
    return lm15.TransportResponse(**_fields(response), release=lambda _: response.close())


async def _astream(lm15: Any, run: Run, original: Any, transport: Any, request: Any) -> Any:
    if not run.is_watched(request.method, request.url, dict(request.headers)):
        with unwatched():
            return await original(transport, request)

    async def transmit(sent: Request) -> Response:
        if run.closes_connections(is_watched=True):
            sent = sent.with_header("Connection", "close")
        real = await original(transport, dataclasses.replace(request, **sent._asdict()))
        return Response(_head(real), aiter(real), real.aclose)

    response = await run.asend(_plain(request), transmit)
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
