"""Where Back or the scrubber has pointed, while the agent is still on its way there."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agentsim.engine.playback.cut import Cut
from agentsim.log.tree import Turn
from agentsim.mocks.scopes import Caller
from agentsim.runtime.portal import Job, Portal

PAUSE = 0.6
"""Seconds with no click, after which the agent sets out."""


@dataclass(frozen=True, eq=False)
class Goal:
    """A point to go back to."""

    cut: Cut
    later: list[Turn]
    caller: Caller
    is_back: bool = False


class PendingRewind:
    """Only the last of a quick series of goals is gone to. All of it runs on the runner's loop."""

    def __init__(self, portal: Portal, go: Callable[[Goal], Awaitable[None]]) -> None:
        self.goal: Goal | None = None
        self.reached: Goal | None = None
        """The goal that the present session was brought to, if it was."""
        self._portal, self._go = portal, go
        self._job: Job[None] | None = None
        self._stirred = asyncio.Event()
        self._is_hurried = False

    def aim(self, goal: Goal, at_once: bool) -> None:
        self.goal = goal
        self._is_hurried |= at_once
        self._stirred.set()
        if self._job is None:
            self._job = self._portal.submit(self._follow())

    def give_up(self) -> None:
        self.goal = None
        self._stirred.set()

    async def arrival(self, hurry: bool = True) -> None:
        """Wait for the agent, or raise what keeps it from its goal. Then nothing has moved."""
        while (job := self._job) is not None:
            if hurry:
                self._is_hurried = True
                self._stirred.set()
            await job.finished()

    async def _follow(self) -> None:
        try:
            while (goal := self.goal) is not None:
                self._stirred.clear()
                if not self._is_hurried:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._stirred.wait(), PAUSE)
                        continue
                try:
                    await self._go(goal)
                except Exception:
                    if self.goal is goal:
                        raise
                if self.goal is goal:
                    break
        finally:
            self.goal, self._job, self._is_hurried = None, None, False
