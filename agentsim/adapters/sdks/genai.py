"""The `google-genai` SDK. The hook is round its retries, and above its choice of HTTP library."""

import dataclasses
import json
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.adapters.common.hosts import held_here
from agentsim.adapters.common.patching import Patch
from agentsim.adapters.common.shapes import Use, attributes
from agentsim.adapters.sdks.exchange import (
    Exchange,
    ServerReply,
    Show,
    at_the_changed_model,
    closes_connections,
    count_retry,
    find_model_call,
)
from agentsim.formats.wires import wire_at
from agentsim.formats.wires.wire import Data
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.running import RunningCall
from agentsim.secrets import learn_request

_HELD = "Each request for a reply is held, with its retries."
_RETRY = "The panel shows the retries."
_TRIED = "agentsim_tried"


def patches(module: ModuleType) -> list[Patch]:
    client = module.BaseApiClient
    return [
        Patch(
            client,
            "_request",
            partial(request, module),
            Invocation.current,
            _HELD,
            "(self, http_request, http_options, stream)",
        ),
        Patch(
            client,
            "_async_request",
            partial(arequest, module),
            Invocation.current,
            _HELD,
            "async (self, http_request, http_options, stream)",
        ),
        Patch(client, "_request_once", attempt, find_model_call, _RETRY, "(self, http_request)"),
        Patch(
            client,
            "_async_request_once",
            attempt,
            find_model_call,
            _RETRY,
            "async (self, http_request)",
            stays_async=True,
        ),
    ]


def uses(module: ModuleType) -> list[Use]:
    return [
        Use(module.HttpResponse, "__init__", "(self, headers, response_stream)"),
        Use(module.errors.APIError, "raise_error", "(status_code, response_json, response)"),
        *attributes(module.HttpResponse, "segments __aiter__"),
        *attributes(module.HttpRequest, "url data headers"),
    ]


def through_httpx(module: ModuleType) -> list[Patch]:
    """Keep a version that cannot be hooked from taking aiohttp, where no request is held."""
    why = "Its requests are held where httpx sends them."
    return [
        Patch(
            module.BaseApiClient,
            "_use_aiohttp",
            lambda *_: False,
            Invocation.current,
            why,
            "(self)",
        )
    ]


def attempt(
    call: RunningCall, original: Any, client: Any, sent: Any, *args: Any, **how: Any
) -> Any:
    if getattr(sent, _TRIED, False):
        return count_retry(call, original, client, sent, *args, **how)
    setattr(sent, _TRIED, True)
    return original(client, sent, *args, **how)


def request(
    sdk: Any,
    _: object,
    original: Any,
    client: Any,
    http_request: Any,
    http_options: Any = None,
    stream: bool = False,
) -> Any:
    if (exchange := _exchange(http_request, stream)) is None:
        return original(client, http_request, http_options, stream)

    def send(body: Data, show: Show) -> ServerReply:
        response = original(client, _with(http_request, body), http_options, stream)
        events = [_checked(sdk, event, response, show, stream) for event in response.segments()]
        return _answer(events, response, stream)

    return _response(sdk, exchange.block(send))


async def arequest(
    sdk: Any,
    _: object,
    original: Any,
    client: Any,
    http_request: Any,
    http_options: Any = None,
    stream: bool = False,
) -> Any:
    if closes_connections():
        http_request.headers = http_request.headers | {"Connection": "close"}
    if (exchange := _exchange(http_request, stream)) is None:
        return await original(client, http_request, http_options, stream)

    async def send(body: Data, show: Show) -> ServerReply:
        response = await original(client, _with(http_request, body), http_options, stream)
        events = [_checked(sdk, event, response, show, stream) async for event in response]
        return _answer(events, response, stream)

    return _response(sdk, await exchange.wait(send))


def _with(sent: Any, body: Data) -> Any:
    return dataclasses.replace(sent, data=body, url=at_the_changed_model(sent.url))


def _exchange(sent: Any, stream: bool) -> Exchange | None:
    learn_request(sent.url, sent.headers)
    if not isinstance(sent.data, dict) or (wire := wire_at(sent.url)) is None:
        return None
    return Exchange(wire, sent.url, sent.data, stream) if held_here() else None


def _checked(sdk: Any, event: Data, response: Any, show: Any, stream: bool) -> Data:
    if error := event.get("error"):
        sdk.errors.APIError.raise_error(error.get("code"), event, response)
    if stream:
        show(event)
    return event


def _answer(events: list[Data], response: Any, stream: bool) -> ServerReply:
    whole, streamed = (None, events) if stream else (events[0], None)
    return ServerReply(whole, streamed, response.headers)


def _response(sdk: Any, answer: ServerReply) -> Any:
    bodies: list[Any] = answer.events or [answer.whole]
    return sdk.HttpResponse(dict(answer.headers), [*map(json.dumps, bodies)])
