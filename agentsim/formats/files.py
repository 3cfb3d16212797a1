"""Atomic writes and file locks. A later write removes the temporary file of one that crashed."""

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

_TEMPORARY_NAME = re.compile(r"\.agentsim-[0-9a-f]{12}\.tmp")


def resolve(path: str | os.PathLike[str]) -> Path:
    """Return the absolute path that `path` leads to, and refuse one that no file can have."""
    try:
        target = Path(os.path.realpath(Path(path).expanduser()))
        target.exists()
    except (TypeError, ValueError, OSError) as error:
        raise FormatError(f"Cannot write to {path!r:.200}: {error}.") from None
    return target


def write_atomically(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """Write the file so that, even after a crash, it has all of the new content or the old."""
    target = resolve(path)
    if target.exists() and not target.is_file():
        raise FormatError(f"Cannot write {path}: it is not a regular file.")
    with contextlib.suppress(OSError):  # A folder may allow writing and not listing.
        _remove_abandoned_files(target.parent)
    try:
        with _temporary_file_in(target.parent) as (temporary, file):
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # Windows cannot move an open file.
                file.close()
            os.replace(temporary, target)
    except OSError as error:
        raise FormatError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was changed."
        ) from error


@contextlib.contextmanager
def locked(path: Path) -> Iterator[BinaryIO]:
    """Open the file to read and append, and make other callers wait until it is closed."""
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
def _temporary_file_in(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Create a temporary file, and lock it to show that its writer is alive."""
    while True:
        temporary = folder / f".agentsim-{secrets.token_hex(6)}.tmp"
        try:
            with temporary.open("xb") as file:
                with contextlib.suppress(OSError):  # Without locks, none is removed either.
                    _lock(file, wait=True)
                if temporary.exists():  # Another save may have removed it before it was locked.
                    yield temporary, file
                    return
        finally:
            temporary.unlink(missing_ok=True)


def _remove_abandoned_files(folder: Path) -> None:
    """Remove each temporary file whose lock is free, because its writer has died."""
    for name in filter(_TEMPORARY_NAME.fullmatch, os.listdir(folder)):
        with contextlib.suppress(OSError):
            if (path := folder / name).is_file():
                with path.open("rb") as file:
                    _lock(file, wait=False)
                    if sys.platform == "win32":  # There the removal fails while a writer lives.
                        file.close()
                    path.unlink()


def _lock(file: BinaryIO, wait: bool) -> None:
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
