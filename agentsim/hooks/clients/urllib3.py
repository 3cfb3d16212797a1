"""`urllib3`, through which `requests` and boto3 send. The hook is round its own retries."""

import inspect
from functools import partial
from http.client import HTTPResponse
from types import ModuleType
from typing import Any

from agentsim.hooks.clients import stdlib
from agentsim.hooks.messages import Head, Request, Response
from agentsim.hooks.patching import Patch
from agentsim.hooks.runs import WHY_CLIENTS, Run, sending_run

_UNREAD = {"preload_content": False, "decode_content": False, "release_conn": False}
_OF_A_RESPONSE = ("preload_content", "decode_content", "enforce_content_length")


def patches(module: ModuleType) -> list[Patch]:
    hook, shape = partial(_urlopen, module), "(self, method, url, body, headers)"
    return [Patch(module.HTTPConnectionPool, "urlopen", hook, sending_run, WHY_CLIENTS, shape)]


def _urlopen(
    urllib3: Any,
    run: Run,
    original: Any,
    pool: Any,
    method: str,
    url: str,
    body: Any = None,
    headers: Any = None,
    *args: Any,
    **options: Any,
) -> Any:
    origin = stdlib.origin_of(pool.scheme, pool.host, pool.port, url)
    given = pool.headers if headers is None else headers
    if not run.is_watched(method, origin + url, given):
        return original(pool, method, url, body, headers, *args, **options)
    if args:
        options |= dict(zip(list(inspect.signature(original).parameters)[5:], args, strict=False))
    plain = Request(
        method, origin + url, stdlib.header_pairs(given), stdlib.body_bytes(body, "utf-8")
    )

    def transmit(sent: Request) -> Response:
        how = options | _UNREAD | ({} if sent is plain else {"chunked": False})
        real = original(
            pool,
            sent.method,
            sent.url.removeprefix(origin),
            sent.body or None,
            given if sent is plain else dict(sent.headers),
            **how,
        )
        if not isinstance(inner := real._fp, HTTPResponse):  # as from a test's mock
            return Response(
                Head(real.status, real.reason or "", list(real.headers.items())),
                real.stream(decode_content=False),
                real.close,
            )
        sock = getattr(real.connection, "sock", None)
        return Response(stdlib.head_of(inner), _pieces(real, inner), partial(_close, real), sock)

    inner = stdlib.http_response(run.send(plain, transmit), method)
    return urllib3.HTTPResponse(
        body=inner,
        headers=urllib3.response.HTTPHeaderDict(inner.getheaders()),
        status=inner.status,
        version=inner.version,
        reason=inner.reason,
        original_response=inner,
        pool=pool,
        retries=urllib3.Retry.from_int(options.get("retries"), default=pool.retries),
        request_method=method,
        request_url=url,
        **{name: options[name] for name in _OF_A_RESPONSE if name in options},
    )


def _pieces(real: Any, inner: HTTPResponse) -> Any:
    yield from stdlib.pieces_of(inner)
    inner.close()
    real.release_conn()  # It is whole, so the next request may have its connection.


def _close(real: Any) -> None:
    real.close()
    real.release_conn()
