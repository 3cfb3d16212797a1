"""Parts for showing calls that overlap, and what closing a toolset under one does."""

import concurrent.futures
import threading
from collections.abc import Sequence

from agentsim.agents.tools import Tool
from agentsim.agents.toolsets import Toolset
from agentsim.errors import StateError
from agentsim.runtime.portal import ended


class WaitingTool(Tool):
    """A tool of one argument, `job`, whose calls wait until they are told to `finish`.

    Its methods may be called from any thread.
    """

    def __init__(self, name: str = "work") -> None:
        super().__init__(self._work, name=name)
        self._changed = threading.Condition()
        self._calls: dict[concurrent.futures.Future[str], str] = {}

    @property
    def waiting(self) -> list[str]:
        """The jobs that have started and not ended, oldest first."""
        with self._changed:
            return list(self._calls.values())

    def wait_for(self, *jobs: str, timeout: float = 30) -> None:
        """Block until all of `jobs` are waiting."""
        with self._changed:
            if not self._changed.wait_for(lambda: set(jobs) <= set(self.waiting), timeout):
                raise StateError(
                    f"Not all of {list(jobs)} started within {timeout:g} seconds. "
                    f"These are waiting: {self.waiting}."
                )

    def finish(self, job: str | None = None) -> None:
        """Let the calls of `job` return, or with no job, all that are waiting."""
        with self._changed:
            if job is not None and job not in self.waiting:
                raise StateError(f"The job {job!r} is not waiting. These are: {self.waiting}.")
            for outcome, waiting in list(self._calls.items()):
                if job in (None, waiting):
                    del self._calls[outcome]
                    outcome.set_result(f"{waiting} is done")

    def _cut_off(self) -> None:
        with self._changed:
            while self._calls:
                outcome, job = self._calls.popitem()
                outcome.set_exception(
                    ConnectionError(f"the toolset was closed while {job} was running")
                )

    async def _work(self, job: str) -> str:
        """Do a job that takes a while.

        Args:
            job: The name of the job.
        """
        outcome: concurrent.futures.Future[str] = concurrent.futures.Future()
        with self._changed:
            self._calls[outcome] = job
            self._changed.notify_all()
        try:
            await ended(outcome)
        finally:
            with self._changed:
                self._calls.pop(outcome, None)
        return outcome.result()


class StandInToolset(Toolset):
    """Stands in for a connection to a server: closing it fails the calls of its `tool`.

    `history` lists each "open" and "close".
    """

    def __init__(self) -> None:
        self.tool = WaitingTool()
        self.history: list[str] = []

    @property
    def is_open(self) -> bool:
        return self.history[-1:] == ["open"]

    async def open(self) -> None:
        self.history.append("open")

    async def get_tools(self) -> Sequence[Tool]:
        return [self.tool]

    async def close(self) -> None:
        self.history.append("close")
        self.tool._cut_off()  # noqa: SLF001 (kept out of the lesson's tool)

    def __repr__(self) -> str:
        state = "open" if self.is_open else "closed"
        return f"<StandInToolset: {state}, waiting: {self.tool.waiting}>"
