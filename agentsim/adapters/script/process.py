"""A script's process, and the simulator's end of its pipe. It is used on the gate's loop."""

import asyncio
import codecs
import contextlib
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from agentsim.adapters.script import janitor
from agentsim.adapters.script.folder import Copy
from agentsim.adapters.script.script import Script
from agentsim.child import boot
from agentsim.child.failures import Failures
from agentsim.child.frames import GREETING, SIZES, Message, decoded, encoded
from agentsim.errors import UsageError
from agentsim.secrets import remember

Inbox = asyncio.Queue[Message]
GONE: Message = {"do": "gone"}
"""What an exchange that is still open gets when the process has ended."""

_RECOGNISED_BY = 256
_LAST_WORDS = 1.0
"""Seconds for which the pipe is read after the exit, if some other process keeps it open."""


class Stream:
    """A file to which the process writes. Unlike a pipe, it never makes a child wait for us."""

    def __init__(self, path: Path, copy: Copy) -> None:
        self.path, self._copy = path, copy
        path.write_bytes(b"")
        self._file = path.open("rb", buffering=0)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._start, self._position = b"", 0
        self.close = self._file.close

    def new_text(self, size: int | None = None) -> str:
        """Return what has been added. A message says which `size` the file had at its time."""
        if size == self._position or self._file.closed:
            return ""
        self._file.seek(0)
        if not (start := self._file.read(_RECOGNISED_BY)).startswith(self._start):
            self._position = 0  # On Linux, `> /dev/stdout` empties the file.
        self._start = start
        self._file.seek(self._position)
        data = self._file.read(-1 if size is None else max(0, size - self._position))
        self._position += len(data)
        return self._decode(self._copy.for_the_log(data))


class ScriptProcess(asyncio.SubprocessProtocol):
    """Wherever a message has the name of the run's place, the simulator has the log's name."""

    def __init__(self, copy: Copy, on_message: Callable[[Message], None]) -> None:
        self._copy, self._on_message = copy, on_message
        self.failures = Failures("simulator")
        self.output, self.errors = (Stream(copy.root / name, copy) for name in ("output", "errors"))
        self.inboxes: dict[int, Inbox] = {}
        self.has_greeted = False
        self._unread = bytearray()
        self._ids = itertools.count(-1, -1)  # The script's count up.
        self._transport: asyncio.SubprocessTransport | None = None
        self._has_exited, self._has_hung_up = asyncio.Event(), asyncio.Event()

    async def start(self, script: Script, hash_seed: str, first: Message) -> None:
        copy, python = self._copy, script.python or sys.executable
        given = {name: value and copy.counterpart(value) for name, value in script.env.items()}
        own = {"PYTHONHASHSEED": hash_seed, "PWD": str(copy.folder), "PYTHONUNBUFFERED": "1"}
        own |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(copy.temporary))
        env = {**os.environ, **own, **given, janitor.MARKER: copy.name}
        try:
            with self.errors.path.open("ab") as errors:
                self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
                    lambda: self,
                    python,
                    boot.__file__,
                    stderr=errors,
                    cwd=copy.folder,
                    env={name: value for name, value in env.items() if value is not None},
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot start {python}: {error}.") from None
        janitor.note_session(copy.root, self._transport.get_pid())
        self.send(first | {"do": "start", "output": str(self.output.path)})

    def send(self, message: Message) -> None:
        pipe = self._transport and self._transport.get_pipe_transport(0)
        if isinstance(pipe, asyncio.WriteTransport) and not pipe.is_closing():
            pipe.write(self._copy.for_the_script(encoded(message)))

    @contextlib.contextmanager
    def exchange(self, message: Message) -> Iterator[tuple[int, Inbox]]:
        """Begin an exchange, and give its id and what the script answers."""
        self.inboxes[number := next(self._ids)] = inbox = Inbox()
        if self._has_exited.is_set():
            inbox.put_nowait(GONE)
        self.send(message | {"id": number})
        try:
            yield number, inbox
        finally:
            del self.inboxes[number]

    async def exit_code(self) -> int:
        """Wait until the process has ended, and all of its messages have come."""
        await self._has_exited.wait()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WORDS):
                await self._has_hung_up.wait()
        for number, inbox in self.inboxes.items():
            if number < 0:
                inbox.put_nowait(GONE)
        assert self._transport is not None
        return self._transport.get_returncode() or 0

    async def close(self) -> None:
        """Call this once the process has ended, or has been told to."""
        self._on_message = lambda message: None
        if self._transport is not None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LAST_WORDS):
                    await self._has_exited.wait()
            self._transport.close()
        self.output.close()
        self.errors.close()

    # The event loop calls these.

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        unread = self._unread
        unread += data
        if not self.has_greeted:
            if (at := unread.find(GREETING)) < 0:
                return
            self.has_greeted = True
            del unread[: at + len(GREETING)]
        while len(unread) >= SIZES.size:
            text_size, body_size = SIZES.unpack_from(unread)
            if len(unread) < (end := SIZES.size + text_size + body_size):
                return
            whole = self._copy.for_the_log(bytes(unread[SIZES.size : end]))
            del unread[:end]
            message = decoded(whole[:text_size], whole[text_size:])
            remember(*message.get("secrets", ()))
            self._on_message(message)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._has_hung_up.set()

    def process_exited(self) -> None:
        self._has_exited.set()
