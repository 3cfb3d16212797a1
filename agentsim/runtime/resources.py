"""What a simulator holds until it closes, across rewinds."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from agentsim.errors import StateError


class Resources:
    def __init__(self) -> None:
        self._held: dict[int, object] = {}
        self._stack = AsyncExitStack()
        self._released = False

    def __contains__(self, resource: object) -> bool:
        return id(resource) in self._held

    def hold(self, resource: object, release: Callable[[], Awaitable[object]]) -> None:
        """Await `release()` when the simulator closes."""
        if self._released:
            raise StateError("This simulator is closed.")
        self._held[id(resource)] = resource
        self._stack.push_async_callback(release)

    async def release_all(self) -> None:
        """Each one is released, even if another fails."""
        self._released = True
        self._held.clear()
        await self._stack.aclose()
