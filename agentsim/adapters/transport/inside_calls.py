"""A request from inside a model call that is held already, as a framework's adapter holds one.

Here it gets whatever the framework has not put into it of a fork's change, and is made valid for
its provider. The reply's bill is read from a copy.
"""

import contextlib
import socket

from agentsim.adapters.transport.outgoing import Outgoing, change_for, outgoing, refusals_reported
from agentsim.adapters.transport.server_conversations import conversations_of
from agentsim.adapters.transport.tap import Tap
from agentsim.engine.changes import UNCHANGED
from agentsim.hooks.compression import decompressor
from agentsim.hooks.messages import Request, Response, Sign
from agentsim.log.values import parse_or_text
from agentsim.providers import codec_for
from agentsim.providers.bills import bill_of
from agentsim.providers.codec import Codec
from agentsim.providers.reading import read_body
from agentsim.runtime.attempts import ModelAttempt
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.running import RunningCall


def made_valid(
    invocation: Invocation, call: RunningCall, request: Request, sign: Sign | None
) -> Outgoing:
    with refusals_reported(call):
        conversations_of(invocation).check(request)
    if call.override == UNCHANGED:
        return Outgoing(request)
    body = parse_or_text(request.body.decode(errors="replace"))
    if (codec := codec_for(request.url, body)) is None:
        return Outgoing(request)
    override, has_its_text = call.take_override_for_http()
    change = change_for(call, override, has_its_text)
    with refusals_reported(call):
        return outgoing(codec, request, body, change, sign)


class Billed(Tap):
    """A response's pieces. When they end or it is closed, its bill goes to the call.

    A stop hangs up on it, as a sync client's read cannot be cancelled.
    """

    def __init__(self, call: RunningCall, codec: Codec, url: str, response: Response) -> None:
        super().__init__(response)
        self._call, self._codec, self._url = call, codec, url
        self._pieces: list[bytes] = []
        self._attempt = ModelAttempt.current()
        if self._attempt is not None:
            self._attempt.add_hang_up(self._hang_up)

    def _hang_up(self) -> None:
        if (connection := self._response.connection) is not None:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _on_piece(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def _on_end(self, error: Exception | None) -> None:
        if error is None:
            self._on_close()

    def _on_close(self) -> None:
        body, self._pieces = b"".join(self._pieces), []
        if (attempt := self._attempt) is not None:
            attempt.remove_hang_up(self._hang_up)  # The connection goes back to its pool.
        if not (body and self._call.is_open) or (attempt and attempt.is_stopped):
            return
        with contextlib.suppress(Exception):  # The client will say what is wrong with it.
            body = decompressor(self._response.head)(body)
        whole = read_body(self._codec, body).whole
        if whole and (bill := bill_of(self._codec, self._url, whole)):
            self._call.add_bill(bill)
