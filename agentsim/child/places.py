"""Where in the script a message comes from: which tool call, thread, task and event loop."""

import asyncio
import itertools
import threading
from dataclasses import dataclass, field
from typing import Any

from agentsim.child.frames import Message
from agentsim.hooks import position
from agentsim.hooks.loops import running_loop
from agentsim.hooks.sdk_calls import current_worker, has_ended


@dataclass(eq=False)
class Body:
    """A tool call whose body is running. It is the `call` of that code's position."""

    id: int
    step: int
    kind: str = "tool"
    wrote: dict[str, str] = field(default_factory=dict)
    """The files of its folder that Python has seen it write to, each with the user's line."""


def body_here() -> Body | None:
    here = position.watched()
    body: Body | None = None if here is None else here.owner.call
    return body


def place_here() -> Message:
    here, body = position.watched(), body_here()
    return {"path": here.path if here else "", "inside": body and body.id}


class Senders:
    """Numbers for the threads, tasks and loops that make calls, which the simulator cannot see."""

    def __init__(self) -> None:
        self._lock, self._counter = threading.RLock(), itertools.count(1)
        self._workers: dict[object, int] = {}
        self._loops: dict[asyncio.AbstractEventLoop, int] = {}

    def describe(self, is_async: bool) -> Message:
        """Describe the current one, and say what has become of the others."""
        with self._lock:
            ended = [self._workers.pop(each) for each in list(self._workers) if has_ended(each)]
            self._loops = {loop: n for loop, n in self._loops.items() if not loop.is_closed()}
            loop = running_loop()
            return {
                "worker": self._number(self._workers, current_worker()),
                "loop": loop and self._number(self._loops, loop),
                "is_async": is_async,
                "ended": ended,
                "running": [number for each, number in self._loops.items() if each.is_running()],
            }

    def _number(self, numbers: dict[Any, int], thing: object) -> int:
        return numbers.get(thing) or numbers.setdefault(thing, next(self._counter))
