"""HTTP that is no model call. Outside a tool it is recorded, and a playback gets it from the log.

It never pauses. Its `effect` is logged with the response's head, and its `response` once the
program has read or closed that. `log/asides.py` describes both.
"""

import contextlib
import re
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NoReturn

from agentsim.adapters.transport.digests import digests_of, target_of
from agentsim.adapters.transport.relay import whole_response
from agentsim.adapters.transport.server_conversations import ServerConversations
from agentsim.adapters.transport.tap import Tap
from agentsim.effects import stack
from agentsim.effects.audit import Effect
from agentsim.engine.playback.effects import LoggedRequest
from agentsim.errors import EffectRefused, FormatError, UsageError
from agentsim.hooks.compression import decompressor
from agentsim.hooks.messages import AsyncTransmit, Request, Response, Transmit, header_in
from agentsim.providers.codec import path_of
from agentsim.providers.stored import KeptResponse, as_data, as_sent, responses_in
from agentsim.runtime.watch import Watch
from agentsim.secrets import has_placeholder, reveal

LARGEST_BODY = 10_000_000
"""Bytes of a request, or of an unpacked response. A larger one passes, and is not recorded."""

_TOO_LARGE = f"A body of more than {LARGEST_BODY // 1_000_000} MB is not recorded."
_NOT_LOGGED = "The log has no response to it."
_LOGS_IN = re.compile(r"/((access[_-]?)?token|log[_-]?in|sign[_-]?in|authenticate)/?$", re.I)
_GRANT = re.compile(rb'(^|&)grant_type=|^\s*{[^{]*"grant_type"\s*:')


def is_recorded(method: str, url: str, headers: Mapping[str, Any]) -> bool:
    """Return whether a request is for `OutsideCall`. If not, it is logged or refused here."""
    if not url or (watch := Watch.here()) is None or stack.is_incidental():
        return False
    pairs = [(str(name), str(value)) for name, value in headers.items()]
    size = header_in(pairs, "content-length")
    if header_in(pairs, "upgrade"):
        watch.reach(Effect("connection", target_of(method, url).partition(" ")[2]))
    elif not watch.records_http:
        watch.reach(Effect("http", target_of(method, url)))
    elif size.isdigit() and int(size) > LARGEST_BODY:
        watch.reach(Effect("http", target_of(method, url)), _TOO_LARGE)
    else:
        return True
    return False


def exchanges_credentials(request: Request) -> bool:
    """Such a request is never stored, and each fork makes it afresh."""
    return bool(_LOGS_IN.search(path_of(request.url)) or _GRANT.search(request.body[:10_000]))


class OutsideCall:
    """One request. To make this refuses it, if it is of a past that has no response to it."""

    def __init__(self, request: Request, conversations: ServerConversations) -> None:
        watch = Watch.here()
        assert watch is not None
        self._watch, self._request, self._conversations = watch, request, conversations
        self._target, digests = target_of(request.method, request.url), digests_of(request)
        self._logged = watch.logged_request(digests, self._target)
        if self._logged is None:
            effect = watch.check(Effect("http", self._target), _NOT_LOGGED)
            try:
                conversations.check(request)
            except UsageError as refusal:
                watch.refuse(refusal)
            more = {"id": uuid.uuid4().hex[:16], "digests": digests}
            self._effect = replace(effect, value=effect.value | more)

    def send(self, transmit: Transmit) -> Response:
        if self._logged is not None:
            return self._played_back(self._logged)
        with self._logging_a_failure():
            response = transmit(self._request)
        return self._recorded(response)

    async def asend(self, transmit: AsyncTransmit) -> Response:
        if self._logged is not None:
            return self._played_back(self._logged)
        with self._logging_a_failure():
            response = await transmit(self._request)
        return self._recorded(response)

    @contextlib.contextmanager
    def _logging_a_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            failures = [KeptResponse(None, [], error)] if isinstance(error, Exception) else []
            self._log_effect(failures)
            raise

    def _log_effect(self, responses: list[KeptResponse]) -> None:
        self._watch.log(replace(self._effect, value=self._effect.value | as_data(responses)))

    def _recorded(self, response: Response) -> Response:
        cookies = (pair for pair in response.head.headers if pair[0].lower() == "set-cookie")
        self._effect = replace(self._effect, cookies=tuple(cookies))
        self._log_effect([KeptResponse(response.head, [])])
        return _Copied(response, self._log_response).response()

    def _log_response(self, response: KeptResponse, ending: str) -> None:
        self._conversations.note_request(self._request, response.body)
        value = {"id": self._effect.value["id"], "ending": ending, **as_data([response])}
        self._watch.log(replace(self._effect, kind="response", value=value))

    def _played_back(self, logged: LoggedRequest) -> Response:
        data = (logged.response or logged.effect).value
        if has_placeholder(data) and has_placeholder(_bodies(data := reveal(data))):
            self._refuse("Its response held a secret, which was hidden when the run was saved.")
        try:
            responses = responses_in(data)
        except FormatError as damage:
            self._watch.refuse(damage)
        ending = data.get("ending")
        if not responses or ending == "too large":
            self._refuse(_TOO_LARGE if responses else _NOT_LOGGED)
        response = responses[0]
        if response.head is None:
            return whole_response(response)  # It raises what the client did.
        self._conversations.note_request(self._request, response.body)
        head = response.head._replace(headers=[*response.head.headers, *logged.effect.cookies])
        if self._request.method.upper() == "HEAD" or head.status in (204, 304):
            return whole_response(KeptResponse(head, []))
        if ending != "whole" and head.header("content-length") != "0":
            head = head.with_header("content-encoding", None)
            return Response(head, _Pieces(self._cut_short(response.pieces)), lambda: None)
        return whole_response(as_sent(response._replace(head=head)))

    def _cut_short(self, pieces: list[bytes]) -> Iterator[bytes]:
        yield from pieces
        self._refuse("The program had read less of its response.")

    def _refuse(self, why: str) -> NoReturn:
        where = self._logged and self._logged.effect.value["where"]
        self._watch.refuse(
            EffectRefused(
                f"The request {self._target}, at {where}, cannot be answered from the log, and was "
                f"not sent again. {why} Go to an earlier step, or give a Sandbox."
            )
        )


def _bodies(data: dict[str, Any]) -> list[str]:
    return [response.body.decode(errors="replace") for response in responses_in(data)]


class _Copied(Tap):
    """A response's pieces as they come. A copy is logged when they end, or it is closed."""

    def __init__(self, response: Response, log: Callable[[KeptResponse, str], None]) -> None:
        super().__init__(response)
        self._log = log
        self._unpack = decompressor(response.head)
        self._pieces: list[bytes] | None = []
        self._size = self._packed_size = 0

    def _on_end(self, error: Exception | None) -> None:
        self._end("whole", error)

    def _on_close(self) -> None:
        self._end("closed")

    def _on_piece(self, piece: bytes) -> None:
        if self._pieces is None:
            return
        try:
            self._pieces.append(unpacked := self._unpack(piece))
        except Exception:  # The client will say what is wrong with it.
            self._end("closed")
            return
        self._size, self._packed_size = self._size + len(unpacked), self._packed_size + len(piece)
        if self._size > LARGEST_BODY:
            self._pieces = []
            self._end("too large")
        elif str(self._packed_size) == self._response.head.header("content-length"):
            self._end("whole")  # A client may ask for no more.

    def _end(self, ending: str, error: BaseException | None = None) -> None:
        pieces, self._pieces = self._pieces, None
        if pieces is not None:
            self._log(KeptResponse(self._response.head, list(filter(None, pieces)), error), ending)


class _Pieces:
    """Pieces for a sync or an async client."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = iter(pieces)

    def __iter__(self) -> Iterator[bytes]:
        return self._pieces

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if (piece := next(self._pieces, None)) is None:
            raise StopAsyncIteration
        return piece
