"""One run of an experiment. An executor may play it in any thread or process."""

import asyncio
import contextlib
import contextvars
import dataclasses
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agentsim.adapters.frameworks import is_agent
from agentsim.adapters.own import OwnAdapter
from agentsim.adapters.program.console import listen_to_output
from agentsim.adapters.script.script import Script
from agentsim.engine.targets import Decision, PendingCall
from agentsim.errors import NotTheProgram, UsageError, describe
from agentsim.experiments.earlier import EarlierReplies
from agentsim.experiments.endings import (
    NEEDS_REAL,
    NOT_COUNTED,
    OVER_BUDGET,
    STOPPED,
    Ending,
    RunOutcome,
    ending_of,
    ending_of_error,
    ending_of_timeout,
)
from agentsim.experiments.judging import BadExperiment, judge_for, yes_or_no
from agentsim.experiments.meters import Meter
from agentsim.experiments.plans import LABELS, NOT_GIVEN, RunPlan, Setup
from agentsim.log.replies import Reply
from agentsim.log.requests import Request
from agentsim.log.values import capture
from agentsim.mocks.catalog import ToolEntry
from agentsim.mocks.scopes import Caller
from agentsim.recording import Recording, finished
from agentsim.repeats.policy import DEFAULT_POLICY, REPORTING_POLICY
from agentsim.runtime.loop import loop_thread
from agentsim.secrets import hide
from agentsim.simulator.controls import core_of
from agentsim.simulator.core import Core
from agentsim.simulator.sandbox import Sandbox
from agentsim.simulator.simulator import Simulator, resumed
from agentsim.simulator.travel import Destination


@dataclass
class RunResult:
    """How one run ended, and what it spent."""

    outcome: RunOutcome
    reason: str | None
    recording: Recording
    success: bool | None = None
    """It is None if the run is not counted."""
    tools: Sequence[ToolEntry] = ()
    answer: Any = None
    """What the last turn returned, as JSON data."""
    spent: int = 0
    """The model calls that were really made."""
    shared_the_meter: bool = True
    seed: str | None = None
    is_in_a_sandbox: bool = False
    missed_its_change: bool = False
    """Whether its plan's instructions or model never reached a request."""
    unseen_texts: Sequence[str] = ()
    """Those that its plan replaces, and that no request had."""
    deferred: "RunResult | None" = None
    """The run's own result, which cannot count while one that started before it is unfinished."""

    def __post_init__(self) -> None:
        self.reason = hide(self.reason)  # Only the run's own process knows its secrets.

    @classmethod
    def without_a_run(cls, ending: Ending) -> "RunResult":
        return cls(ending.outcome, ending.reason, Recording(()))


class Case:
    """Plays one run when it is called, and is the `Experiment` that its simulator consults.

    If its process cannot reach `meter`, it makes at most `allowance` model calls. It is not a
    dataclass, because Dask takes apart the dicts and dataclasses among a task's arguments.
    """

    def __init__(
        self, setup: Setup, plan: RunPlan, meter: Meter | None = None, allowance: float = math.inf
    ) -> None:
        self._setup, self._plan, self._meter, self._allowance = setup, plan, meter, allowance
        self._id = uuid.uuid4()  # Dask would answer an equal task from its cache.
        self._agent: Any = plan.changes.get("agent") or setup.agent
        self.is_a_script = isinstance(self._agent, Script)
        is_made_anew = self.is_a_script or setup.makes_agent
        is_fresh = is_made_anew or isinstance(self._agent, Sandbox)
        self._allow_real = is_fresh if setup.allow_real is NOT_GIVEN else setup.allow_real
        self.refuses_real_tools = setup.allow_real is NOT_GIVEN and not is_fresh
        self.refuses_real_effects = setup.allow_real is NOT_GIVEN and is_made_anew
        self.varies_mocks = not setup.is_sweep
        self.on_first_request: Callable[[], object] | None = None
        self._core: Core | None = None
        self._earlier: EarlierReplies | None = None
        self._spent = 0
        self._early_end: Ending | None = None
        self._approve_error: BadExperiment | None = None

    def __call__(self) -> RunResult:
        is_shared = self._meter is not None and self._meter.is_within_reach
        if not is_shared:
            self._meter = Meter(self._allowance)
        # The context is empty, so that no `mock_tools` block around the experiment reaches a case.
        result = contextvars.Context().run(self._run)
        return dataclasses.replace(
            result, spent=self._spent, shared_the_meter=is_shared, seed=self._plan.seed
        )

    def cancel(self) -> None:
        """End the run now. This has no effect on a copy of the case in another process."""
        self._early_end = STOPPED
        if (core := self._core) is not None:  # It may still be going through its past.
            core.close_soon()

    def simulator(self) -> Simulator:
        """Return the run's simulator, before its first live call."""
        with self._stopping_at_real_tools():
            sim = self._new_simulator()
        try:
            sim.mocks.update(self._plan.mocks)
        except BaseException:
            sim.close()
            raise
        return sim

    def check(self) -> None:
        """Raise a mistake that every run of this plan would share, so that it is not a row."""
        with self.simulator() as sim, self._stopping_at_real_tools():
            core = core_of(sim)
            turns = core.session.turns
            if not (self._plan.messages or turns.in_progress or turns.awaits_start):
                raise UsageError(
                    "There is nothing to try: no call is pending. Give a user's message."
                )
            if core.settings.catalog.entries or turns.in_progress:  # Otherwise no tool is known.
                core.portal.block(core.session.check_mocks(Caller()))

    # The simulator calls these three methods.

    def decide(self, call: PendingCall) -> Decision | None:
        if (approve := self._setup.approve) is None:
            return self._setup.decisions.for_call(call)
        try:
            return Decision(yes_or_no("approve", approve, call) if callable(approve) else approve)
        except BadExperiment as error:
            self._approve_error = error
            return None

    def earlier_reply(self, request: Request) -> Reply | None:
        return None if self._earlier is None else self._earlier.take(request)

    def spend_model_call(self) -> bool:
        if self.on_first_request is not None:
            self.on_first_request()
        if self._early_end is None and self._meter is not None and self._meter.spend():
            self._spent += 1
            return True
        self._early_end = self._early_end or OVER_BUDGET
        return False

    def _new_simulator(self) -> Simulator:
        setup, plan = self._setup, self._plan
        changes = {name: value for name, value in plan.changes.items() if name != "agent"}
        agent = self._agent() if setup.makes_agent else self._agent
        options: Any = {"allow_real": self._allow_real, "user": plan.user, "seed": plan.seed}
        options["repeats"] = DEFAULT_POLICY if setup.repeats is NOT_GIVEN else setup.repeats
        options["allow_effects"] = setup.allow_effects
        if setup.past is not None or changes:
            to, options["is_edited"] = Destination(**changes), bool(plan.changes.get("agent"))
            return resumed(Simulator, setup.past, agent, to, prepare=self._prepare, **options)
        self._prepare(core_of(sim := Simulator(agent, **options)))
        return sim

    def _prepare(self, core: Core) -> None:
        listen_to_output()
        self._core = core
        core.settings.experiment = self
        core.metadata.update(LABELS, **self._plan.labels)
        if self._setup.repeats is NOT_GIVEN and not isinstance(core.adapter, OwnAdapter):
            core.settings.repeats = REPORTING_POLICY

    def _run(self) -> RunResult:
        try:
            sim = self.simulator()
        except (BadExperiment, NotTheProgram):
            raise
        except Exception as error:
            return RunResult.without_a_run(self._early_end or ending_of_error(error))
        try:
            ending = self._play(sim)
            success = self._judge(sim, ending)
        except BaseException:
            sim.close()
            raise
        try:
            sim.close()
        except Exception as error:
            if success is not None:
                ending, success = Ending("crashed", describe(error)), False
        self._core = None
        tools = [ToolEntry(t.agent, t.name, unreachable=t.unreachable) for t in sim.tools]
        answer = capture(sim.result) if self._setup.is_sweep else None
        result = RunResult(ending.outcome, ending.reason, finished(sim), success, tools, answer)
        gate = core_of(sim).session.gate
        inherited = len(self._setup.past.changes) if self._setup.past else 0
        own = set(range(inherited, len(gate.changes.all)))
        result.is_in_a_sandbox = gate.is_sandboxed
        result.missed_its_change = bool(own) and own.isdisjoint(gate.changes.applied)
        result.unseen_texts = [text for index in own for text in gate.changes.unseen[index]]
        return result

    def _play(self, sim: Simulator) -> Ending:
        if self._plan.earlier is not None:
            in_the_past = {event.model_step or 0 for event in sim.events}
            self._earlier = EarlierReplies(self._plan.earlier, max(in_the_past, default=0) + 1)
        try:
            return loop_thread().block(self._converse(sim))
        except KeyboardInterrupt:  # The agent's own code has raised it.
            return STOPPED

    async def _converse(self, sim: Simulator) -> Ending:
        """Send the messages and return the ending. On the loop, nothing else can move the run."""
        setup, messages = self._setup, list[str | None](self._plan.messages)
        turns = core_of(sim).session.turns
        since = len(sim.events) if messages else 0
        was_aborted = sim.status == "aborted" and not messages
        if turns.in_progress or (turns.awaits_start and not messages):
            messages.insert(0, None)
        timed_out: list[Ending] = []

        def time_is_up() -> None:
            timed_out.append(ending_of_timeout(sim, setup.timeout))
            limit.reschedule(0)

        try:
            with contextlib.ExitStack() as stack:
                async with asyncio.timeout(None) as limit:
                    if setup.timeout is not None:
                        alarm = asyncio.get_running_loop().call_later(setup.timeout, time_is_up)
                        stack.callback(alarm.cancel)
                    for message in messages:
                        await sim.arun(message, max_steps=setup.max_steps)
                        if sim.status not in ("idle", "aborted"):
                            break
                        was_aborted |= sim.status == "aborted"
        except NotTheProgram:
            raise
        except Exception as error:
            if timed_out or error is not turns.crash:
                return self._early_end or (timed_out[0] if timed_out else ending_of_error(error))
        return self._early_end or ending_of(sim, since, was_aborted)

    def _judge(self, sim: Simulator, ending: Ending) -> bool | None:
        if self._approve_error is not None:
            raise self._approve_error
        self._stop_at_real_tool(ending)
        if ending.outcome != "finished":
            return None if ending.outcome in NOT_COUNTED else False
        _refuse_agent_factory(sim)
        if (success := self._setup.success) is None:
            return True
        judge = judge_for(success, sim.metadata["task_id"])
        return yes_or_no("success", judge, sim)

    @contextlib.contextmanager
    def _stopping_at_real_tools(self) -> Iterator[None]:
        try:
            yield
        except NEEDS_REAL as error:
            self._stop_at_real_tool(ending_of_error(error))
            raise

    def _stop_at_real_tool(self, ending: Ending) -> None:
        if ending.needs_real and (self.refuses_real_tools or self.refuses_real_effects):
            new_world = "or give a Script or a Sandbox, which has a new world for each run, "
            raise BadExperiment(
                f"{ending.reason} So that no real tool runs again and again, the experiment was "
                f"stopped. Mock the tool, {'' if self.is_a_script else new_world}"
                "or say allow_real=True."
            )


def _refuse_agent_factory(sim: Simulator) -> None:
    """Refuse a function that only makes an agent. Run as a program, it would always finish."""
    made = sim.result[0] if isinstance(sim.result, tuple) and sim.result else sim.result
    if is_agent(made) and not any(event.model_step and event.reply_source for event in sim.events):
        raise BadExperiment(
            "The function only returns an agent, so nothing was tried. Give that agent, or "
            "a Sandbox of the function."
        )
