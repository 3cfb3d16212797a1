"""A script's HTTP request, as that of an async client whose server is the script's own client."""

import asyncio
import contextlib
import weakref
from typing import Any

from agentsim.adapters.script.dispatch import Dispatcher, Line, ScriptWorker, invocation_of_the_task
from agentsim.adapters.script.process import GONE, ScriptProcess
from agentsim.adapters.transport import routing
from agentsim.adapters.transport.relay import Body
from agentsim.child.frames import SIGN_AGAIN, Message, head_in, packed_pieces, pieces_in, request_in
from agentsim.hooks.loops import call_soon
from agentsim.hooks.messages import Request, Response
from agentsim.hooks.sdk_calls import PastTheSDK, SDKCall
from agentsim.secrets import learn_request

_FORGOTTEN_AT_ONCE = 16


async def say_if_watched(line: Line) -> None:
    asked = (line.message[name] for name in ("method", "url", "headers"))
    line.send("answer", value=routing.is_watched(invocation_of_the_task(), *asked))


class Requests:
    """Those of one process."""

    def __init__(self, process: ScriptProcess, dispatcher: Dispatcher) -> None:
        self._process, self._dispatcher = process, dispatcher
        self._loop = asyncio.get_running_loop()
        self._done_with: list[int] = []

    async def respond(self, line: Line) -> None:
        message, invocation, worker = line.message, invocation_of_the_task(), line.sender.worker
        assert isinstance(worker, ScriptWorker)
        request, sdk_call = request_in(message), _sdk_call(worker, message["sdk_call"])
        learn_request(request.url, dict(request.headers))
        if message["is_signed"]:
            routing.signers_of(invocation).note(request.body, _marked_for_signing)
        transmit = _Transmit(self._process, message["number"], request)
        weakref.finalize(transmit, call_soon, self._loop, self._forget, message["number"])
        try:
            response = await routing.asend_for(line.sender, sdk_call, invocation, request, transmit)
        except (Exception, PastTheSDK) as error:
            line.send_error(error, failed=_failure(worker, sdk_call))
            return
        async with contextlib.aclosing(response):
            more = await self._next_pieces(response.pieces, waits=False)
            line.send("response", head=response.head, failed=_failure(worker, sdk_call), **more)
            while not more["is_last"]:
                await line.inbox.get()
                line.send("pieces", **(more := await self._next_pieces(response.pieces, True)))

    async def _next_pieces(self, body: Any, waits: bool) -> Message:
        """Any but a model's response is read only as far as the script reads it."""
        pieces, is_last, failure = list[bytes](), False, None
        try:
            while (waits and not pieces) or (isinstance(body, Body) and body.has_more_now):
                pieces.append(await anext(body))
        except StopAsyncIteration:
            is_last = True
        except Exception as error:
            is_last, failure = True, self._process.failures.packed(error)
        return {**packed_pieces(pieces), "is_last": is_last, "error": failure}

    async def give_up(self, line: Line) -> None:
        """The script's SDK will not try its failed request again."""
        message = line.message
        worker = self._dispatcher.workers.get(message["sdk_of"])
        if worker and worker.sdk_call and (failed := worker.sdk_call[1].failed):
            error = message["error"] and self._process.failures.standing_in(message["error"])
            await failed.agive_up(asyncio.CancelledError() if message["cancel"] else error)
        line.send("answer")

    def _forget(self, number: int) -> None:
        """The script keeps each request for as long as we may have it sent."""
        self._done_with.append(number)
        if len(self._done_with) >= _FORGOTTEN_AT_ONCE:
            self._process.send({"do": "forget", "numbers": self._done_with})
            self._done_with = []


def _sdk_call(worker: ScriptWorker, number: int | None) -> SDKCall | None:
    if number is None:
        return None
    if worker.sdk_call is None or worker.sdk_call[0] != number:
        worker.sdk_call = number, SDKCall(is_of_an_sdk=True)
    return worker.sdk_call[1]


def _failure(worker: ScriptWorker, sdk_call: SDKCall | None) -> Message | None:
    failed = sdk_call.failed if sdk_call else None
    return None if failed is None else {"worker": worker.number, "is_over": failed.is_over}


def _marked_for_signing(request: Request) -> Request:
    return request.with_header(SIGN_AGAIN, "yes")


class _Transmit:
    """Has the script really send its request of that `number`, or another with the same client."""

    def __init__(self, process: ScriptProcess, number: int, request: Request) -> None:
        self._process, self._number, self._request = process, number, request

    async def __call__(self, request: Request) -> Response:
        parts = self._parts({} if request is self._request else request._asdict())
        return Response(await anext(parts), parts, parts.aclose)

    async def _parts(self, request: Message) -> Any:
        """Yield the response's head, and then its pieces."""
        process, is_last = self._process, False
        with process.exchange({"do": "transmit", "number": self._number, **request}) as opened:
            number, inbox = opened
            try:
                while not is_last:
                    message = await inbox.get()
                    if message is GONE or message.get("is_cancelled"):
                        raise asyncio.CancelledError
                    is_last = message.get("is_last", False)
                    if message["head"] is not None:
                        yield head_in(message)
                    for piece in pieces_in(message):
                        yield piece
                    if message.get("waits"):
                        process.send({"do": "read", "of": number})
                    if message.get("error"):
                        raise process.failures.standing_in(message["error"])
            finally:
                if not is_last:
                    process.send({"do": "cancel", "of": number})
