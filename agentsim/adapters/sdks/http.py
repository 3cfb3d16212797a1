"""Requests for a reply that a library such as LiteLLM sends with `httpx` or `httpx2` itself.

An SDK's never get here, as they are inside a model call by then.
"""

import contextlib
import datetime
import json
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.adapters.common.hosts import held_here
from agentsim.adapters.common.patching import Patch
from agentsim.adapters.common.shapes import Use, attributes
from agentsim.adapters.sdks.exchange import Exchange, ServerReply, Show, at_the_changed_model
from agentsim.errors import ModelError
from agentsim.formats.wires import wire_at
from agentsim.formats.wires.wire import Data, event_in
from agentsim.log.values import parse_or_text, shorten
from agentsim.runtime.invocation import Invocation
from agentsim.secrets import learn_request

_HELD = "A request in a provider's format is held, whoever sends it."
_SEND = "self, request, *, stream"
_OF_THE_BYTES = ("content-encoding", "content-length", "transfer-encoding")


class Refused(ModelError):
    """The library gets it as the response that it was."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"HTTP {status}: {shorten(text, 500)}")
        self.status, self.text = status, text


def patches(module: ModuleType) -> list[Patch]:
    return [
        Patch(
            module.Client, "send", partial(send, module), Invocation.current, _HELD, f"({_SEND})"
        ),
        Patch(
            module.AsyncClient,
            "send",
            partial(asend, module),
            Invocation.current,
            _HELD,
            f"async ({_SEND})",
        ),
    ]


def uses(module: ModuleType) -> list[Use]:
    return attributes(module, "ByteStream Request Response")


def send(http: Any, _: object, original: Any, client: Any, request: Any, **options: Any) -> Any:
    learn_request(request.url, request.headers)
    if (exchange := _exchange(http, request)) is None:
        return _noting(original(client, request, **options))

    def ask(body: Data, show: Show) -> ServerReply:
        sent = original(client, _with(http, request, body), **options | {"stream": True})
        with contextlib.closing(_noting(sent)) as response:
            if not _is_a_stream(response):
                return _whole(response, response.read())
            events = [event for line in response.iter_lines() if (event := _event(line, show))]
            return ServerReply(None, events, response.headers)

    try:
        answer = exchange.block(ask)
    except Refused as refusal:
        return http.Response(refusal.status, text=refusal.text, request=request)
    return response_for(http, request, answer)


async def asend(
    http: Any, _: object, original: Any, client: Any, request: Any, **options: Any
) -> Any:
    learn_request(request.url, request.headers)
    if (exchange := _exchange(http, request)) is None:
        return _noting(await original(client, request, **options))

    async def ask(body: Data, show: Show) -> ServerReply:
        asked = _with(http, request, body)
        if exchange.portal.is_away:
            asked.headers["Connection"] = "close"
        sent = await original(client, asked, **options | {"stream": True})
        async with contextlib.aclosing(_noting(sent)) as response:
            if not _is_a_stream(response):
                return _whole(response, await response.aread())
            lines = response.aiter_lines()
            events = [event async for line in lines if (event := _event(line, show))]
            return ServerReply(None, events, response.headers)

    try:
        answer = await exchange.wait(ask)
    except Refused as refusal:
        return http.Response(refusal.status, text=refusal.text, request=request)
    return response_for(http, request, answer)


def _noting(response: Any) -> Any:
    """The client's `auth` adds its credentials only as it sends."""
    learn_request(response.request.url, response.request.headers)
    return response


def response_for(http: Any, request: Any, answer: ServerReply) -> Any:
    headers = {k: v for k, v in dict(answer.headers).items() if k not in _OF_THE_BYTES}
    if answer.events is None:
        text, headers["content-type"] = json.dumps(answer.whole), "application/json"
    else:
        text, headers["content-type"] = "".join(map(_sse, answer.events)), "text/event-stream"
        text += "data: [DONE]\n\n" if "choices" in answer.events[-1] else ""
    response = http.Response(200, headers=headers, content=text.encode(), request=request)
    response.elapsed = datetime.timedelta()
    return response


def _sse(event: Data) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _exchange(http: Any, request: Any) -> Exchange | None:
    if request.method != "POST" or not held_here():
        return None
    url = str(request.url.copy_with(query=None))
    if (wire := wire_at(url)) is None or not isinstance(request.stream, http.ByteStream):
        return None
    body = parse_or_text(request.content.decode(errors="replace"))
    # Some other service may have such a path.
    if not isinstance(body, dict) or not (sent := wire.sent(url, body)).model or not sent.items:
        return None
    streams = bool(body.get("stream")) or url.endswith(":streamGenerateContent")
    return Exchange(wire, url, body, streams)


def _with(http: Any, request: Any, body: Data) -> Any:
    url = at_the_changed_model(str(request.url))
    if (body, url) == (json.loads(request.content), str(request.url)):  # It may be signed.
        return request
    headers = {k: v for k, v in request.headers.items() if k not in _OF_THE_BYTES}
    return http.Request("POST", url, headers=headers, json=body, extensions=request.extensions)


def _is_a_stream(response: Any) -> bool:
    return bool(response.is_success and "event-stream" in response.headers.get("content-type", ""))


def _whole(response: Any, content: bytes) -> ServerReply:
    if not response.is_success:
        raise Refused(response.status_code, response.text)
    return ServerReply(json.loads(content), None, response.headers)


def _event(line: str, show: Show) -> Data | None:
    if (event := event_in(line)) is not None:
        show(event)
    return event
