"""A run's own copy of the user's folder."""

import os
import re
import shutil
import tempfile
import uuid
from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple

from agentsim.adapters.script import janitor
from agentsim.errors import UsageError

MOST_BYTES, MOST_FILES = 200_000_000, 20_000
NAME_IN_THE_LOG = "agentsim-run-folder"
"""It stands for the name of a run's own place, which is as long, so a fork reads as its parent."""

_A_RUNS_PLACE = re.compile("agentsim-[0-9a-f]{10}")
_LEFT_OUT = {
    *(".git", ".hg", ".svn", ".venv", ".tox", ".nox", "node_modules"),
    *("__pycache__", ".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
}
_SIGNS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
"""A folder that has one of these is an environment or a cache."""


class Part(NamedTuple):
    name: str
    """Its path in the copy."""
    kind: Literal["folder", "file", "link"]
    source: str
    """What is copied, or for a link, the path in the copy that it leads to."""
    size: int = 0


def parts_of(folder: Path) -> list[Part]:
    """List what is copied, or raise a UsageError if that is too much.

    What a link leads to outside the folder is copied in its place, so that no write can get there.
    """
    parts: list[Part] = []
    copied = {str(folder): ""}
    left = [("", str(folder))]
    while left:
        name, source = left.pop(0)
        for entry in _entries(source):
            if (part := _part(os.path.join(name, entry.name), entry, copied)) is not None:
                parts.append(part)
                left += [(part.name, part.source)] if part.kind == "folder" else []
            if len(parts) > MOST_FILES:
                raise _too_large(folder, parts, f"more than {MOST_FILES:,} files", by_size=False)
    if (size := sum(part.size for part in parts)) > MOST_BYTES:
        limit = f"{_megabytes(size)}, and the most is {_megabytes(MOST_BYTES)}"
        raise _too_large(folder, parts, limit, by_size=True)
    return parts


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise _unreadable(folder, error) from None


def _part(name: str, entry: os.DirEntry[str], copied: dict[str, str]) -> Part | None:
    """`copied` has the places that are copied whole, each with its path in the copy."""
    if entry.name in _LEFT_OUT or _A_RUNS_PLACE.fullmatch(entry.name):
        return None
    source = entry.path
    if entry.is_symlink():
        source = os.path.realpath(source)
        for place in map(str, (Path(source), *Path(source).parents)):
            if place in copied:
                inside = os.path.join(copied[place], os.path.relpath(source, place))
                return Part(name, "link", os.path.normpath(inside))
        copied[source] = name
    if os.path.isdir(source):
        is_left_out = any(os.path.exists(os.path.join(source, sign)) for sign in _SIGNS)
        return None if is_left_out else Part(name, "folder", source)
    return Part(name, "file", source, os.path.getsize(source)) if os.path.isfile(source) else None


def _too_large(folder: Path, parts: list[Part], how: str, by_size: bool) -> UsageError:
    totals = Counter[str]()
    for part in parts:
        totals[Path(part.name).parts[0]] += part.size if by_size else 1
    largest = ", ".join(
        f"{name} ({_megabytes(total) if by_size else f'{total:,} files'})"
        for name, total in totals.most_common(3)
    )
    return UsageError(
        f"The folder {folder} is too large to copy for each run: it has {how}. Its largest parts "
        f"are {largest}. Move those out of it, or give a smaller one as folder=."
    )


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def _unreadable(path: str, error: OSError) -> UsageError:
    return UsageError(f"Cannot copy {path} for the script's run: {error.strerror or error}.")


class Copy:
    """All of a run's files are under `root`. Those in `files` are the script's to change."""

    def __init__(self, original: Path) -> None:
        self.original = original
        self.name = f"agentsim-{uuid.uuid4().hex[:10]}"
        self.root = Path(tempfile.gettempdir()).resolve() / self.name
        self.files = self.root / "files"
        self.folder = self.files / (
            original.name if original.name not in ("", ".tmp") else "folder"
        )
        self.temporary = self.files / ".tmp"
        self.sources: dict[str, str] = {}
        """What each file is a copy of."""

    def make(self) -> None:
        parts = parts_of(self.original)
        janitor.watch(self.root)
        try:
            self.root.mkdir(0o700)
            self.folder.mkdir(parents=True)
            self.temporary.mkdir()
            for part in parts:
                self._add(part, os.path.join(self.folder, part.name))
        except BaseException:
            self.remove()
            raise

    def _add(self, part: Part, path: str) -> None:
        try:
            if part.kind == "folder":
                os.mkdir(path)
            elif part.kind == "file":
                shutil.copy2(part.source, path)
                self.sources[path] = part.source
            else:
                target = os.path.join(self.folder, part.source)
                os.symlink(os.path.relpath(target, os.path.dirname(path)), path)
        except OSError as error:
            if part.kind != "file" or os.path.exists(part.source):  # Else it has gone since.
                raise _unreadable(part.source, error) from None

    def remove(self) -> None:
        """End every process of the run too."""
        janitor.clear_away(self.root)

    def counterpart(self, text: str) -> str:
        """Return an argument or a variable that names a path in the user's folder as the copy's."""
        start, equals, given = text.rpartition("=")
        if not os.path.isabs(given):
            return text
        for path in map(Path, (os.path.normpath(given), os.path.realpath(given))):
            if path.is_relative_to(self.original):
                copied = self.folder / path.relative_to(self.original)
                is_left_out = os.path.exists(path) and not os.path.exists(copied)
                return text if is_left_out else f"{start}{equals}{copied}"
        return text

    def name_for_the_log(self, path: str | Path) -> str:
        return str(path).replace(self.name, NAME_IN_THE_LOG)

    def for_the_log(self, data: bytes) -> bytes:
        return data.replace(self.name.encode(), NAME_IN_THE_LOG.encode())

    def for_the_script(self, data: bytes) -> bytes:
        return data.replace(NAME_IN_THE_LOG.encode(), self.name.encode())
