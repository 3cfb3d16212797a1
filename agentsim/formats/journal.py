"""Journals: files that runs are appended to, and that several threads or processes may share.

Every write to a journal goes through a `JournalFile`, which holds the file's lock. A simulator's
`Journal` appends a live run step by step, and the journal of `trials` appends whole runs.
"""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from agentsim.errors import FormatError
from agentsim.formats import native
from agentsim.formats.files import locked, resolve, write_atomically
from agentsim.log.asides import Aside
from agentsim.log.events import Event
from agentsim.log.requests import Request
from agentsim.secrets.known import KNOWN

# The searches for secrets that became known late may together read the file this many times.
_MOST_SEARCHES = 8
_MARK_BYTES = 200


class JournalFile:
    """A journal that is open and locked. `open_journal` makes one."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        status = os.fstat(file.fileno())
        self.inode, self.size = status.st_ino, status.st_size

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def lines(self, start: int = 0) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            file.seek(start)
            yield from file

    def check_format(self) -> None:
        """Refuse a file that is not ours, or that a newer release wrote."""
        with self._path.open("rb") as file:
            first = file.readline(native.LONGEST_HEADER).decode(errors="replace")
        if first and not native.recognises(first):
            raise FormatError(f"{self._path} is not an agentsim file, so it was left alone.")
        native.read_text(first, str(self._path))

    def append(self, lines: bytes) -> None:
        """Write all of `lines` or none, so that another writer never follows half of a line."""
        if self.size and self.read(self.size - 1, 1) != b"\n":
            lines = b"\n" + lines  # The last writer was killed in the middle of a line.
        left = memoryview(lines)
        try:
            while left:
                left = left[self._file.write(left) :]
        except OSError:
            self._file.truncate(self.size)
            raise
        self.size += len(lines)

    def replace(self, lines: Iterable[bytes]) -> None:
        """Put a new file in this one's place. To append to it, open the journal again."""
        if sys.platform == "win32":  # Windows cannot replace an open file.
            self._file.close()
        write_atomically(self._path, lines)
        self.size = self._path.stat().st_size


@contextlib.contextmanager
def open_journal(path: Path, advice: str = "") -> Iterator[JournalFile]:
    """Lock the journal, and create it if need be. `advice` ends the message of a failed write."""
    try:
        with locked(path) as file:
            yield JournalFile(path, file)
    except OSError as error:
        raise FormatError(f"Cannot append to {path}: {error.strerror or error}.{advice}") from error


class _Mark(NamedTuple):
    """Some bytes that we wrote, and the offset at which they end."""

    data: bytes
    end: int

    def is_in(self, file: JournalFile) -> bool:
        return file.read(self.end - len(self.data), len(self.data)) == self.data


class Journal:
    """Appends a simulator's runs to a journal, and leaves the runs of other writers in place."""

    def __init__(self, path: str | os.PathLike[str], metadata: Mapping[str, Any]) -> None:
        self._path, self._metadata = resolve(path), metadata
        self._log: Sequence[Event] = ()
        self._requests: Mapping[int, Request] = {}
        self._asides: Sequence[Aside] = ()
        self._id = native.new_id()
        self._restart_writer()
        self._header: _Mark | None = None
        """The end of this run's header, which has its id. It is None until that is written."""
        self._last_write, self._inode = _Mark(b"", 0), 0
        self._first_offset: int | None = None
        """The offset of the first run that this simulator wrote."""
        self._secrets_checked = self._bytes_searched = 0
        with open_journal(self._path) as file:
            if file.size:
                file.check_format()
            else:
                self._append(file)

    def follow(
        self,
        log: Sequence[Event],
        requests: Mapping[int, Request],
        asides: Sequence[Aside],
        replaces: bool = False,
    ) -> None:
        """Make `catch_up` write this live log, as a new run or in place of the last one."""
        if self._events_written:
            self._header = None
            if not replaces:
                self._id = native.new_id()
        self._log, self._requests, self._asides = log, requests, asides
        self._restart_writer()

    def catch_up(self) -> None:
        """Write what the log has gained. What cannot be written now is written next time."""
        advice = " The run is whole in memory, and the next step tries again."
        with open_journal(self._path, advice) as file:
            self._append(file)
            if self._bytes_searched <= _MOST_SEARCHES * (file.size - (self._first_offset or 0)):
                self._hide_late_secrets(file)

    def close(self) -> None:
        if self._secrets_checked != len(KNOWN) and self._path.is_file():
            with contextlib.suppress(OSError), locked(self._path) as file:
                self._hide_late_secrets(JournalFile(self._path, file))

    def _restart_writer(self) -> None:
        self._writer = native.Writer(self._requests, self._asides)
        self._events_written, self._unwritten = 0, b""

    def _append(self, file: JournalFile) -> None:
        if self._header is not None and not self._is_intact(file, self._header):
            self._header, self._first_offset = None, 0
        opening = b""
        if self._header is None:
            file.check_format()
            self._restart_writer()
            opening = native.header_line(self._metadata, journal=self._id)
        elif file.size != self._last_write.end:  # Another writer has appended since.
            opening = native.continuation_line(self._id)
        if self._first_offset is None:
            self._first_offset, self._secrets_checked = file.size, len(KNOWN)
        self._unwritten += b"".join(self._writer.lines(self._log[self._events_written :]))
        self._events_written = len(self._log)
        if lines := opening + self._unwritten:
            file.append(lines)
            if self._header is None:
                self._header = _Mark(opening[-_MARK_BYTES:], file.size - len(self._unwritten))
            self._last_write = _Mark(lines[-_MARK_BYTES:], file.size)
            self._inode, self._unwritten = file.inode, b""

    def _is_intact(self, file: JournalFile, header: _Mark) -> bool:
        """Return whether the file still has this run where we wrote it.

        A file that was copied over, or deleted and made again, may have the same inode.
        """
        return file.inode == self._inode and header.is_in(file) and self._last_write.is_in(file)

    def _hide_late_secrets(self, file: JournalFile) -> None:
        """Take out of the file any secret that became known after it was written.

        For example, a key may be in the instructions before a request shows that it is a key.
        """
        if self._first_offset is None or self._secrets_checked == (known := len(KNOWN)):
            return
        self._bytes_searched += file.size - self._first_offset
        if any(map(_has_secret, file.lines(self._first_offset))):
            self._bytes_searched += file.size
            file.replace(
                native.hidden_line(line) if _has_secret(line) else line for line in file.lines()
            )
            # The lines have moved, so the next append writes the run again.
            self._inode = self._first_offset = 0
        self._secrets_checked = known


def _has_secret(line: bytes) -> bool:
    return bool(KNOWN.spans_in(line.decode(errors="replace")))
