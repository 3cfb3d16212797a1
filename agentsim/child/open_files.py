"""What the script's process holds open: sockets and pipes that lead outside, and files."""

import contextlib
import os
import socket
import stat
import sys
import weakref
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from agentsim.effects import stack
from agentsim.hooks.patching import Patch


class OpenWays:
    """The sockets and pipes that the process holds. A write to one of them cannot be seen."""

    def __init__(self) -> None:
        self._harmless = {_identity(number) for number in _open_files()}
        self._connected: set[int] = set()
        self._processes: weakref.WeakSet[Any] = weakref.WeakSet()
        self.websocket: str | None = None

    def note_socket(self, connection: socket.socket, is_an_effect: bool) -> None:
        if is_an_effect:
            self._connected.add(connection.fileno())
            self._harmless.discard(_identity(connection.fileno()))
        else:
            self._connected.discard(connection.fileno())
            self._harmless.add(_identity(connection.fileno()))

    def patches(self, subprocess: ModuleType) -> list[Patch]:
        def start(_: object, original: Any, process: Any, *args: Any, **options: Any) -> None:
            original(process, *args, **options)
            self._processes.add(process)

        def is_the_scripts() -> bool | None:
            return None if stack.is_incidental() else True

        why = "A process that reads from a pipe can be told to do anything."
        return [Patch(subprocess.Popen, "__init__", start, is_the_scripts, why)]

    def first(self) -> str | None:
        """Return words for one of them, or None if there is none."""
        return self.websocket or next(self._all(), None)

    def _all(self) -> Iterator[str]:
        for process in list(self._processes):
            if process.returncode is None and process.stdin and not process.stdin.closed:
                yield "a process, by an open pipe"
        if "multiprocessing" in sys.modules and sys.modules["multiprocessing"].active_children():
            yield "a process of multiprocessing"
        # A library that is written in C connects with no audit event.
        for number in _open_files() or list(self._connected):
            identity = _identity(number)
            may_count = identity not in self._harmless or number in self._connected
            if may_count and (peer := _peer_of(number, identity[1])):
                yield peer


def _open_files() -> list[int]:
    """Windows has no such list."""
    return list(map(int, os.listdir("/dev/fd"))) if os.path.isdir("/dev/fd") else []


def _identity(number: int) -> tuple[int, int, int]:
    """A number is used again once its file is closed."""
    try:
        status = os.fstat(number)
    except OSError:
        return number, 0, 0
    return number, stat.S_IFMT(status.st_mode), status.st_ino


def _peer_of(number: int, kind: int) -> str | None:
    if kind == stat.S_IFCHR and os.isatty(number):
        return "a process, by an open terminal"
    if kind == stat.S_IFSOCK or sys.platform == "win32":
        with contextlib.suppress(OSError, ValueError):
            borrowed = socket.socket(fileno=number)
            try:
                peer = borrowed.getpeername()  # An event loop's own pair has no name.
            finally:
                borrowed.detach()
            name = ":".join(map(str, peer[:2])) if isinstance(peer, tuple) else os.fsdecode(peer)
            return name and f"{name}, by an open socket"
    return None


def write_positions() -> dict[str, int]:
    """Return where the next write to each open file would go, by the file's inode."""
    positions = {}
    for number, inode in _being_written():
        with contextlib.suppress(OSError):  # Another thread has closed it.
            positions[str(inode)] = os.lseek(number, 0, os.SEEK_CUR)
    return positions


def move_write_positions(positions: dict[str, int]) -> None:
    """A skipped call's files have been put back. What is written next must come after that."""
    for number, inode in _being_written() if positions else ():
        if str(inode) in positions:
            os.lseek(number, positions[str(inode)], os.SEEK_SET)


def _being_written() -> Iterator[tuple[int, int]]:
    for number, kind, inode in map(_identity, _open_files()):
        with contextlib.suppress(OSError):
            if kind == stat.S_IFREG:
                os.write(number, b"")  # It fails if the file is open only for reading.
                yield number, inode
