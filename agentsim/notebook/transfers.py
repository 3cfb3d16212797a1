"""Files to and from the browser. They stay in memory: no name here is ever opened."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from agentsim.errors import FormatError, TranscriptWarning
from agentsim.formats import native
from agentsim.loading import load_all
from agentsim.recording import Readable
from agentsim.repeats.policy import RepeatPolicy
from agentsim.secrets import hide

LARGEST_UPLOAD = 100_000_000


class Download(NamedTuple):
    name: str
    content: bytes


class Upload:
    """A file comes in pieces, because Jupyter drops a connection that sends over 10 MiB at once."""

    def __init__(self) -> None:
        self._received = bytearray()

    def add(self, offset: int, piece: bytes) -> None:
        if offset == 0:
            self._received.clear()
        if offset != len(self._received):
            self._received.clear()
            raise FormatError("Part of the file was lost on the way. Open it again.")
        if offset + len(piece) > LARGEST_UPLOAD:
            self._received.clear()
            raise FormatError(
                f"The panel opens files of up to {LARGEST_UPLOAD // 10**6} MB. Use load() in code."
            )
        self._received += piece

    def take(self) -> bytes:
        content, self._received = bytes(self._received), bytearray()
        return content


def read_runs(
    name: str, content: bytes, repeats: RepeatPolicy | None
) -> tuple[Sequence[Readable], str]:
    """Return the runs in an uploaded file, and what was left out of them."""
    file = io.BytesIO(content)
    file.name = name  # for error messages
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TranscriptWarning)
        runs = load_all(file, repeats=repeats, progress=False)
    if not runs:
        raise FormatError(f"{name} holds no run.")
    return runs, " ".join(str(w.message) for w in caught if w.category is TranscriptWarning)


def file_name(agent: str, ending: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", agent[:60]).strip("-") or "agent"
    return f"{stem}-{ending}"


def run_file(agent: str, run: native.Run) -> Download:
    """Return the file that `save` would write."""
    return Download(file_name(agent, "run.jsonl"), b"".join(native.lines(run)))


def text_file(name: str, text: str) -> Download:
    return Download(name, hide(text).encode("utf-8", "backslashreplace"))
