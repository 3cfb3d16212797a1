"""Python's audit events as effects. Each is raised before the thing that it names happens."""

import os
import shlex
import sys
import tempfile
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from agentsim.effects.databases import SQLITE_WRITE, file_of, is_being_watched
from agentsim.effects.stack import frames, module_of

Kind = Literal["http", "connection", "process", "file"]
PROCESS_START = "agentsim.process_start"
"""An event of our own, as Python has none for every way in which `multiprocessing` starts one."""

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_DEVICES = ("/dev/null", "/dev/std", "/dev/tty", "/dev/fd/", os.devnull)


class Effect(NamedTuple):
    kind: Kind
    target: str


class Scratch:
    """The temporary files and folders that one run has made."""

    def __init__(self) -> None:
        self._paths: set[str] = set()

    def add(self, path: Any) -> None:
        self._paths.add(_absolute(path))

    def takes(self, path: str) -> bool:
        """Return whether `path` is among them, or joins them as new in the system's folder."""
        # gettempdir() would wait for its own lock, as its first call writes a file.
        if os.path.dirname(path) == tempfile.tempdir and not os.path.lexists(path):
            self._paths.add(path)
        while path not in self._paths:
            if (parent := os.path.dirname(path)) == path:
                return False
            path = parent
        return True


def effect_of(event: str, args: tuple[Any, ...], scratch: Scratch) -> Effect | None:
    """Return the effect of one of `EVENTS`, or None if it reaches nothing outside."""
    if event.startswith("tempfile."):
        scratch.add(args[0])
        return None
    if _is_accounted_for():
        return None
    if event in _PROCESSES:
        return Effect("process", _command(_PROCESSES[event](*args)))
    if event in _CONNECTIONS:
        address = args[1]
        named = ":".join(map(str, address[:2])) if isinstance(address, tuple) else address
        return None if address is None else Effect("connection", str(named))
    paths = (_absolute(path) for path in _FILES[event](*args) if not isinstance(path, int))
    outside = [path for path in paths if not (path.startswith(_DEVICES) or scratch.takes(path))]
    return next((Effect("file", path) for path in outside), None)


def _is_accounted_for() -> bool:
    """Return whether the event is our own doing, or a part of an effect that was seen whole."""
    is_innermost = True
    callers = (frame for frame in frames() if not module_of(frame).startswith(_WATCHERS))
    for depth, frame in enumerate(callers):
        module, function = module_of(frame), frame.f_code.co_name
        if module.startswith("agentsim.hooks.clients"):
            return True
        if (module, function) in _PARTS or (depth and (module, function) in _WHOLES):
            return True
        if is_innermost and module.partition(".")[0] not in sys.stdlib_module_names:
            if module.startswith(("agentsim.formats", "agentsim.experiments")):
                return True
            is_innermost = False
    return False


_WATCHERS = ("agentsim.effects", "agentsim.hooks.reaching")
_PARTS = {("subprocess", "_posix_spawn"), ("multiprocessing.popen_fork", "_launch")}
_WHOLES = {("shutil", "rmtree"), ("multiprocessing.process", "start")}


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))


def _command(given: Any) -> str:
    if isinstance(given, str | bytes | os.PathLike):
        return os.fsdecode(given)
    return shlex.join(map(os.fsdecode, given))


def _opened(path: Any, mode: object, flags: int) -> list[Any]:
    return [path] if flags & _WRITES else []


def _if_there(path: Any, *_: object) -> list[Any]:
    return [path] if isinstance(path, int) or os.path.lexists(path) else []


def _unless_there(path: Any, *_: object) -> list[Any]:
    return [] if os.path.lexists(path) else [path]


def _database(name: Any) -> list[Any]:
    """A connection whose statements cannot be seen may write, unless it says otherwise."""
    return [] if is_being_watched() or not (file := file_of(name)) else [file]


_PROCESSES: dict[str, Callable[..., Any]] = {
    "subprocess.Popen": lambda executable, args, *_: args,
    "os.system": lambda command: command,
    "os.exec": lambda path, args, *_: args,
    "os.posix_spawn": lambda path, args, *_: args,
    "os.spawn": lambda mode, path, args, *_: args,
    "os.startfile": lambda path, *_: path,
    "os.fork": lambda: "fork",
    "os.forkpty": lambda: "fork",
    PROCESS_START: lambda name: name,
}
_CONNECTIONS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_FILES: dict[str, Callable[..., list[Any]]] = {
    "open": _opened,
    "os.mkdir": _unless_there,
    **dict.fromkeys(("os.rename", "os.link"), lambda source, target, *_: [target, source]),
    "os.symlink": lambda source, target, *_: [target],
    **dict.fromkeys(("os.remove", "os.rmdir", "os.truncate", "shutil.rmtree"), _if_there),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime"), _if_there),
    "sqlite3.connect": _database,
    SQLITE_WRITE: lambda path: [path],
}
EVENTS = frozenset([*_PROCESSES, *_CONNECTIONS, *_FILES, "tempfile.mkstemp", "tempfile.mkdtemp"])


def may_reach_outside(event: str, args: tuple[Any, ...]) -> bool:
    """Return False for the commonest of `EVENTS`, a read, with no look at the stack."""
    return event != "open" or bool(_opened(*args))
