"""A queue between threads, on which sync and async code can both wait."""

import asyncio
import contextlib
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from agentsim.hooks.loops import POLL, call_soon

T = TypeVar("T")


class Mailbox(Generic[T]):
    """It has one reader at a time."""

    def __init__(self) -> None:
        self._items: SimpleQueue[T] = SimpleQueue()
        self._waiter: tuple[asyncio.AbstractEventLoop, asyncio.Event] | None = None

    def put(self, item: T) -> None:
        self._items.put(item)
        if (waiter := self._waiter) is not None:
            loop, arrived = waiter
            call_soon(loop, arrived.set)

    @property
    def is_empty(self) -> bool:
        return self._items.empty()

    def get(self) -> T:
        while True:
            with contextlib.suppress(Empty):
                return self._items.get(timeout=POLL)

    async def aget(self) -> T:
        try:
            while self._items.empty():
                self._waiter = _, woken = asyncio.get_running_loop(), asyncio.Event()
                if self._items.empty():
                    await woken.wait()
        finally:
            self._waiter = None
        return self._items.get_nowait()
