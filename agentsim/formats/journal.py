"""A file that a run is appended to as it happens."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from agentsim.errors import FormatError
from agentsim.formats import native
from agentsim.formats.files import locked, resolve, write_atomically
from agentsim.log.asides import Aside
from agentsim.log.events import Event
from agentsim.log.requests import Request
from agentsim.secrets.known import KNOWN

# The searches for a secret that became known late may read the file this many times over.
_SEARCHES = 8
_TAIL = 200


class Journal:
    """Other runs in its file stay, also those that another simulator or process is writing."""

    def __init__(self, path: str | os.PathLike[str], metadata: Mapping[str, Any]) -> None:
        self._path, self._metadata = resolve(path), metadata
        self._log: Sequence[Event] = ()
        self._requests: Mapping[int, Request] = {}
        self._asides: Sequence[Aside] = ()
        self._writer = native.Writer(self._requests, self._asides)
        self._id, self._written, self._unwritten = native.new_id(), 0, b""
        self._header: tuple[int, bytes] | None = None
        """Where this run's id is in the file, and how the end of its header reads."""
        self._inode, self._end, self._tail = 0, 0, b""
        """Of the file, after our last write."""
        self._first: int | None = None
        """Where the first of our runs begins."""
        self._secrets = self._searched = 0
        try:
            with locked(self._path) as file:
                if os.fstat(file.fileno()).st_size:
                    self._check_ours()
                else:
                    self._append(file)
        except OSError as error:
            raise FormatError(f"Cannot write {self._path}: {error.strerror}.") from error

    def follow(
        self,
        log: Sequence[Event],
        requests: Mapping[int, Request],
        asides: Sequence[Aside],
        replaces: bool = False,
    ) -> None:
        """From now on, `catch_up` writes this live log: as a new run, or in place of the last."""
        if self._written:
            self._header, self._id = None, self._id if replaces else native.new_id()
        self._log, self._requests, self._written = log, requests, 0
        self._asides, self._writer = asides, native.Writer(requests, asides)

    def catch_up(self) -> None:
        """Write what the log has gained. What cannot be written now is written next time."""
        try:
            with locked(self._path) as file:
                self._append(file)
                if self._searched <= _SEARCHES * (self._end - (self._first or 0)):
                    self._hide_late_secrets(file)
        except OSError as error:
            raise FormatError(
                f"Cannot append to {self._path}: {error.strerror or error}. "
                "The run is whole in memory, and the next step tries again."
            ) from error

    def close(self) -> None:
        if self._secrets != len(KNOWN) and self._path.is_file():
            with contextlib.suppress(OSError), locked(self._path) as file:
                self._hide_late_secrets(file)

    def _append(self, file: BinaryIO) -> None:
        """All of the new lines or none, so that another writer never follows half of one."""
        status = os.fstat(file.fileno())
        size, header = status.st_size, self._header
        opening = b""
        if header is None or not self._holds_our_run(file, status, header):
            if size:
                self._check_ours()
            self._first = self._first if header is None else 0
            self._writer = native.Writer(self._requests, self._asides)
            self._header, self._written, self._unwritten = None, 0, b""
            opening = native.header_line(self._metadata, journal=self._id)
        elif size != self._end:
            opening = native.continuation_line(self._id)
        if self._first is None:
            self._secrets = len(KNOWN)
        self._unwritten += b"".join(self._writer.lines(self._log[self._written :]))
        self._written = len(self._log)
        is_torn = bool(opening and size) and _read(file, size - 1, 1) != b"\n"
        new = b"\n" * is_torn + opening + self._unwritten
        data = memoryview(new)
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(size)
            raise
        self._header = self._header or (
            size + is_torn + max(0, len(opening) - _TAIL),
            opening[-_TAIL:],
        )
        self._first = size if self._first is None else self._first
        self._inode, self._end, self._unwritten = status.st_ino, size + len(new), b""
        self._tail = new[-_TAIL:] or self._tail

    def _holds_our_run(
        self, file: BinaryIO, status: os.stat_result, header: tuple[int, bytes]
    ) -> bool:
        """A file that was copied over, or deleted and made again, may have the same inode."""
        ours = (header, (self._end - len(self._tail), self._tail))
        is_there = (_read(file, start, len(data)) == data for start, data in ours)
        return status.st_ino == self._inode and all(is_there)

    def _hide_late_secrets(self, held: BinaryIO) -> None:
        """A key may be in the instructions, say, before a request shows that it is one."""
        if self._first is None or self._secrets == (known := len(KNOWN)):
            return
        with self._path.open("rb") as file:
            file.seek(self._first)
            found = any(KNOWN.spans_in(line.decode(errors="replace")) for line in file)
            self._searched += file.tell() - self._first
        if found:
            self._searched += self._end
            if sys.platform == "win32":  # which cannot replace an open file
                held.close()
            write_atomically(self._path, self._hidden_lines())
            self._inode = self._first = 0  # Its lines have moved, so the run is written again.
        self._secrets = known

    def _hidden_lines(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            for line in file:
                has_secret = KNOWN.spans_in(line.decode(errors="replace"))
                yield native.hidden_line(line) if has_secret else line

    def _check_ours(self) -> None:
        with self._path.open("rb") as file:
            first = file.readline(native.LONGEST_HEADER).decode("utf-8", "replace")
        if not native.recognises(first):
            raise FormatError(f"{self._path} is not an agentsim file, so it was left alone.")
        native.read_text(first, str(self._path))  # refuses a newer version


def _read(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)
