"""The request that really goes to the server, when that is not the one that the program made."""

import contextlib
import json
from collections.abc import Iterator
from typing import NamedTuple

from agentsim.adapters.transport.relay import whole_response
from agentsim.engine.changes import UNCHANGED, Override
from agentsim.errors import UsageError
from agentsim.hooks.compression import decompressor
from agentsim.hooks.messages import AsyncTransmit, Head, Request, Response, Sign, Transmit
from agentsim.providers.changing import RequestChange, changed, refuses_thinking
from agentsim.providers.codec import Codec, Data, cannot_change
from agentsim.providers.stored import KeptResponse
from agentsim.runtime.running import RunningCall

_BETAS = "anthropic-beta"


class Outgoing(NamedTuple):
    request: Request
    second_try: Request | None = None
    """It is sent if the server refuses thinking that was signed under the old text."""

    def send(self, transmit: Transmit) -> Response:
        response = transmit(self.request)
        if self.second_try is None or response.head.status != 400:
            return response
        with contextlib.closing(response):
            pieces = list(response.pieces)
        return _unless_for_thinking(response.head, pieces) or transmit(self.second_try)

    async def asend(self, transmit: AsyncTransmit) -> Response:
        response = await transmit(self.request)
        if self.second_try is None or response.head.status != 400:
            return response
        async with contextlib.aclosing(response):
            pieces = [piece async for piece in response.pieces]
        return _unless_for_thinking(response.head, pieces) or await transmit(self.second_try)


def _unless_for_thinking(head: Head, pieces: list[bytes]) -> Response | None:
    is_for_thinking = refuses_thinking(decompressor(head)(b"".join(pieces)))
    return None if is_for_thinking else whole_response(KeptResponse(head, pieces))


def change_for(
    call: RunningCall, override: Override, is_by_framework: bool = False
) -> RequestChange | None:
    """Return what a fork has asked of a call's request. A model object makes its own."""
    name = override.model if isinstance(override.model, str) else None
    if (override := override._replace(model=name)) == UNCHANGED:
        return None
    return RequestChange(*override, call.had_instructions, is_by_framework)


@contextlib.contextmanager
def refusals_reported(call: RunningCall) -> Iterator[None]:
    try:
        yield
    except UsageError as refusal:
        call.fail_the_command(refusal)
        raise


def _signed_again(request: Request, sign: Sign | None) -> Request:
    if sign is not None:
        return sign(request)
    if request.header("authorization").startswith("AWS4-"):
        raise cannot_change("that change", "it was signed in a way that agentsim cannot repeat")
    return request


def outgoing(
    codec: Codec, request: Request, body: Data, change: RequestChange | None, sign: Sign | None
) -> Outgoing:
    """Return `request` with `body` and `change`, made valid. Raise UsageError if it cannot be."""
    url, betas, second_try = request.url, list[str](), None
    if change is not None:
        url, body, betas, second_try = changed(codec, url, body, change)

    def carrying(data: Data) -> Request:
        if url == request.url and data == json.loads(request.body):
            return request
        made, asked = request._replace(url=url), request.header(_BETAS)
        if new := [beta for beta in betas if beta not in asked]:
            made = made.with_header(_BETAS, ",".join(filter(None, [asked, *new])))
        return _signed_again(made.with_body(json.dumps(data).encode()), sign)

    return Outgoing(carrying(body), carrying(second_try) if second_try else None)
