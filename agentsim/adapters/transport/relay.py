"""Reading one response from a server, keeping a copy, and passing it on to the program.

The reading does not wait for the program, so a call ends even if nobody reads its stream.
"""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from agentsim.hooks.compression import decompressor
from agentsim.hooks.loops import call_soon
from agentsim.hooks.mailbox import Mailbox
from agentsim.hooks.messages import Head, Response
from agentsim.hooks.sdk_calls import sending
from agentsim.hooks.senders import start_sending
from agentsim.providers.codec import MALFORMED, Codec
from agentsim.providers.framing import EventReader
from agentsim.providers.stored import KeptResponse
from agentsim.runtime.portal import Job

LAST_WORDS = 0.5
"""Seconds that a stream is given to end after its reply has, when the program has moved on."""


class Body:
    """A response's pieces, as the program reads them. An exception is raised where it stands."""

    def __init__(self) -> None:
        self._items: Mailbox[bytes | BaseException | None] = Mailbox()
        self._has_ended = False
        self.put = self._items.put

    @property
    def has_more_now(self) -> bool:
        return not self._items.is_empty

    def __iter__(self) -> "Body":
        return self

    def __aiter__(self) -> "Body":
        return self

    def __next__(self) -> bytes:
        return self._piece(None if self._has_ended else self._items.get(), StopIteration)

    async def __anext__(self) -> bytes:
        return self._piece(
            None if self._has_ended else await self._items.aget(), StopAsyncIteration
        )

    def _piece(self, item: bytes | BaseException | None, end: type[Exception]) -> bytes:
        if isinstance(item, bytes):
            return item
        self._has_ended = True
        raise end if item is None else item


def whole_response(kept: KeptResponse) -> Response:
    """Return a response that has all come, or raise what the client did in place of one."""
    if kept.head is None:
        raise kept.error or ConnectionError("The server gave no response.")
    body = Body()
    for item in (*kept.pieces, kept.error):
        body.put(item)
    return Response(kept.head, body, lambda: None)


class Relay:
    """It is made on the gate's loop, and reads in another thread or on the program's loop."""

    def __init__(
        self,
        codec: Codec,
        on_stream: Callable[["Relay", Response], None] | None,
        on_text: Callable[[str], None],
        holds_back_calls: bool,
    ) -> None:
        """`on_stream` is given a successful response as soon as it begins.

        With `holds_back_calls`, the rest of it waits for `release` once it has come to a tool call.
        """
        self._codec, self._on_stream, self._on_text = codec, on_stream, on_text
        self._holds_back_calls = holds_back_calls
        self._gate_loop, self._is_over = asyncio.get_running_loop(), asyncio.Event()
        self._lock, self._events, self._body = threading.Lock(), EventReader(), Body()
        self._unpack: Callable[[bytes], bytes] = bytes
        self._head: Head | None = None
        self._raw: list[bytes] = []
        self._unpacked: list[bytes] = []
        self._error: BaseException | None = None
        self._held: list[bytes] = []
        self._hang_up: Callable[[], object] = lambda: None
        self._has_ended = self._is_released = self._is_hurried = self._is_stopped = False
        self.is_stream = self.is_closed = False
        self.has_call = self.has_whole_reply = False

    @property
    def original(self) -> KeptResponse:
        return KeptResponse(self._head, self._raw, self._error)

    @property
    def copy(self) -> KeptResponse:
        return KeptResponse(self._head, self._unpacked[:], self._error)

    @property
    def is_cut_short(self) -> bool:
        """Whether it was we or the program, and not the server, who have ended it."""
        length = self._head and self._head.header("content-length")
        has_all = length == str(sum(map(len, self._raw)))
        return (self.is_closed or not self._has_ended) and not has_all

    @property
    def is_success(self) -> bool:
        return self._head is not None and 200 <= self._head.status < 300 and self._error is None

    async def run(self, send: Callable[[], Any], loop: asyncio.AbstractEventLoop | None) -> None:
        """Send a request, with an async client on `loop`. Return when the copy can be logged."""
        if loop is None:
            start_sending(partial(self._read, send))
        else:
            job = Job(loop, self._aread(send))
            self._hang_up = job.cancel
            job.start()
        try:
            await self._is_over.wait()
        except asyncio.CancelledError:
            self.is_closed = self._is_stopped = True
            raise
        finally:
            if self.is_closed:
                self._stop_reading()

    def hurry(self, at_once: bool = False) -> None:
        """Note, from any thread, that the program needs the reply in the log."""
        self._is_hurried = True
        if at_once or self.has_whole_reply:
            self._end_the_wait(0 if at_once else LAST_WORDS)

    def release(self, error: BaseException | None = None) -> None:
        """Let the program have the rest of the stream, or else `error`."""
        if error is not None:
            self._body.put(error)
            self._stop_reading()
            return
        with self._lock:
            self._is_released = True
            self._pass_on()

    # The reading

    def _read(self, send: Callable[[], Response]) -> None:
        try:
            with sending(), contextlib.closing(send()) as response:
                if (connection := response.connection) is not None:
                    self._hang_up = lambda: connection.shutdown(socket.SHUT_RDWR)
                self._begin(response.head)
                for piece in () if self.is_closed else response.pieces:
                    self._add(piece)
                    if self.is_closed and not self.has_whole_reply:
                        break
                self._hang_up = lambda: None  # The connection goes back to its pool.
        except BaseException as error:
            self._error = None if self.is_closed else error
        self._end()

    async def _aread(self, send: Callable[[], Awaitable[Response]]) -> None:
        try:
            with sending():
                response = await send()
                try:
                    self._begin(response.head)
                    async for piece in response.pieces:
                        self._add(piece)
                finally:
                    await response.aclose()
        except asyncio.CancelledError:  # as when the program's event loop ends
            self.is_closed = True
        except Exception as error:
            self._error = error
        self._end()

    def _begin(self, head: Head) -> None:
        self._head, self._unpack = head, decompressor(head)
        if self._on_stream is not None and self.is_success:
            self.is_stream = True
            call_soon(self._gate_loop, self._hand_over, Response(head, self._body, self._close))

    def _hand_over(self, response: Response) -> None:
        if self._on_stream is not None and not self._is_stopped:
            self._on_stream(self, response)

    def _add(self, piece: bytes) -> None:
        if not piece:
            return
        self._raw.append(piece := bytes(piece))
        try:
            unpacked = self._unpack(piece)
        except Exception:  # The program's own client will say what is wrong with it.
            unpacked = piece
        self._unpacked.append(unpacked)
        if self.is_stream:
            self._look_at(unpacked)
            with self._lock:
                self._held.append(piece)
                self._pass_on()

    def _look_at(self, piece: bytes) -> None:
        with contextlib.suppress(*MALFORMED):
            for event in self._events.add(piece):
                self.has_call |= self._codec.has_call(event)
                self.has_whole_reply |= self._codec.ends_reply(event)
                if isinstance(text := self._codec.text_in(event), str) and not self.is_closed:
                    self._on_text(text)
        self.has_whole_reply |= self._events.said_done
        if self._is_hurried:
            self.hurry()

    def _pass_on(self) -> None:
        if self._is_released or not (self._holds_back_calls and self.has_call):
            while self._held:
                self._body.put(self._held.pop(0))
        if self._is_released and self._has_ended:  # The program goes on only after the log has.
            self._body.put(self._error)

    def _end(self) -> None:
        with self._lock:
            self._has_ended = True
            self._pass_on()
        self._end_the_wait(0)

    def _end_the_wait(self, seconds: float) -> None:
        end = self._is_over.set
        if seconds:
            call_soon(self._gate_loop, self._gate_loop.call_later, seconds, end)
        else:
            call_soon(self._gate_loop, end)

    def _close(self) -> None:
        if not (self._has_ended or self.is_closed):
            self.is_closed = True
            self.hurry(at_once=not self.has_whole_reply)

    def _stop_reading(self) -> None:
        self.is_closed = True
        if not self._has_ended:
            with contextlib.suppress(OSError):
                self._hang_up()
