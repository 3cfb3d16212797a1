"""Runs a server, and sees that neither it nor its children outlive the process that wants it.

    python supervisor.py OWNER_PID COMMAND...

A kernel that is killed cleans nothing up, and a busy server does not notice that its input has
ended. This script leads the server's process group, and is run with the standard library alone.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

_POLL = 0.2
_GRACE = 1.0


def _end_group_after(owner: int) -> None:
    while os.getppid() == owner:
        time.sleep(_POLL)
    for number in (signal.SIGTERM, signal.SIGKILL):
        time.sleep(_GRACE)
        os.killpg(os.getpid(), number)


def main(owner: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # It is for the server; we stay to reap it.
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}.")
    threading.Thread(target=_end_group_after, args=(owner,), daemon=True).start()
    status = server.wait()
    with contextlib.suppress(OSError):
        print(f"[exit status {status}]", file=sys.stderr, flush=True)
    # A child that it left would hold the pipes open, and a call would wait on them for ever.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
