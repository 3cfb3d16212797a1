"""`aiohttp`. The hook is the innermost of a request's middlewares."""

import asyncio
import copy
import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from agentsim.effects.stack import unwatched
from agentsim.hooks.compression import decompressor
from agentsim.hooks.messages import Head, Request, Response
from agentsim.hooks.patching import Patch
from agentsim.hooks.runs import WHY_CLIENTS, Run, sending_run
from agentsim.hooks.shapes import Use, attributes

if sys.version_info >= (3, 11):
    from asyncio import timeout_at
else:
    from async_timeout import timeout_at  # There, aiohttp needs it too.

_REQUEST = "async (self, method, str_or_url, *, middlewares, timeout, auto_decompress)"
_BUFFER = 2**16


def patches(module: ModuleType) -> list[Patch]:
    hook = partial(_request, module)
    return [
        Patch(
            module.ClientSession,
            "_request",
            hook,
            sending_run,
            WHY_CLIENTS,
            _REQUEST,
            True,
        )
    ]


def uses(module: ModuleType) -> list[Use]:
    return [
        *attributes(module.ClientSession, "_build_url _middlewares"),
        *attributes(module.ClientRequest, "update_body"),
        Use(module.StreamReader, "_wait", "async (self, func_name)"),
        Use(module.ClientResponse, "start", "async (self, connection)"),
    ]


async def _request(
    aiohttp: Any,
    run: Run,
    original: Any,
    session: Any,
    method: str,
    str_or_url: Any,
    **options: Any,
) -> Any:
    try:
        url = str(session._build_url(str_or_url).extend_query(options.get("params") or {}))
    except (ValueError, TypeError):  # The client will say what is wrong with it.
        url = ""
    headers = {**session.headers, **dict(options.get("headers") or {})}
    is_watched = run.is_watched(method, url, headers)
    if run.closes_connections(is_watched):
        options["headers"] = {**dict(options.get("headers") or {}), "Connection": "close"}
    if not is_watched:
        with unwatched():
            return await original(session, method, str_or_url, **options)
    timeout = options.get("timeout", aiohttp.helpers.sentinel)
    if not isinstance(timeout, aiohttp.ClientTimeout):
        is_given = timeout is not aiohttp.helpers.sentinel
        timeout = aiohttp.ClientTimeout(timeout) if is_given else session.timeout
    unpacks, theirs = options.get("auto_decompress"), options.get("middlewares")
    hold = partial(
        _hold,
        aiohttp,
        run,
        timeout.total or None,
        session.auto_decompress if unpacks is None else unpacks,
    )
    # The total time starts when the request is really sent, and the copy needs the server's bytes.
    limits = {name: getattr(timeout, name) for name in inspect.signature(type(timeout)).parameters}
    options |= {"timeout": type(timeout)(**limits | {"total": None}), "auto_decompress": False}
    options["middlewares"] = (*(session._middlewares or () if theirs is None else theirs), hold)
    return await original(session, method, str_or_url, **options)


async def _hold(
    aiohttp: Any,
    run: Run,
    total: float | None,
    unpacks: bool,
    request: Any,
    handler: Any,
) -> Any:
    body = await request.body.as_bytes() if request.body else b""
    plain = Request(request.method, str(request.url), list(request.headers.items()), body)
    made = _unstarted_response(aiohttp, request, len(body))

    async def transmit(sent: Request) -> Response:
        own = request
        if sent is not plain:
            own = copy.copy(request)  # Several may be under way at once.
            own.method, own.url = sent.method, type(request.url)(sent.url, encoded=True)
            own.headers = type(request.headers)(sent.headers)
            await own.update_body(sent.body or None)
        deadline = total and asyncio.get_running_loop().time() + total
        async with timeout_at(deadline):
            real = await handler(own)
        headers = [(k.decode("latin-1"), v.decode("latin-1")) for k, v in real.raw_headers]
        head = Head(real.status, real.reason or "", headers, "HTTP/{}.{}".format(*real.version))
        return Response(head, _pieces(real, deadline), real.close)

    response = await run.asend(plain, transmit)
    return await made.start(_Connection(aiohttp, response, unpacks))


async def _pieces(real: Any, deadline: float | None) -> AsyncIterator[bytes]:
    while True:
        async with timeout_at(deadline):
            piece = await real.content.readany()
        if not piece:
            return
        yield piece


def _unstarted_response(aiohttp: Any, request: Any, size: int) -> Any:
    given = {
        "writer": None,
        "continue100": None,
        "timer": None,
        "request_info": request.request_info,
        "traces": [],
        "loop": request.loop,
        "session": request.session,
        "stream_writer": SimpleNamespace(output_size=size),
    }
    taken = inspect.signature(aiohttp.ClientResponse).parameters
    return request.response_class(
        request.method, request.original_url, **{k: v for k, v in given.items() if k in taken}
    )


class _Connection:
    """Stands in for the connection from which a `ClientResponse` starts, and for its protocol."""

    upgraded, connected, _reading_paused = False, True, False

    def __init__(self, aiohttp: Any, response: Response, unpacks: bool) -> None:
        self._aiohttp, self.response, self.protocol = aiohttp, response, self
        self.unpack: Callable[[bytes], bytes] = decompressor(response.head) if unpacks else bytes
        self.close = self.release = response.close

    async def read(self) -> tuple[Any, Any]:
        from multidict import CIMultiDict, CIMultiDictProxy

        status, reason, headers, version = self.response.head
        message = SimpleNamespace(
            version=self._aiohttp.HttpVersion(1, int(version != "HTTP/1.0")),
            code=status,
            reason=reason,
            headers=CIMultiDictProxy(CIMultiDict(headers)),
            raw_headers=tuple((k.encode("latin-1"), v.encode("latin-1")) for k, v in headers),
        )
        return message, _reader_class(self._aiohttp)(self, _BUFFER)

    def pause_reading(self, *_: Any, **__: Any) -> None:
        """The reader takes a piece only when it needs one."""

    resume_reading = add_callback = pause_reading


@functools.cache
def _reader_class(aiohttp: Any) -> Any:
    class Reader(aiohttp.StreamReader):  # type: ignore[misc]
        async def _wait(self, func_name: str) -> None:
            try:
                self.feed_data(self._protocol.unpack(await anext(self._protocol.response.pieces)))
            except StopAsyncIteration:
                self.feed_eof()
            except Exception as error:
                self.set_exception(error)
                raise

    return Reader
