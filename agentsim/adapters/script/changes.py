"""What a call has done to the files of its run: seeing that, and doing it again in a fork.

The folder itself is looked at, as a shell or a library in C writes with no audit event.
"""

import contextlib
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from agentsim.adapters.script.differences import difference
from agentsim.adapters.script.folder import Copy
from agentsim.errors import EffectRefused
from agentsim.secrets import has_placeholder, hide, reveal

MOST_KEPT = 10_000_000
"""Bytes of changed files that the log keeps for one call."""

_LONGEST_TEXT = 200_000
"""Bytes of a file whose lines are compared."""
_MOST_COMPARED, _LONGEST_COMPARED = 20, 10_000
"""Files of a turn, and characters of each, that the control compares."""
_CLOCK_TICK = 100_000_000
"""Nanoseconds within which a second write may leave a file's time as it was."""

Stamp = tuple[int, int, int, int]
"""A file's mode, its size, the time of its content, and that of any change to it."""


class Version(NamedTuple):
    """What is at a path. The `digest` of a file that could not be read is its stamp."""

    mode: int
    size: int
    digest: object
    text: str | None


Change = tuple[Version | None, Version | None]
"""A path's version before and after."""


class FileChanges:
    def __init__(self, copy: Copy) -> None:
        self._copy = copy
        self._looked_at = time.time_ns()
        self._stamps = _stamps_in(str(copy.files))
        self._versions: dict[str, Version] = {}
        self._of_this_turn: set[str] = set()
        self.logs: set[str] = set()
        """The files that logging or tracing writes, as the log names them."""

    @property
    def size(self) -> int:
        return len(self._stamps)

    def since_the_last_look(self) -> dict[str, Change]:
        recent = self._looked_at - _CLOCK_TICK
        self._looked_at, old, new = time.time_ns(), self._stamps, _stamps_in(str(self._copy.files))
        self._stamps, changes = new, {}
        others = set() if old == new else {path for path, _ in old.items() ^ new.items()}
        for path in others | {p for p in self._versions if p in new and max(new[p][2:]) > recent}:
            before = self._versions.pop(path, None) or self._first_version(path, old.get(path))
            if after := self._version(path, new.get(path)):
                self._versions[path] = after
            if before != after:
                changes[path] = before, after
        self._of_this_turn.update(changes)
        return changes

    def take_summary(self) -> str:
        """Return the text that a turn has left in the folder's files, for the control."""
        changed, self._of_this_turn = self._of_this_turn, set()
        parts = []
        for path in sorted(changed):
            target, version = self._target(path), self._versions.get(path)
            is_a_log = self._copy.name_for_the_log(path) in self.logs
            if version and version.text and not (is_a_log or target.startswith("../")):
                is_short = len(version.text) <= _LONGEST_COMPARED
                parts.append(f"{target}: {hide(version.text) if is_short else '…'}\n")
        return "".join(parts[:_MOST_COMPARED])

    def _target(self, path: str) -> str:
        return Path(os.path.relpath(path, self._copy.folder)).as_posix()

    def _first_version(self, path: str, stamp: Stamp | None) -> Version | None:
        """Until its first change a file is as its original, unless the user has changed that."""
        source = self._copy.sources.get(path, "")
        with contextlib.suppress(OSError):
            if stamp and stamp[:3] == _stamp(os.stat(source))[:3]:
                return self._version(source, stamp)
        return stamp and Version(stamp[0], stamp[1], stamp, None)

    def _version(self, path: str, stamp: Stamp | None) -> Version | None:
        if stamp is None:
            return None
        if (content := self._content(path, *stamp[:2])) is None:
            return Version(stamp[0], stamp[1], stamp, None)
        text = None
        if len(content) <= _LONGEST_TEXT and b"\0" not in content:
            with contextlib.suppress(UnicodeDecodeError):
                text = content.decode()
        return Version(stamp[0], len(content), hashlib.sha256(content).digest(), text)

    def _content(self, path: str, mode: int, size: int) -> bytes | None:
        with contextlib.suppress(OSError):
            if stat.S_ISLNK(mode):
                return self._copy.for_the_log(os.fsencode(os.readlink(path)))
            if stat.S_ISREG(mode) and size <= MOST_KEPT:
                return self._copy.for_the_log(Path(path).read_bytes())
        return None

    def as_effects(
        self, changes: dict[str, Change], keeps_content: bool, positions: dict[str, int]
    ) -> dict[str, Any]:
        """Return what the log keeps of each change, by path. `log/asides.py` describes it."""
        effects, room = {}, MOST_KEPT
        parents = {os.path.dirname(path) for path in changes}
        for path, (before, after) in sorted(changes.items()):
            target = self._target(path)
            is_a_folder = stat.S_ISDIR((after or before or (0,))[0])
            is_implied = is_a_folder and before is None and path in parents
            is_needed = keeps_content or not (is_a_folder or target.startswith("../"))
            if before == after or is_implied or not is_needed:
                continue
            how = "removed" if after is None else "added" if before is None else "changed"
            effect: dict[str, Any] = {"target": target, "change": how}
            effect["diff"] = "" if is_a_folder else _difference(before, after)
            if keeps_content and after is not None and (room := room - after.size) >= 0:
                content = b"" if is_a_folder else self._content(path, after.mode, after.size)
                effect["mode"] = after.mode
                if (position := positions.get(_inode(path))) is not None:
                    effect["position"] = position
                if content is not None:
                    effect["content"] = content.decode(errors="surrogateescape")
            effects[path] = effect
        return effects

    def put_back(self, effects: Iterable[dict[str, Any]], call: str) -> dict[str, int]:
        """Make the changes of a call that a fork skips. Raise EffectRefused if that cannot be.

        Return, by inode, where the script has to go on writing in those that it holds open.
        """
        positions = {}
        for effect in effects:
            try:
                self._put_back(effect)
                if "position" in effect:
                    positions[_inode(self._copy.folder / effect["target"])] = int(
                        effect["position"]
                    )
            except (OSError, ValueError, TypeError, KeyError, OverflowError) as error:
                raise EffectRefused(
                    f"A fork skips {call}, which reached outside, and cannot put back its change "
                    f"to {effect['target']}: {error}. Go to a step before that one."
                ) from None
        return positions

    def _put_back(self, effect: dict[str, Any]) -> None:
        given = self._copy.folder / effect["target"]
        path = given.parent.resolve() / given.name
        if given.name == ".." or not path.parent.is_relative_to(self._copy.files):
            raise ValueError("it is not in the run's folder")
        if effect["change"] == "removed":
            _remove(path)
            return
        if "content" not in effect:
            raise ValueError(f"the log keeps at most {MOST_KEPT // 10**6} MB of one call's files")
        mode, text = effect["mode"], effect["content"]
        if has_placeholder(text) and has_placeholder(text := reveal(text)):
            raise ValueError("it held a secret, which was hidden when the run was saved")
        content = self._copy.for_the_script(text.encode(errors="surrogateescape"))
        if path.is_symlink() or stat.S_ISLNK(mode) or path.is_dir() != stat.S_ISDIR(mode):
            _remove(path)
        (path if stat.S_ISDIR(mode) else path.parent).mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(content))
            return
        if stat.S_ISREG(mode):
            path.touch()
            path.chmod(0o600)
            with path.open("r+b") as file:  # The script may have it open, or mapped.
                file.write(content)
                file.truncate()
        path.chmod(mode & 0o777)


def _inode(path: str | Path) -> str:
    try:
        return str(os.lstat(path).st_ino)
    except OSError:
        return ""


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def _stamps_in(top: str) -> dict[str, Stamp]:
    stamps, left = {}, [top]
    while left:
        with contextlib.suppress(OSError), os.scandir(left.pop()) as entries:
            for entry in entries:
                try:
                    status = entry.stat(follow_symlinks=False)
                except OSError:  # It has gone since.
                    continue
                mode = status.st_mode
                if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                    stamps[entry.path] = _stamp(status)
                elif stat.S_ISDIR(mode) and entry.name != "__pycache__":
                    stamps[entry.path] = mode, 0, 0, 0
                    left.append(entry.path)
    return stamps


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _difference(before: Version | None, after: Version | None) -> str:
    old, new = ("" if version is None else version.text for version in (before, after))
    if old is not None and new is not None:
        return difference(old, new)
    old, new = (f"{each.size:,} bytes" if each else "nothing" for each in (before, after))
    return f"It was {old}, and is {new}."
