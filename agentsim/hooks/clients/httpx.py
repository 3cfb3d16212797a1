"""`httpx` and `httpx2`. The hook is round whichever transport the client has chosen."""

import functools
from collections.abc import AsyncIterator, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.effects.stack import unwatched
from agentsim.hooks import signing
from agentsim.hooks.messages import Head, Request, Response
from agentsim.hooks.patching import Patch
from agentsim.hooks.runs import WHY_CLIENTS, Run, sending_run
from agentsim.hooks.sdk_calls import one_call

_IN_THIS_PROCESS = ("ASGITransport", "WSGITransport", "_TestClientTransport")
"""These only call an app, which is more of the program's own code."""


def patches(module: ModuleType) -> list[Patch]:
    found = []
    for client in (module.Client, module.AsyncClient):
        find = sending_run
        found += [
            one_call(client, "send", client is module.AsyncClient, is_of_an_sdk=False),
            Patch(
                client,
                "_transport_for_url",
                partial(_transport, module),
                find,
                WHY_CLIENTS,
                "(self, url)",
            ),
            Patch(
                client,
                "_build_request_auth",
                partial(_auth, module),
                find,
                signing.REASON,
                "(self, request)",
            ),
        ]
    return found


def _transport(http: Any, run: Run, original: Any, client: Any, url: Any) -> Any:
    real = original(client, url)
    return real if type(real).__name__ in _IN_THIS_PROCESS else _HeldTransport(http, run, real)


def _auth(
    http: Any,
    run: Run,
    original: Any,
    client: Any,
    request: Any,
    *args: Any,
    **options: Any,
) -> Any:
    auth = original(client, request, *args, **options)

    def sign(plain: Request) -> Request:
        return _plain(next(auth.auth_flow(_native(http, plain, request))))

    if auth.requires_request_body and isinstance(request.stream, http.ByteStream):
        signing.note_signer(run, request.url, request.content, sign)
    return auth


class _HeldTransport:
    def __init__(self, http: Any, run: Run, real: Any) -> None:
        self._http, self._run, self._real = http, run, real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def handle_request(self, request: Any) -> Any:
        if not self._is_watched(request):
            return self._real.handle_request(request)
        request.read()
        plain = _plain(request)

        def transmit(sent: Request) -> Response:
            response = self._real.handle_request(
                request if sent is plain else _native(self._http, sent, request)
            )
            return Response(
                _head(response), iter(response.stream), response.stream.close, _socket(response)
            )

        return self._response(self._run.send(plain, transmit))

    async def handle_async_request(self, request: Any) -> Any:
        is_watched = self._is_watched(request)
        if self._run.closes_connections(is_watched):
            request.headers["Connection"] = "close"
        if not is_watched:
            with unwatched():
                return await self._real.handle_async_request(request)
        await request.aread()
        plain = _plain(request)

        async def transmit(sent: Request) -> Response:
            response = await self._real.handle_async_request(
                request if sent is plain else _native(self._http, sent, request)
            )
            return Response(_head(response), aiter(response.stream), response.stream.aclose)

        return self._response(await self._run.asend(plain, transmit))

    def _is_watched(self, request: Any) -> bool:
        return self._run.is_watched(request.method, str(request.url), dict(_texts(request.headers)))

    def _response(self, response: Response) -> Any:
        status, reason, headers, version = response.head
        extensions = {"http_version": version.encode(), "reason_phrase": reason.encode()}
        stream = _stream_class(self._http)(response)
        return self._http.Response(
            status, headers=_bytes(headers), stream=stream, extensions=extensions
        )


@functools.cache
def _stream_class(http: Any) -> Any:
    class Stream(http.SyncByteStream, http.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, response: Response) -> None:
            self._response = response

        def __iter__(self) -> Iterator[bytes]:
            yield from self._response.pieces

        async def __aiter__(self) -> AsyncIterator[bytes]:
            async for piece in self._response.pieces:
                yield piece

        def close(self) -> None:
            self._response.close()

        async def aclose(self) -> None:
            await self._response.aclose()

    return Stream


def _texts(headers: Any) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw]


def _bytes(headers: list[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def _plain(request: Any) -> Request:
    return Request(request.method, str(request.url), _texts(request.headers), request.content)


def _native(http: Any, plain: Request, like: Any) -> Any:
    return http.Request(
        plain.method,
        plain.url,
        headers=_bytes(plain.headers),
        content=plain.body,
        extensions=like.extensions,
    )


def _head(response: Any) -> Head:
    return Head(
        response.status_code,
        response.reason_phrase,
        _texts(response.headers),
        response.http_version,
    )


def _socket(response: Any) -> Any:
    """HTTP/2 has other requests on the same connection."""
    stream = response.extensions.get("network_stream")
    return stream.get_extra_info("socket") if stream and response.http_version != "HTTP/2" else None
