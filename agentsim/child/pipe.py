"""The script's end of the pipe. Any thread may send, and one of ours reads."""

import contextlib
import itertools
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from agentsim.child.failures import Failures
from agentsim.child.frames import GREETING, SIZES, Message, decoded, encoded
from agentsim.effects.stack import unwatched
from agentsim.hooks.mailbox import Mailbox
from agentsim.secrets.known import KNOWN

_LINGERING = 5.0
"""Seconds for which the process outlasts a killed simulator, so that its children can be found."""


class Pipe:
    """It takes over the standard input and output, which lead to the simulator at first."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.dup(1)
        self.own_files = (self._incoming.fileno(), self._outgoing)
        self.failures = Failures("script")
        self.is_open = True
        self.is_in_the_past = False
        """Whether the simulator's last answer was one of a fork's past."""
        self.handlers: dict[str, Callable[[Message], object]] = {}
        """They are called on the reading thread, for the exchanges that the simulator begins."""
        self.listeners: dict[int, Callable[[Message], object]] = {}
        """Likewise, for the rest of an exchange."""
        self._ids = itertools.count(1)
        self._unsent: deque[bytes] = deque([GREETING])
        self._writing = threading.Lock()
        self._secrets_sent: set[str] = set()

    def read(self) -> Message | None:
        """Return None if the simulator is gone."""
        if len(sizes := self._incoming.read(SIZES.size)) < SIZES.size:
            return None
        return decoded(*map(self._incoming.read, SIZES.unpack(sizes)))

    def listen(self) -> None:
        threading.Thread(target=self._serve, name="agentsim-pipe", daemon=True).start()

    def _serve(self) -> None:
        try:
            with unwatched():
                while (message := self.read()) is not None:
                    self.is_in_the_past = message.get("past", self.is_in_the_past)
                    if "of" not in message:
                        self.handlers[message["do"]](message)
                    elif (listener := self.listeners.get(message["of"])) is not None:
                        listener(message)
            time.sleep(_LINGERING)
        except BaseException:
            traceback.print_exc()
        os._exit(1)  # With nobody to answer, the script must not go on.

    def send(self, message: Message) -> None:
        KNOWN.read_environment()  # The script may have loaded keys that the simulator must hide.
        if len(KNOWN) > len(self._secrets_sent):
            message["secrets"] = [each for each in KNOWN if each not in self._secrets_sent]
            self._secrets_sent.update(message["secrets"])
        self._unsent.append(encoded(message))
        # A finalizer or a signal handler may print in the middle of a write, so nobody waits here.
        while self._unsent and self._writing.acquire(blocking=False):
            try:
                while self._unsent:
                    self._write(self._unsent.popleft())
            finally:
                self._writing.release()

    def _write(self, frame: bytes) -> None:
        rest = memoryview(frame)
        with contextlib.suppress(BrokenPipeError):  # The reading thread ends the process.
            while rest:
                rest = rest[os.write(self._outgoing, rest) :]

    def begin(self, message: Message) -> "Line":
        if not self.is_open:
            raise ConnectionError("The simulated run has ended.")
        line = Line(self, next(self._ids))
        self.listeners[line.id] = line.inbox.put
        self.send(message | {"id": line.id})
        return line

    def ask(self, message: Message) -> Any:
        with self.begin(message).open() as line:
            return self._answer_in(line.inbox.get())

    async def aask(self, message: Message) -> Any:
        with self.begin(message).open() as line:
            return self._answer_in(await line.inbox.aget())

    def _answer_in(self, message: Message) -> Any:
        if message["do"] == "raise":
            raise self.failures.rebuilt(message["error"])
        return message.get("value")

    def flush(self) -> None:
        """Wait until another thread has written what it has taken on."""
        with self._writing:
            while self._unsent:
                self._write(self._unsent.popleft())


class Line:
    """One exchange that the script has begun."""

    def __init__(self, pipe: Pipe, number: int) -> None:
        self._pipe, self.id = pipe, number
        self.inbox: Mailbox[Message] = Mailbox()

    def send(self, message: Message) -> None:
        self._pipe.send(message | {"of": self.id})

    def end(self, is_given_up: bool = False) -> None:
        if self._pipe.listeners.pop(self.id, None) and is_given_up and self._pipe.is_open:
            self.send({"do": "cancel"})

    @contextlib.contextmanager
    def open(self) -> Iterator["Line"]:
        """End it after the block. If that raises, the simulator gives up its part too."""
        try:
            yield self
        except BaseException:
            self.end(is_given_up=True)
            raise
        self.end()
