"""One run of an experiment, played wherever an executor puts it."""

import asyncio
import contextlib
import contextvars
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentsim.engine.calls import PendingCall
from agentsim.engine.commands import Predicate
from agentsim.engine.past import Snapshot
from agentsim.engine.runners import loop_thread
from agentsim.engine.users import SimulatedUser
from agentsim.errors import UsageError, describe
from agentsim.experiments.endings import Ending, ending_of
from agentsim.log.values import capture
from agentsim.mocks.catalog import ToolEntry
from agentsim.recording import Recording, finished
from agentsim.repeats.policy import RepeatPolicy
from agentsim.simulator.controls import core_of
from agentsim.simulator.simulator import Simulator, resumed
from agentsim.simulator.travel import Destination

Success = Callable[[Any], Any]


@dataclass(frozen=True)
class Setup:
    """What the runs of one experiment share. With `past`, each is a fork of that."""

    agent: object
    repeats: RepeatPolicy | None
    allow_real: bool
    max_steps: int | None
    timeout: float | None
    past: Snapshot | None = None
    makes_agent: bool = False
    success: Success | None = None


@dataclass(frozen=True)
class Plan:
    """What one run has of its own. `changes` are those of `fork`."""

    messages: Sequence[str] = ()
    user: SimulatedUser | None = None
    mocks: Mapping[Any, Any] = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=dict)
    seed: str | None = None


@dataclass
class Result:
    ending: Ending
    reason: str | None
    recording: Recording
    tools: Sequence[ToolEntry] = ()
    answer: Any = None
    """What the last turn returned, as JSON data."""
    success: bool | None = None
    spent: int = 0
    """The model calls that were really made."""


def simulator_for(setup: Setup, plan: Plan) -> Simulator:
    changes = dict(plan.changes)
    agent: Any = changes.pop("agent", None) or setup.agent
    agent = agent() if setup.makes_agent else agent
    options: Any = {"repeats": setup.repeats, "allow_real": setup.allow_real}
    options |= {"user": plan.user, "seed": plan.seed}
    if setup.past is None and not changes:
        sim = Simulator(agent, **options)
    else:
        sim = resumed(Simulator, setup.past, agent, Destination(**changes), **options)
    try:
        sim.mocks.update(plan.mocks)
    except BaseException:
        sim.close()
        raise
    return sim


class Case:
    """A plain object, because Dask takes dicts and dataclasses among a task's arguments apart."""

    def __init__(self, setup: Setup, plan: Plan, allowance: int | None = None) -> None:
        self._setup, self._plan, self.allowance = setup, plan, allowance
        self._id = uuid.uuid4()  # Dask would answer an equal task from its cache.
        self._sim: Simulator | None = None
        self._spent = 0
        self._is_cancelled = self._ran_out = False

    def __call__(self) -> Result:
        # An empty context, so that no `mock_tools` block round the experiment reaches a case.
        return contextvars.Context().run(self._run)

    def cancel(self) -> None:
        """For one that runs in this process: make no further call."""
        self._is_cancelled = True
        if self._sim is not None:
            core_of(self._sim).close_soon()

    def _run(self) -> Result:
        try:
            self._sim = sim = simulator_for(self._setup, self._plan)
        except Exception as error:
            return Result("crashed", describe(error), Recording(()))
        try:
            ending, reason = loop_thread().block(self._converse(sim))
        except Exception as error:
            ending, reason = "crashed", describe(error)
        try:
            success = ending == "finished" and self._verdict(sim)
        except BaseException:
            sim.close()
            raise
        try:
            sim.close()
        except Exception as error:
            ending, reason, success = "crashed", describe(error), False
        self._sim = None
        tools = [ToolEntry(t.agent, t.name, unreachable=t.unreachable) for t in sim.tools]
        answer = capture(sim.result) if self._setup.success is None else None
        return Result(ending, reason, finished(sim), tools, answer, success, self._spent)

    def _verdict(self, sim: Simulator) -> bool:
        if (success := self._setup.success) is None:
            return True
        return verdict_of(success, sim)

    def _pauses_at(self, call: PendingCall) -> bool:
        if call.kind == "model":
            self._ran_out = self.allowance is not None and self._spent >= self.allowance
            self._spent += not self._ran_out
        return self._ran_out or self._is_cancelled

    async def _converse(self, sim: Simulator) -> tuple[Ending, str | None]:
        setup, until, was_aborted = self._setup, Predicate(self._pauses_at), sim.status == "aborted"
        turns = core_of(sim).session.turns
        goes_on = turns.in_progress or (turns.awaits_start and not self._plan.messages)
        since = len(sim.events) if self._plan.messages else 0
        was_aborted &= not self._plan.messages
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(setup.timeout):
                for message in (*[None] * goes_on, *self._plan.messages):
                    await sim.arun(message, until=until, max_steps=setup.max_steps)
                    if self._ran_out:
                        return "over budget", "It ran out of model calls."
                    if sim.status not in ("idle", "aborted"):
                        break
                    was_aborted |= sim.status == "aborted"
                return ending_of(sim, since, was_aborted)
        return "unfinished", f"Cut off after timeout={setup.timeout} seconds."


class BadVerdict(UsageError):
    """`success=` is at fault, and not the run."""


def verdict_of(success: Success, run: Any) -> bool:
    try:
        verdict = success(run)
    except Exception as error:
        raise BadVerdict(f"success= raised {describe(error)}") from error
    if type(verdict).__name__ not in ("bool", "bool_"):  # NumPy has one of its own.
        raise BadVerdict(f"success= must return True or False, not {verdict!r:.80}.")
    return bool(verdict)
