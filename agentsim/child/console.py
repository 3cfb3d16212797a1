"""The script's `input()` and what it prints."""

import builtins
import codecs
import io
import os
import sys
from typing import Any

from agentsim.child.run import PipedRun

_TERMINAL = os.terminal_size((80, 24))


def take_over_console(run: PipedRun) -> None:
    real_input = builtins.input

    def input_(prompt: object = "", /) -> str:
        if sys.stdin is not messages:
            return real_input(prompt)
        return _next_message(run, str(prompt))

    sys.stdin = messages = io.TextIOWrapper(io.BufferedReader(_Messages(run)), "utf-8")
    sys.stdout = io.TextIOWrapper(_Printed(run), "utf-8", "replace", "\n", write_through=True)
    builtins.input = input_
    # A script that was written for a terminal may ask for its width, and never expect an error.
    os.get_terminal_size = lambda fd=1, /: _TERMINAL


def _next_message(run: PipedRun, prompt: str) -> str:
    if not run.pipe.is_open:
        raise EOFError
    return str(run.pipe.ask(run.call_message("input", is_async=False) | {"prompt": prompt}))


class _Messages(io.RawIOBase):
    """Each of the user's messages is a line, and to read all there is takes one message."""

    name = "<stdin>"

    def __init__(self, run: PipedRun) -> None:
        self._run, self._unread = run, b""

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readall(self) -> bytes:
        unread, self._unread = self._unread, b""
        return unread or _next_message(self._run, "").encode(errors="replace") + b"\n"

    def readinto(self, buffer: Any) -> int:
        unread = self.readall()
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size


class _Printed(io.BufferedIOBase):
    name = "<stdout>"

    def __init__(self, run: PipedRun) -> None:
        self._run = run
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1

    def write(self, data: Any) -> int:
        if not self._run.pipe.is_open:
            return os.write(1, data)
        if text := self._decode(bytes(data)):
            self._run.print(text)
        return len(data)

    def flush(self) -> None:
        if self._run.pipe.is_open:
            self._run.flush_printed()
