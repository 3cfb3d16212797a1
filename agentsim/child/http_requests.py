"""The script's HTTP requests: taking the simulator's response, and really sending one for it."""

import asyncio
import contextlib
import socket
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from agentsim.child.frames import (
    SIGN_AGAIN,
    WINDOW,
    Message,
    head_in,
    packed_pieces,
    pieces_in,
    request_in,
)
from agentsim.child.pipe import Line, Pipe
from agentsim.effects.stack import unwatched
from agentsim.hooks.compression import decompressor
from agentsim.hooks.loops import call_soon
from agentsim.hooks.mailbox import Mailbox
from agentsim.hooks.messages import Head, Request, Response, Sign
from agentsim.hooks.sdk_calls import PastTheSDK, SDKCall, sending
from agentsim.hooks.senders import start_sending


class Asked(NamedTuple):
    """A request as the script made it, with what it takes to send it."""

    request: Request
    transmit: Any
    loop: asyncio.AbstractEventLoop | None
    sign: Sign | None


def response_in(pipe: Pipe, line: Line, answer: Message, sdk_call: SDKCall | None) -> Response:
    """Return the response that the simulator has begun to give, or raise what it says."""
    if sdk_call is not None and (failed := answer.get("failed")):
        sdk_call.failed = _FailedExchange(pipe, **failed)
    if answer["do"] == "raise":
        line.end()
        error = pipe.failures.rebuilt(answer["error"])
        raise PastTheSDK(error) if answer.get("is_past_the_sdk") else error
    return Response(head_in(answer), _Pieces(pipe, line, answer), partial(line.end, True))


class _FailedExchange:
    def __init__(self, pipe: Pipe, worker: int, is_over: bool) -> None:
        self._pipe, self._worker, self.is_over = pipe, worker, is_over

    def is_repeated_by(self, request: Request) -> bool:
        return False  # Only the simulator's end compares requests.

    def give_up(self, error: BaseException | None) -> None:
        self._pipe.ask(self._message(error))

    async def agive_up(self, error: BaseException | None) -> None:
        await self._pipe.aask(self._message(error))

    def _message(self, error: BaseException | None) -> Message:
        packed = self._pipe.failures.packed(error) if isinstance(error, Exception) else None
        is_cancelled = error is not None and packed is None
        return {"do": "give_up", "sdk_of": self._worker, "error": packed, "cancel": is_cancelled}


class _Pieces:
    """A response's body, for a sync or an async client. More is fetched only when it is needed."""

    def __init__(self, pipe: Pipe, line: Line, first: Message) -> None:
        self._pipe, self._line = pipe, line
        self._ready: deque[bytes] = deque()
        self._error: BaseException | None = None
        self._has_asked = False
        self._take(first)

    def _take(self, message: Message) -> None:
        self._ready.extend(pieces_in(message))
        self._is_last, self._has_asked = message["is_last"], False
        if self._is_last:
            self._line.end()
            self._error = message["error"] and self._pipe.failures.rebuilt(message["error"])

    def _needs_more(self) -> bool:
        if (needs := not (self._ready or self._is_last)) and not self._has_asked:
            self._has_asked = True
            self._line.send({"do": "read"})
        return needs

    def _next(self, end: type[Exception]) -> bytes:
        if self._ready:
            return self._ready.popleft()
        error, self._error = self._error, None
        raise error or end

    def __iter__(self) -> "_Pieces":
        return self

    def __aiter__(self) -> "_Pieces":
        return self

    def __next__(self) -> bytes:
        while self._needs_more():
            self._take(self._line.inbox.get())
        return self._next(StopIteration)

    async def __anext__(self) -> bytes:
        while self._needs_more():
            self._take(await self._line.inbox.aget())
        return self._next(StopAsyncIteration)


class Transmission:
    """Really sends one request with the script's own client, and passes the response on."""

    def __init__(self, pipe: Pipe, order: Message, asked: Asked) -> None:
        self._pipe, self._id, self._asked = pipe, order["id"], asked
        self._request = request_in(order) if "url" in order else asked.request
        self._orders: Mailbox[None] = Mailbox()
        self._hang_up: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        self._unpack: Callable[[bytes], bytes] = bytes
        self._head: Head | None = None
        self._pieces: list[bytes] = []
        self._size, self._is_closed, self._comes_whole = 0, False, False

    def start(self) -> None:
        self._pipe.listeners[self._id] = self._obey
        if (loop := self._asked.loop) is None:
            start_sending(self._read)
        elif loop.is_closed():
            self._end(ConnectionError("The script's event loop has closed."))
        else:
            call_soon(loop, self._start_task, loop)

    def _obey(self, order: Message) -> None:
        if order["do"] == "cancel":
            with self._lock, contextlib.suppress(OSError):
                self._is_closed = True
                self._hang_up()
        self._orders.put(None)

    def _signed(self) -> Request:
        if self._asked.sign is None or not self._request.header(SIGN_AGAIN):
            return self._request
        return self._asked.sign(self._request.with_header(SIGN_AGAIN, None))

    def _read(self) -> None:
        try:
            with sending(), contextlib.closing(self._asked.transmit(self._signed())) as response:
                if (connection := response.connection) is not None:
                    self._hang_up = lambda: connection.shutdown(socket.SHUT_RDWR)
                try:
                    self._begin(response.head)
                    for piece in () if self._is_closed else response.pieces:
                        if self._add(piece):
                            self._orders.get()
                        if self._is_closed:
                            break
                finally:
                    with self._lock:  # The connection goes back to its pool.
                        self._hang_up = lambda: None
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)

    def _start_task(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._is_closed:
            task = asyncio.Task(self._aread(), loop=loop)  # It is none of the script's own.
            self._hang_up = partial(call_soon, loop, task.cancel)

    async def _aread(self) -> None:
        try:
            with sending(), unwatched():
                async with contextlib.aclosing(await self._asked.transmit(self._signed())) as sent:
                    self._begin(sent.head)
                    async for piece in sent.pieces:
                        if self._add(piece):
                            await self._orders.aget()
        except (Exception, asyncio.CancelledError) as error:
            self._end(error)
        else:
            self._end(None)

    def _begin(self, head: Head) -> None:
        self._comes_whole = "json" in head.header("content-type") and bool(
            head.header("content-length")
        )
        if head.header("content-encoding").lower() == "br":  # The simulator may lack Brotli.
            self._unpack = decompressor(head)
            head = head.with_header("content-encoding", None).with_header("content-length", None)
        self._head = head
        if not self._comes_whole:
            self._send()

    def _add(self, piece: bytes) -> bool:
        """Return whether to wait until the simulator wants more."""
        self._pieces.append(self._unpack(piece))
        self._size += len(piece)
        is_full = self._size >= WINDOW
        if is_full or not self._comes_whole:
            self._send(waits=is_full)
        self._size = 0 if is_full else self._size
        return is_full

    def _end(self, error: BaseException | None) -> None:
        self._pipe.listeners.pop(self._id, None)
        is_cancelled = isinstance(error, asyncio.CancelledError)
        packed = None if error is None or is_cancelled else self._pipe.failures.packed(error)
        self._send(is_last=True, error=packed, is_cancelled=is_cancelled)

    def _send(self, **more: Any) -> None:
        pieces, self._pieces = self._pieces, []
        head, self._head = self._head, None
        if not self._is_closed:
            message = {"do": "pieces", "of": self._id, "head": head, **packed_pieces(pieces)}
            self._pipe.send(message | more)
