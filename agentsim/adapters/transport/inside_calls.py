"""A request from inside a model call that is held already, as a framework's adapter holds one.

The framework has put a fork's change into it. Here it is made valid for its provider, and the
reply's bill is read from a copy.
"""

import contextlib
from collections.abc import AsyncIterator, Iterator

from agentsim.adapters.transport.compression import decompressor
from agentsim.adapters.transport.messages import Request, Response
from agentsim.adapters.transport.outgoing import Outgoing, change_for, outgoing, refusals_reported
from agentsim.adapters.transport.server_conversations import conversations_of
from agentsim.adapters.transport.signing import Sign
from agentsim.log.values import parse_or_text
from agentsim.providers import codec_for
from agentsim.providers.bills import bill_of
from agentsim.providers.codec import Codec
from agentsim.providers.reading import read_body
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.running import RunningCall


def made_valid(
    invocation: Invocation, call: RunningCall, request: Request, sign: Sign | None
) -> Outgoing:
    with refusals_reported(call):
        conversations_of(invocation).check(request)
    if (change := change_for(call, is_by_framework=True)) is None:
        return Outgoing(request)
    body = parse_or_text(request.body.decode(errors="replace"))
    codec = codec_for(request.url, body)
    with refusals_reported(call):
        return Outgoing(request) if codec is None else outgoing(codec, request, body, change, sign)


class Billed:
    """A response's pieces. When they end or it is closed, its bill goes to the call."""

    def __init__(self, call: RunningCall, codec: Codec, url: str, response: Response) -> None:
        self._call, self._codec, self._url, self._response = call, codec, url, response
        self._pieces: list[bytes] = []

    def response(self) -> Response:
        return self._response._replace(pieces=self, close=self._close)

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    def __next__(self) -> bytes:
        try:
            self._pieces.append(piece := next(self._response.pieces))
        except StopIteration:
            self._bill()
            raise
        return bytes(piece)

    async def __anext__(self) -> bytes:
        try:
            self._pieces.append(piece := await anext(self._response.pieces))
        except StopAsyncIteration:
            self._bill()
            raise
        return bytes(piece)

    def _close(self) -> object:
        self._bill()
        return self._response.close()

    def _bill(self) -> None:
        body, self._pieces = b"".join(self._pieces), []
        if not (body and self._call.is_open):
            return
        with contextlib.suppress(Exception):  # The client will say what is wrong with it.
            body = decompressor(self._response.head)(body)
        whole = read_body(self._codec, body).whole
        if whole and (bill := bill_of(self._codec, self._url, whole)):
            self._call.add_bill(bill)
