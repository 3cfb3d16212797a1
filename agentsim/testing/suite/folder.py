"""The conversations in a suite's folder, by name."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agentsim.errors import FormatError, TranscriptWarning, UsageError
from agentsim.formats.input.sources import files_in
from agentsim.formats.saving import holds_one_plain_run
from agentsim.loading import load_all
from agentsim.log.values import shorten
from agentsim.recording import Readable

_OWN, _ACCEPTED = ".jsonl", ".accepted.jsonl"
_NO_NAME = re.compile(r'[/\\<>:"|?*\x00-\x1f]|^[. ]|[. ]$|\.accepted$', re.IGNORECASE)
_LONGEST_NAME = 200  # bytes, which leaves room for a suffix on any file system


class Entry(NamedTuple):
    """One conversation, or a file that could not be read."""

    name: str
    path: Path
    recording: Readable | None
    problem: str = ""


class Folder:
    """It is listed anew each time, and a file is read again only if it has changed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise UsageError(f"A suite takes the path of a folder, not {path!r:.60}.")
        self.shown, self.path = os.fspath(path), Path(path).expanduser().absolute()
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.shown} is a file. A suite takes a folder of conversations.")
        self._read: dict[Path, tuple[object, list[Readable] | str]] = {}

    @property
    def why_empty(self) -> str:
        what = "has no conversation" if self.path.is_dir() else "does not exist"
        return (
            f"The suite's folder, {self.shown}, {what}. Save a run with suite.add(run, name), or "
            "copy logs into it."
        )

    def entries(self) -> dict[str, Entry]:
        paths = files_in(self.path) if self.path.is_dir() else []
        accepted = [path for path in paths if path.name.endswith(_ACCEPTED)]
        originals = [path for path in paths if not path.name.endswith(_ACCEPTED)]
        stems, entries = Counter(map(self._stem, originals)), dict[str, Entry]()
        for path in originals:
            stem = self._stem(path)
            name = stem if stems[stem] == 1 else self._relative(path)
            entries |= {entry.name: entry for entry in self._entries_in(path, name)}
        for path in accepted:  # Each takes the place of the conversation that it is named after.
            name = self._relative(path).removesuffix(_ACCEPTED)
            entries |= {entry.name: entry for entry in self._entries_in(path, name)}
        return entries

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _stem(self, path: Path) -> str:
        return os.path.splitext(re.sub(r"(?i)\.gz$", "", self._relative(path)))[0]

    def _entries_in(self, path: Path, name: str) -> Iterator[Entry]:
        status = path.stat()
        version = status.st_ino, status.st_mtime_ns, status.st_size
        if self._read.get(path, (None,))[0] != version:
            self._read[path] = version, _runs_in(path)
        if isinstance(runs := self._read[path][1], str):
            yield Entry(name, path, None, runs)
            return
        for position, run in enumerate(runs):
            own_name = name if len(runs) == 1 else f"{name}[{position}]"
            if has_a_reply(run):
                yield Entry(own_name, path, run)
            else:
                yield Entry(own_name, path, None, f"{path} has no reply of a model to replay.")

    def add(self, run: Readable, name: str) -> Path:
        if not isinstance(name, str) or not name or _NO_NAME.search(name):
            raise UsageError(
                f"{name!r:.80} cannot name a conversation. A name is no path: it has none of "
                '/ \\ < > : " | ? *, no dot or space at either end, and no ".accepted".'
            )
        if len(os.fsencode(name)) > _LONGEST_NAME:
            raise UsageError(f"The name {shorten(name, 40)!r} is too long for a file.")
        name = name.removesuffix(_OWN)
        # Some file systems take no notice of case.
        taken = [self._stem(path) for path in (files_in(self.path) if self.path.is_dir() else ())]
        if {name.lower(), f"{name.lower()}.accepted"} & {stem.lower() for stem in taken}:
            raise UsageError(
                f"The name {name!r} is taken in {self.shown}. Choose another, or record that "
                "conversation again with accept()."
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FormatError(f"Cannot make the folder {self.shown}: {error.strerror}.") from None
        run.save(path := self.path / f"{name}{_OWN}")
        return path

    def replace(self, entry: Entry, run: Readable) -> Path:
        """Save `run` as that conversation. A file that holds anything else is left as it is."""
        is_its_own = holds_one_plain_run(entry.path)
        run.save(path := entry.path if is_its_own else self.path / f"{entry.name}{_ACCEPTED}")
        return path


def has_a_reply(run: Readable) -> bool:
    return any(event.model_step for event in run.events)


def _runs_in(path: Path) -> list[Readable] | str:
    """Return a file's runs, or why it cannot be read. A part of a conversation proves nothing."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", TranscriptWarning)
        try:
            return list(load_all(path, repeats=None, progress=False))
        except FormatError as error:
            return str(error)
        except TranscriptWarning as loss:
            return f"{loss} To use what is left, save it with suite.add(load(path), name)."
