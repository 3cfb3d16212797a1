"""One try at a model call. A stopped try's thread cannot be cancelled, and may outlast it."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any

from agentsim.hooks import position
from agentsim.log.chat import Attendant, Chat, pinned
from agentsim.runtime.threads import invoke


class ModelAttempt:
    """Attends a chat for one try, so that it writes into no later one. Any thread may use it."""

    def __init__(self, call: Attendant) -> None:
        self._call: Attendant | None = call
        self._hang_ups: set[Callable[[], None]] = set()
        self._lock = threading.RLock()
        self.is_stopped = False

    @staticmethod
    def current() -> "ModelAttempt | None":
        here = position.of_context()
        attempt: ModelAttempt | None = here.owner.attempt if here else None
        return attempt

    def stream(self, text: str) -> None:
        with self._lock:
            self.unwind_if_stopped()
            if (call := self._call) is not None:
                call.stream(text)

    def seed(self) -> str | None:
        return call.seed() if (call := self._call) is not None else None

    def pinned(self) -> "ModelAttempt":
        return self

    def unwind_if_stopped(self) -> None:
        """Cancel the model's code, even sync code, so that it closes what it has open."""
        if self.is_stopped:
            raise asyncio.CancelledError

    def add_hang_up(self, hang_up: Callable[[], None]) -> None:
        """Have a stop call `hang_up`, which ends a read that blocks."""
        with self._lock:
            hang_up() if self.is_stopped else self._hang_ups.add(hang_up)

    def remove_hang_up(self, hang_up: Callable[[], None]) -> None:
        with self._lock:
            self._hang_ups.discard(hang_up)

    def stop(self) -> None:
        with self._lock:
            self.is_stopped = True
            while self._hang_ups:
                self._hang_ups.pop()()

    def end(self, is_cancelled: bool) -> None:
        if is_cancelled:
            self.stop()
        self._call = None


async def ask_model(model: Callable[[Chat], Any], chat: Chat) -> Any:
    """Call one of our own models. It may stream from any thread, so it gets this try's own chat."""
    return await invoke(model, pinned(chat))
