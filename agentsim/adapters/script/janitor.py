"""Ends a run's processes and removes its files, even if the simulator's process is killed.

While any run has a folder, this file also runs as a process. It is told the folders on its input,
and when that ends, as it does with the simulator's process, it clears them away.
"""

import contextlib
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

MARKER = "AGENTSIM_RUN"
"""A run's processes inherit this variable, and so are found even when their parent is gone."""
_GRACE = 5.0

_lock = threading.Lock()
_watched: set[Path] = set()
_running: list["subprocess.Popen[bytes]"] = []


def watch(root: Path) -> None:
    with _lock:
        if not _running:
            command, nothing = [sys.executable, "-P", __file__], subprocess.DEVNULL
            _running.append(
                subprocess.Popen(
                    command, 0, None, subprocess.PIPE, nothing, nothing, start_new_session=True
                )
            )
        _watched.add(root)
        _tell_of_the_folders()


def note_session(root: Path, leader: int) -> None:
    (root / f"session.{leader}").touch()


def clear_away(root: Path) -> None:
    end_processes(root)
    _remove(root)
    with _lock:
        _watched.discard(root)
        if _watched:
            _tell_of_the_folders()
        elif _running:
            with _running.pop() as process:
                process.kill()


def _tell_of_the_folders() -> None:
    with contextlib.suppress(OSError):  # Somebody has ended it.
        assert _running[0].stdin is not None
        _running[0].stdin.write(json.dumps(list(map(str, _watched))).encode() + b"\n")


def end_processes(root: Path) -> None:
    import psutil

    deadline, found = time.monotonic() + _GRACE, set[Any]()
    while time.monotonic() < deadline:  # One of them may be starting another just now.
        found = {each for each in found | _processes_of(root) if _is_alive(each)}
        if not found:
            return
        for process in found:
            with contextlib.suppress(psutil.Error, OSError):
                if hasattr(os, "killpg") and (group := os.getpgid(process.pid)) != os.getpgrp():
                    os.killpg(group, signal.SIGKILL)
                process.kill()
        time.sleep(0.002)


def _processes_of(root: Path) -> set[Any]:
    import psutil

    found, sessions = set(), [file.suffix[1:] for file in root.glob("session.*")]
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            # One may have cleared its variables. A session's number may be somebody else's by now.
            is_in_a_session = hasattr(os, "getsid") and str(os.getsid(pid)) in sessions
            is_the_runs = is_in_a_session and Path(process.cwd()).is_relative_to(root)
            if is_the_runs or process.environ().get(MARKER) == root.name:
                found.add(process)
                found.update(process.children(recursive=True))
    return found


def _is_alive(process: Any) -> bool:
    import psutil

    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _remove(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    if root.exists():  # Something in it is read-only.
        for folder, folders, files in os.walk(root):
            for path in (os.path.join(folder, name) for name in (*folders, *files)):
                with contextlib.suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, stat.S_IRWXU)
        shutil.rmtree(root, ignore_errors=True)


def _forget_in_a_forked_process() -> None:
    """Its copy of the pipe would keep the parent's janitor waiting."""
    global _lock
    _lock = threading.Lock()
    _watched.clear()
    while _running:
        process = _running.pop()
        process.returncode = 0
        assert process.stdin is not None
        process.stdin.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_a_forked_process)

if __name__ == "__main__":
    last = "[]"
    for line in sys.stdin:
        last = line if line.endswith("\n") else last
    for left in map(Path, json.loads(last)):
        clear_away(left)
