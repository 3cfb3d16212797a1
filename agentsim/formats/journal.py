"""A file that a run is appended to as it happens."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agentsim.errors import FormatError
from agentsim.formats import native
from agentsim.log.events import Event


class Journal:
    """Only ever adds to its file: an earlier run in it, or a branch left by a rewind, stays."""

    def __init__(self, path: str | os.PathLike[str], metadata: Mapping[str, Any]) -> None:
        self._path = Path(path).expanduser().absolute()
        self._header = native.header_line(metadata)
        self._unwritten = bytearray()
        if self._path.is_file() and self._path.stat().st_size:
            self._continue_file()
        else:
            native.write_atomically(self._path, [self._header])

    def _continue_file(self) -> None:
        try:
            with self._path.open("rb") as file:
                first = file.readline().decode("utf-8", "replace")
                file.seek(-1, os.SEEK_END)
                torn = file.read(1) != b"\n"
        except OSError as error:
            raise FormatError(f"Cannot read {self._path}: {error.strerror}.") from error
        if not native.recognises(first):
            raise FormatError(f"{self._path} is not an agentsim file, so it was left alone.")
        native.read_text(first, str(self._path))  # refuses a newer version
        # Written with the first event, so that `load` never finds an empty run last.
        self._unwritten += (b"\n" if torn else b"") + self._header

    def start_branch(self, events: Sequence[Event]) -> None:
        self._unwritten += self._header
        self.append(events)

    def append(self, events: Sequence[Event]) -> None:
        """What cannot be written now is kept, and written with the next events."""
        self._unwritten += b"".join(map(native.event_line, events))
        try:
            with self._path.open("ab", buffering=0) as file:
                while self._unwritten:
                    del self._unwritten[: file.write(bytes(self._unwritten))]
        except OSError as error:
            raise FormatError(
                f"Cannot append to {self._path}: {error.strerror or error}. "
                "The run is whole in memory, and the next step tries again."
            ) from error
