"""Writing a result to a path that the user gave, but never over runs that would be lost."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from agentsim.errors import FormatError
from agentsim.formats import native
from agentsim.formats.files import resolve, write_atomically


def save_file(path: str | os.PathLike[str], chunks: Iterable[bytes], runs: float = 1) -> None:
    """Write the file atomically, unless it is a journal or holds more than `runs` runs."""
    held = 0
    for header in _headers(resolve(path)):
        if header.get("branch") is not True:
            held += 1
        if "journal" in header or held > runs:
            what = "is a journal" if "journal" in header else "holds several runs"
            raise FormatError(f"{path} {what}, so it was left alone. Write to another file.")
    write_atomically(path, chunks)


def holds_one_plain_run(path: Path) -> bool:
    """Return whether it is a file of ours with one run and no branch, and no journal."""
    headers = list(_headers(path))
    return len(headers) == 1 and "journal" not in headers[0]


def _headers(path: Path) -> Iterator[dict[str, Any]]:
    with contextlib.suppress(OSError):  # The write will say what is wrong with the path.
        if not path.is_file():
            return
        with path.open("rb") as file:
            if native.header_in(file.readline(native.LONGEST_HEADER)) is not None:
                file.seek(0)
                yield from filter(None, map(native.header_in, file))
