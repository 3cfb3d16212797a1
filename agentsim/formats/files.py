"""Writing a file so that a crash leaves the old content or the new, and in the end no litter."""

import contextlib
import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from agentsim.errors import FormatError

if sys.platform != "win32":
    import fcntl

_DRAFT = re.compile(r"\.(agentsim-)?[0-9a-f]{12}\.tmp")
_OWN_START = b'{"format": "agentsim"'


def resolve(path: str | os.PathLike[str]) -> Path:
    try:
        target = Path(os.path.realpath(Path(path).expanduser()))
        target.exists()
    except (TypeError, ValueError, OSError) as error:
        raise FormatError(f"Cannot write to {path!r:.200}: {error}.") from None
    return target


def write_atomically(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """Afterwards the file has all of the new content, or all of the old."""
    target = resolve(path)
    if target.exists() and not target.is_file():
        raise FormatError(f"Cannot write {path}: it is not a regular file.")
    with contextlib.suppress(OSError):  # A folder may allow writing and not listing.
        _remove_abandoned_drafts(target.parent)
    try:
        with _draft_in(target.parent) as (draft, file):
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # which cannot move an open file
                file.close()
            os.replace(draft, target)
    except OSError as error:
        raise FormatError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was changed."
        ) from error


@contextlib.contextmanager
def locked(path: Path) -> Iterator[BinaryIO]:
    """The file, open to read and append, while other such writers wait."""
    if path.exists() and not path.is_file():
        raise FormatError(f"Cannot write {path}: it is not a regular file.")
    while True:
        with path.open("a+b", buffering=0) as file:
            with contextlib.suppress(OSError):  # Some file systems have no locks.
                _lock(file, wait=True)
            # Whoever had the lock may have replaced the file.
            if path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield file
                return


@contextlib.contextmanager
def _draft_in(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """A new file, locked for as long as its writer lives."""
    while True:
        draft = folder / f".agentsim-{secrets.token_hex(6)}.tmp"
        try:
            with draft.open("xb") as file:
                with contextlib.suppress(OSError):  # Without locks, no draft is removed either.
                    _lock(file, wait=True)
                if draft.exists():  # Another save may have come between the open and the lock.
                    yield draft, file
                    return
        finally:
            draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    for found in filter(None, map(_DRAFT.fullmatch, os.listdir(folder))):
        draft = folder / found[0]
        with contextlib.suppress(OSError):
            if not draft.is_file():
                continue
            with draft.open("rb") as file:
                _lock(file, wait=False)
                # The shorter name could be anybody's, so there the content has to be ours.
                if found[1] or file.read(len(_OWN_START)) == _OWN_START:
                    if sys.platform == "win32":  # where the removal fails if a writer has it open
                        file.close()
                    draft.unlink()


def _lock(file: BinaryIO, wait: bool) -> None:
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
