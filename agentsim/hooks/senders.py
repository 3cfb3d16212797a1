"""The threads in which sync clients really send, so that a Stop need not wait for the server."""

import contextvars
import os
import threading
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue

from agentsim.hooks.loops import POLL

Work = Callable[[], None]


_waiting: SimpleQueue[Work] = SimpleQueue()
_idle: list[None] = []
"""One for each thread that waits for work, and that no work has been promised to."""


def start_sending(work: Work) -> None:
    """Run `work` in the current context, in a thread that is idle or else in a new one.

    They are daemons, and there is no limit to them: one may wait long for a server that is silent.
    """
    _waiting.put(partial(contextvars.copy_context().run, work))
    if not _take_an_idle_one():
        threading.Thread(target=_serve, name="agentsim-send", daemon=True).start()


def _serve() -> None:
    while True:
        try:
            work = _waiting.get(timeout=POLL)  # A loop's next request soon comes.
        except Empty:
            if _take_an_idle_one():
                return
        else:
            work()
            del work  # It holds the run.
            _idle.append(None)


def _take_an_idle_one() -> bool:
    try:
        _idle.pop()
    except IndexError:
        return False
    return True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
