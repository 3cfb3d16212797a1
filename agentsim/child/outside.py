"""What is outside for a script: all but its process and its copy of the folder."""

import contextlib
import os
import socket
import stat
import sys
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from agentsim.child.places import body_here
from agentsim.effects import stack
from agentsim.effects.audit import Scratch
from agentsim.hooks.patching import Patch


class OwnFiles(Scratch):
    """All under `root` is the run's own. `protect` is given any path in the user's `folder`."""

    def __init__(self, root: str, folder: str, protect: Callable[[str], None]) -> None:
        super().__init__()
        self._root, self._folder, self._protect = root, folder, protect

    def takes(self, path: str) -> bool:
        real = os.path.realpath(path)  # A link may lead out.
        if is_inside(real, self._root):
            if (body := body_here()) is not None and real not in body.wrote:
                body.wrote[real] = stack.users_line()
            return True
        if is_inside(real, self._folder) and not _is_pythons(real):
            self._protect(real)
        return super().takes(real)


def is_inside(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _is_pythons(path: str) -> bool:
    """The project's environment may be in its folder, and an installed project has caches there."""
    return "__pycache__" in path.split(os.sep) or not stack.is_the_users_file(path)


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
