"""One case of a sweep: a conversation under some mocks, run wherever an executor puts it."""

import asyncio
import contextlib
import contextvars
import inspect
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentsim.engine.runners import loop_thread
from agentsim.errors import describe
from agentsim.mocks.catalog import ToolEntry
from agentsim.recording import Recording
from agentsim.repeats.policy import RepeatPolicy
from agentsim.simulator.simulator import Simulator


@dataclass(frozen=True)
class Setup:
    agent: object
    messages: Sequence[str]
    repeats: RepeatPolicy | None
    allow_real: bool
    max_steps: int | None
    timeout: float | None

    def simulator(self) -> Simulator:
        makes_agent = inspect.isfunction(self.agent) or inspect.isclass(self.agent)
        agent = self.agent() if makes_agent else self.agent  # type: ignore[operator]
        return Simulator(agent, repeats=self.repeats, allow_real=self.allow_real)


@dataclass(frozen=True)
class Result:
    status: str
    reason: str | None
    recording: Recording
    tools: Sequence[ToolEntry] = ()


def crashed(error: BaseException, recording: Recording | None = None) -> Result:
    return Result("failed", describe(error), recording or Recording(()))


class Case:
    """A plain object, because Dask takes dicts and dataclasses among a task's arguments apart."""

    def __init__(self, setup: Setup, mocks: dict[str, Any]) -> None:
        self._setup, self._mocks = setup, mocks
        self._id = uuid.uuid4()  # Dask would answer an equal task from its cache.

    def __call__(self) -> Result:
        # An empty context, so that no `mock_tools` block round the sweep reaches a case.
        return contextvars.Context().run(self._run)

    def _run(self) -> Result:
        sim = self._setup.simulator()
        try:
            with sim:
                sim.mocks.update(self._mocks)
                status, reason = loop_thread().block(self._converse(sim))
        except Exception as error:
            return crashed(error, Recording(sim.events, sim.metadata))
        tools = [ToolEntry(t.agent, t.name, unreachable=t.unreachable) for t in sim.tools]
        return Result(status, reason, Recording(sim.events, sim.metadata), tools)

    async def _converse(self, sim: Simulator) -> tuple[str, str | None]:
        setup, aborted = self._setup, False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(setup.timeout):
                for message in setup.messages:
                    await sim.arun(message, max_steps=setup.max_steps)
                    if sim.status not in ("idle", "aborted"):
                        return sim.status, sim.reason
                    aborted |= sim.status == "aborted"
                return "aborted" if aborted else "idle", None
        return "paused", f"Cut off after timeout={setup.timeout} seconds."
