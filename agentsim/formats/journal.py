"""A file that a run is appended to as it happens."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

from agentsim.errors import FormatError
from agentsim.formats import native
from agentsim.formats.files import resolve, write_atomically
from agentsim.log.asides import Aside
from agentsim.log.events import Event
from agentsim.log.requests import Request


class Journal:
    """Only ever adds to its file: an earlier run in it, or a branch left by a rewind, stays."""

    def __init__(self, path: str | os.PathLike[str], metadata: Mapping[str, Any]) -> None:
        self._path, self._metadata = resolve(path), metadata
        self._log: Sequence[Event] = ()
        self._requests: Mapping[int, Request] = {}
        self._asides: Sequence[Aside] = ()
        self._writer = native.Writer(self._requests, self._asides)
        self._written = 0
        self._unwritten = bytearray()
        self._left_as: tuple[int, int] | None = None
        """The file's inode and size after our last write, if it ended with our run."""
        try:
            if self._path.is_file() and self._path.stat().st_size:
                with self._path.open("rb") as file:
                    self._check_ours(file)
            else:
                header = native.header_line(metadata)
                write_atomically(self._path, [header])
                self._left_as = (self._path.stat().st_ino, len(header))
        except OSError as error:
            raise FormatError(f"Cannot read {self._path}: {error.strerror}.") from error

    def follow(
        self, log: Sequence[Event], requests: Mapping[int, Request], asides: Sequence[Aside]
    ) -> None:
        """From now on, `catch_up` writes this live log, as a run of its own."""
        if self._written:
            self._left_as = None
        self._log, self._requests, self._written = log, requests, 0
        self._asides, self._writer = asides, native.Writer(requests, asides)

    def catch_up(self) -> None:
        """Write what the log has gained. What cannot be written now is written next time."""
        try:
            with self._path.open("a+b", buffering=0) as file:
                status = os.fstat(file.fileno())
                size = status.st_size
                if (status.st_ino, size) != self._left_as:
                    self._start_run(file, size)
                self._unwritten += b"".join(self._writer.lines(self._log[self._written :]))
                self._written = len(self._log)
                while self._unwritten:
                    self._left_as = (status.st_ino, size)
                    count = file.write(bytes(self._unwritten))
                    del self._unwritten[:count]
                    size += count
                self._left_as = (status.st_ino, size)
        except OSError as error:
            raise FormatError(
                f"Cannot append to {self._path}: {error.strerror or error}. "
                "The run is whole in memory, and the next step tries again."
            ) from error

    def _start_run(self, file: BinaryIO, size: int) -> None:
        """The file ends with another run, or has been replaced, so ours starts from the top."""
        torn = False
        if size:
            with self._path.open("rb") as buffered:
                self._check_ours(buffered)
            file.seek(-1, os.SEEK_END)
            torn = file.read(1) != b"\n"
        self._unwritten = bytearray(b"\n" * torn + native.header_line(self._metadata))
        self._writer, self._written = native.Writer(self._requests, self._asides), 0

    def _check_ours(self, file: BinaryIO) -> None:
        first = file.readline(20_000_000).decode("utf-8", "replace")
        if not native.recognises(first):
            raise FormatError(f"{self._path} is not an agentsim file, so it was left alone.")
        native.read_text(first, str(self._path))  # refuses a newer version
