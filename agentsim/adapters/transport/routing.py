"""What becomes of a request that an HTTP client is about to send.

The clients' hooks lead here through `hooks.runs.Run`.
"""

import asyncio
import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from agentsim.adapters.common.hosts import held_here, host_of
from agentsim.adapters.transport.exchange import Exchange
from agentsim.adapters.transport.inside_calls import Billed, made_valid
from agentsim.adapters.transport.live import Attempt
from agentsim.adapters.transport.outgoing import Outgoing
from agentsim.adapters.transport.outside import OutsideCall, exchanges_credentials, is_recorded
from agentsim.adapters.transport.relay import whole_response
from agentsim.adapters.transport.server_conversations import conversations_of
from agentsim.adapters.transport.traffic import Sender, traffic_of
from agentsim.effects.stack import unwatched
from agentsim.hooks.messages import AsyncTransmit, Request, Response, Transmit
from agentsim.hooks.sdk_calls import (
    PastTheSDK,
    SDKCall,
    current_sdk_call,
    sending,
)
from agentsim.hooks.signing import Signers
from agentsim.providers import codec_at, codec_for
from agentsim.providers.codec import MALFORMED, path_of
from agentsim.providers.requests import read_request
from agentsim.providers.stored import KeptResponse
from agentsim.runtime.attempts import ModelAttempt
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.running import RunningCall
from agentsim.secrets import learn_request

_A_LOOK = re.compile(r"/(?:responses|interactions)/([^/]+)(/cancel)?$")


def is_watched(invocation: Invocation, method: str, url: str, headers: Mapping[str, Any]) -> bool:
    learn_request(url, headers)
    if method.upper() == "POST" and codec_at(url) and (held_here() or _model_call()):
        return True
    return _looked_at(invocation, method, url) is not None or is_recorded(method, url, headers)


def closes_connections(invocation: Invocation, is_watched: bool) -> bool:
    """A pooled connection belongs to one event loop, and each fork of a program has its own."""
    sdk_call = current_sdk_call()
    is_ours = is_watched or (sdk_call is not None and sdk_call.is_of_an_sdk)
    return is_ours and host_of(invocation).portal.is_away


def send(invocation: Invocation, request: Request, transmit: Transmit) -> Response:
    sdk_call = current_sdk_call()
    attempt = _attempt(Sender.here(is_async=False), sdk_call, invocation, request, transmit, None)
    with _past_the_sdk(sdk_call):
        if (stale := _take_other_failure(sdk_call, request)) is not None:
            stale.give_up(None)
        exchange = _exchange_for(invocation, attempt, sdk_call)
        answer = exchange.send(attempt) if exchange else None
        call = _model_call()
        sent = made_valid(invocation, call, request, attempt.sign) if call else Outgoing(request)
    if answer is not None:
        return whole_response(answer) if isinstance(answer, KeptResponse) else answer
    outside = _outside_call(invocation, request)
    with _passing(call, sdk_call):
        if outside is not None:
            return outside.send(transmit)
        return _observed(call, sdk_call, sent.request, sent.send(transmit))


async def asend(invocation: Invocation, request: Request, transmit: AsyncTransmit) -> Response:
    sender = Sender.here(is_async=True)
    return await asend_for(sender, current_sdk_call(), invocation, request, transmit)


async def asend_for(
    sender: Sender,
    sdk_call: SDKCall | None,
    invocation: Invocation,
    request: Request,
    transmit: AsyncTransmit,
) -> Response:
    attempt = _attempt(sender, sdk_call, invocation, request, transmit, asyncio.get_running_loop())
    with _past_the_sdk(sdk_call):
        if (stale := _take_other_failure(sdk_call, request)) is not None:
            await stale.agive_up(None)
        exchange = _exchange_for(invocation, attempt, sdk_call)
        answer = await exchange.asend(attempt) if exchange else None
        call = _model_call()
        sent = made_valid(invocation, call, request, attempt.sign) if call else Outgoing(request)
    if answer is not None:
        return whole_response(answer) if isinstance(answer, KeptResponse) else answer
    outside = _outside_call(invocation, request)
    with _passing(call, sdk_call), unwatched():
        if outside is not None:
            return await outside.asend(transmit)
        return _observed(call, sdk_call, sent.request, await sent.asend(transmit))


def _outside_call(invocation: Invocation, request: Request) -> OutsideCall | None:
    if exchanges_credentials(request):
        return None
    is_ours = is_recorded(request.method, request.url, dict(request.headers))
    return OutsideCall(request, conversations_of(invocation)) if is_ours else None


def _attempt(
    sender: Sender,
    sdk_call: SDKCall | None,
    invocation: Invocation,
    request: Request,
    transmit: Any,
    loop: Any,
) -> Attempt:
    if (asker := ModelAttempt.current()) is not None:
        asker.unwind_if_stopped()  # An SDK takes our hanging up for a reason to try again.
    if sdk_call is not None:
        sdk_call.note_retry()
    return Attempt(request, transmit, loop, sender, signers_of(invocation).of(request))


def signers_of(invocation: Invocation) -> Signers:
    return invocation.keep(Signers, Signers)


def _model_call() -> RunningCall | None:
    call = Invocation.current_call()
    return call if call is not None and call.kind == "model" else None


def _looked_at(invocation: Invocation, method: str, url: str) -> Exchange | None:
    """Return the exchange whose reply in the background a request asks for, or cancels."""
    known = traffic_of(invocation).in_background
    if not (known and (look := _A_LOOK.search(path_of(url)))) or "stream=true" in url.lower():
        return None
    exchange: Exchange | None = known.get(look[1])
    is_a_look = method.upper() == ("POST" if look[2] else "GET")
    return exchange if exchange and is_a_look and exchange.has_answers else None


def _take_other_failure(sdk_call: SDKCall | None, request: Request) -> Any:
    """Return a failed exchange from which the SDK has moved on, as to a fallback model."""
    if sdk_call is None or sdk_call.failed is None or sdk_call.failed.is_repeated_by(request):
        return None
    failed, sdk_call.failed = sdk_call.failed, None
    return failed


def _exchange_for(
    invocation: Invocation, attempt: Attempt, sdk_call: SDKCall | None
) -> Exchange | None:
    request = attempt.request
    if sdk_call is not None and isinstance(failed := sdk_call.failed, Exchange):
        sdk_call.failed = None
        return failed
    if request.method.upper() != "POST" or (codec := codec_at(request.url)) is None:
        return _looked_at(invocation, request.method, request.url)
    if not held_here():
        return None
    body = traffic_of(invocation).bodies.parse(request.body, codec.items_field)
    try:
        if codec_for(request.url, body) is None:
            return None
        sent = read_request(codec, request.url, body)
    except MALFORMED:  # The server will refuse it.
        return None
    return Exchange(invocation, codec, body, sent, attempt, sdk_call)


@contextlib.contextmanager
def _past_the_sdk(sdk_call: SDKCall | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if sdk_call is None:
            raise
        raise PastTheSDK(error) from None


@contextlib.contextmanager
def _passing(call: RunningCall | None, sdk_call: SDKCall | None) -> Iterator[None]:
    if call is not None and sdk_call is not None:
        sdk_call.note_outcome(call, None)
    with sending():
        yield


def _observed(
    call: RunningCall | None, sdk_call: SDKCall | None, request: Request, response: Response
) -> Response:
    if call is None or (codec := codec_at(request.url)) is None:
        return response
    if sdk_call is not None:
        sdk_call.note_outcome(call, response.head)
    return Billed(call, codec, request.url, response).response()
