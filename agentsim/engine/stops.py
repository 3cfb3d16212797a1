"""Ending the commands in progress, whatever they are waiting for."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from agentsim.engine.gate import Gate

_SETTLE = 3.0  # Past this, a stopped command returns with the agent still between calls.


class Stops:
    """Halting the drivers is not enough: a run that waits for a toolset to open has none yet."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._limits: set[asyncio.Timeout] = set()

    @contextlib.asynccontextmanager
    async def scope(self) -> AsyncIterator[None]:
        """`end_all` cancels the block, and the code after it goes on."""
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._limits.add(limit)
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            await self._gate.until(lambda: not self._gate.busy, _SETTLE)
        finally:
            self._limits.discard(limit)

    def end_all(self) -> None:
        while self._limits:
            self._limits.pop().reschedule(0)
