"""The `openai` and `anthropic` SDKs, which are generated from one template.

The hook is round the SDK's own retries and timeouts, and inside whatever parses the reply.
"""

import contextlib
import json
import sys
from types import ModuleType
from typing import Any

from agentsim.adapters.common.hosts import held_here
from agentsim.adapters.common.patching import Patch
from agentsim.adapters.common.shapes import Use, attributes
from agentsim.adapters.sdks.exchange import (
    Exchange,
    ServerReply,
    Show,
    closes_connections,
    count_retry,
    find_model_call,
)
from agentsim.adapters.sdks.http import response_for
from agentsim.formats.wires import wire_at
from agentsim.formats.wires.wire import Data
from agentsim.log.values import parse_or_text
from agentsim.runtime.invocation import Invocation
from agentsim.secrets import learn_request, remember

_HELD = "Each request for a reply is held, with its retries."
_RETRY = "The panel shows the retries."
_REQUEST = "self, cast_to, options, *, stream, stream_cls"
_PROCESS = "self, *, cast_to, options, response, stream, stream_cls"
_ABSENT = ("Omit", "NotGiven")


def patches(module: ModuleType) -> list[Patch]:
    found = []
    for (client, kind), hook in zip(_clients(module), (request, arequest), strict=True):
        # Anthropic's `request` makes the body plain data, and then calls this.
        name = "_request" if hasattr(client, "_copy_and_prepare") else "request"
        found += [
            Patch(client, name, hook, Invocation.current, _HELD, f"{kind}({_REQUEST})"),
            Patch(
                client, "_sleep_for_retry", count_retry, find_model_call, _RETRY, f"{kind}(self)"
            ),
        ]
    return found


def uses(module: ModuleType) -> list[Use]:
    found = attributes(module.FinalRequestOptions, "json_data extra_json headers params")
    found.append(Use(module.FinalRequestOptions, "post_parser"))
    found.append(Use(module, "httpx2" if hasattr(module, "httpx2") else "httpx"))
    for client, kind in _clients(module):
        found += [
            Use(client, "_process_response", f"{kind}({_PROCESS})"),
            Use(client, "_make_sse_decoder", "(self)"),
            Use(client, "_make_status_error", "(self, err_msg, *, body, response)"),
            Use(client, "_maybe_override_cast_to", "(self, cast_to, options)"),
            Use(client, "_prepare_url", "(self, url)"),
            *attributes(client, "_custom_headers _custom_query"),
        ]
    return found


def _clients(module: ModuleType) -> list[tuple[type, str]]:
    return [(module.SyncAPIClient, ""), (module.AsyncAPIClient, "async ")]


def request(_: object, original: Any, client: Any, cast_to: Any, options: Any, **how: Any) -> Any:
    if (held := _Request.held(original, client, cast_to, options, how)) is None:
        return original(client, cast_to, options, **how)

    def send(body: Data, show: Show) -> ServerReply:
        with contextlib.closing(_http_response(held.send(body))) as response:
            if not held.streams:
                return _whole(response, response.read())
            events: list[Data] = []
            for event in client._make_sse_decoder().iter_bytes(response.iter_bytes()):
                held.add(events, event.data, response, show)
            return ServerReply(None, events, response.headers)

    return held.give_back(held.exchange.block(send))


async def arequest(
    _: object, original: Any, client: Any, cast_to: Any, options: Any, **how: Any
) -> Any:
    if closes_connections():
        options = _changed(options, headers={**(options.headers or {}), "Connection": "close"})
    if (held := _Request.held(original, client, cast_to, options, how)) is None:
        return await original(client, cast_to, options, **how)

    async def send(body: Data, show: Show) -> ServerReply:
        async with contextlib.aclosing(_http_response(await held.send(body))) as response:
            if not held.streams:
                return _whole(response, await response.aread())
            events: list[Data] = []
            async for event in client._make_sse_decoder().aiter_bytes(response.aiter_bytes()):
                held.add(events, event.data, response, show)
            return ServerReply(None, events, response.headers)

    return await held.give_back(await held.exchange.wait(send))


class _Request:
    exchange: Exchange

    def __init__(self, original: Any, client: Any, cast_to: Any, options: Any, how: Data) -> None:
        self._original, self._client, self._how = original, client, how
        self._cast_to, self._options = cast_to, options
        given = {**options.json_data, **(options.extra_json or {})}
        self.body = {k: v for k, v in given.items() if type(v).__name__ not in _ABSENT}
        self.streams = bool(self.body.get("stream"))
        sdk = vars(sys.modules[original.__module__])
        self._http = sdk.get("httpx2") or sdk["httpx"]

    @classmethod
    def held(
        cls, original: Any, client: Any, cast_to: Any, options: Any, how: Data
    ) -> "_Request | None":
        if options.method.lower() != "post" or not isinstance(options.json_data, dict):
            return None
        if (wire := wire_at(options.url)) is None or not held_here():
            return None
        # A call that is answered from a log never reaches the HTTP client, which notes these too.
        remember(getattr(client, "api_key", None), getattr(client, "auth_token", None))
        headers = {**client._custom_headers, **(options.headers or {})}
        learn_request(client.base_url, headers, {**client._custom_query, **options.params})
        made = cls(original, client, cast_to, options, how)
        made.exchange = Exchange(wire, options.url, made.body, made.streams)
        return made

    def send(self, body: Data) -> Any:
        options = _changed(self._options, json_data=body, extra_json=None, post_parser=lambda r: r)
        if isinstance(options.headers, dict):  # With these, the SDK would wrap the response.
            options.headers = {k: v for k, v in options.headers.items() if not _says_how_to_cast(k)}
        how = self._how | {"stream": self.streams}
        return self._original(self._client, self._http.Response, options, **how)

    def add(self, events: list[Data], text: str, response: Any, show: Any) -> None:
        if not isinstance(event := parse_or_text(text), dict):
            return
        error = event.get("error") or (event.get("response") or {}).get("error")
        if error or event.get("type") == "error":
            raise self._client._make_status_error(
                str(error or event), body=event, response=response
            )
        events.append(event)
        show(event)

    def give_back(self, answer: ServerReply) -> Any:
        client, options = self._client, _changed(self._options)
        cast_to = client._maybe_override_cast_to(self._cast_to, options)
        given = (options.headers or {}).items()
        asked = {k: v for k, v in given if _says_how_to_cast(k) and isinstance(v, str)}
        if asked or (response := answer.response) is None:
            sent = self._http.Request("POST", client._prepare_url(options.url), headers=asked)
            response = response_for(self._http, sent, answer)
        return client._process_response(
            cast_to=cast_to,
            options=options,
            response=response,
            stream=self._how.get("stream", False),
            stream_cls=self._how.get("stream_cls"),
        )


def _says_how_to_cast(header: str) -> bool:
    return header.lower() in ("x-stainless-raw-response", "____stainless_override_cast_to")


def _changed(options: Any, **fields: Any) -> Any:
    return options.model_copy(update=fields)


def _http_response(result: Any) -> Any:
    return getattr(result, "http_response", result)


def _whole(response: Any, content: bytes) -> ServerReply:
    return ServerReply(json.loads(content), None, response.headers, response)
