"""A call's time at work, which leaves out the pauses of its sub-agents."""

import asyncio
from collections.abc import Callable
from time import perf_counter


class Stopwatch:
    """Counts only the time in which a call is at work, and can raise an alarm at a limit."""

    def __init__(self, limit: float | None, alarm: Callable[[], None]) -> None:
        self._limit, self._alarm, self._before = limit, alarm, 0.0
        self._since: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.resume()

    @property
    def ticking(self) -> bool:
        return self._since is not None

    @property
    def elapsed(self) -> float:
        since = self._since
        return self._before + (0.0 if since is None else perf_counter() - since)

    def resume(self) -> None:
        if self._since is None:
            self._since = perf_counter()
            if self._limit is not None:
                loop = asyncio.get_running_loop()
                self._timer = loop.call_later(self._limit - self._before, self._alarm)

    def pause(self) -> float:
        """Return the seconds so far."""
        if self._since is not None:
            self._before, self._since = self._before + perf_counter() - self._since, None
        if self._timer is not None:
            self._timer.cancel()
        return self._before
