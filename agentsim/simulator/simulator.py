"""The simulator."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

from agentsim import display
from agentsim.agents.agent import Agent, Model
from agentsim.engine.playback.cut import Snapshot
from agentsim.engine.users import SimulatedUser
from agentsim.errors import UsageError
from agentsim.log.values import capture
from agentsim.mocks.scopes import Caller
from agentsim.mocks.table import MockTable
from agentsim.recording import Readable, Recording
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy, check_policy
from agentsim.runtime.adapter import Program
from agentsim.runtime.loop import portal_for_runner
from agentsim.simulator.cell import Cell
from agentsim.simulator.commands import Begin, Fork
from agentsim.simulator.control_run import to_compare_with
from agentsim.simulator.controls import Controls
from agentsim.simulator.core import Core
from agentsim.simulator.lifetime import Lifetime
from agentsim.simulator.replays import plan_replay
from agentsim.simulator.resuming import snapshot_of
from agentsim.simulator.sandbox import subject_of
from agentsim.simulator.travel import Destination

RunnerName = Literal["thread", "nested"]
S = TypeVar("S", bound="Simulator")
Path = str | os.PathLike[str]


class Simulator(Controls):
    """Runs an agent, ours or another framework's, one call at a time.

    With `journal`, each event is appended to that file as it happens. `user` plays the user's
    part. One `seed` gives one run, for models that draw from `chat.random`.

    While a fork goes through its past, the agent's code cannot reach outside the process, except
    for the kinds in `allow_effects`: "http", "connection", "process" and "file", or with True, all.

    A journal keeps every run: each branch that a rewind leaves, and those of other simulators,
    which may write to it at the same time. If the disk is full, the step raises, the log stays
    whole in memory, and the next step writes what is missing.

    The nested runner patches asyncio the first time it has to re-enter a running loop: with
    nest-asyncio on Python up to 3.13 outside ipykernel 7, and otherwise with its fork
    nest-asyncio2, because there the original drops queued cells or breaks timeouts. Sync tools and
    models run in threads under both runners, with the context variables of whoever released the
    call.
    """

    def __init__(
        self,
        agent: object,
        *,
        repeats: RepeatPolicy | None = DEFAULT_POLICY,
        allow_real: bool = True,
        runner: RunnerName = "thread",
        journal: Path | None = None,
        user: SimulatedUser | None = None,
        seed: int | str | None = None,
        allow_effects: bool | Sequence[str] = False,
    ) -> None:
        if isinstance(agent, Readable):
            raise UsageError("To step through a recording, use Simulator.replay(recording).")
        check_policy(repeats)
        subject = subject_of(agent)
        metadata = {"agent": subject.adapter.name}
        if isinstance(agent, Agent) and agent.instructions:
            metadata["instructions"] = agent.instructions
        loop = portal_for_runner(runner)
        core = Core(
            subject, loop, repeats, allow_real, metadata, None, agent, user, seed, allow_effects
        )
        self._adopt(core, journal)
        if user is not None:
            self._send(Begin(), Caller())
        self._warn_of_mistyped_tools()

    @classmethod
    def replay(
        cls,
        recording: Readable,
        *,
        agent: object = None,
        model: Model | None = None,
        real_tools: bool | Sequence[object] = False,
        repeats: RepeatPolicy | None = DEFAULT_POLICY,
        allow_real: bool = True,
        runner: RunnerName = "thread",
        journal: Path | None = None,
        allow_effects: bool | Sequence[str] = False,
    ) -> Self:
        """Step through a recording, which gives the user's messages and answers each call.

        Once a mock or an answer changes a result, or the recording ends, `agent` or `model` carries
        on live. With `real_tools`, the agent's tools, or those in that list, run against the
        recorded model, and `divergences` lists the results that have drifted.
        """
        options: Any = {"repeats": repeats, "allow_real": allow_real, "runner": runner}
        options |= {"journal": journal, "allow_effects": allow_effects}
        return replayed(cls, recording, agent, model, real_tools, **options)

    @classmethod
    def resume(
        cls,
        recording: Readable,
        agent: object,
        *,
        at: Any = None,
        before: object = None,
        instructions: Any = None,
        replace: Mapping[str, str] | None = None,
        settings: Mapping[str, Any] | None = None,
        model: Any = None,
        arguments: dict[str, Any] | None = None,
        message: str | None = None,
        later_messages: bool = False,
        repeats: RepeatPolicy | None = DEFAULT_POLICY,
        allow_real: bool = True,
        runner: RunnerName = "thread",
        journal: Path | None = None,
        user: SimulatedUser | None = None,
        seed: int | str | None = None,
        allow_effects: bool | Sequence[str] = False,
    ) -> Self:
        """A fork of a recording, ours or imported, on `agent`: before that step, or at its end."""
        to = Destination(
            at,
            before,
            None,
            arguments,
            message,
            later_messages,
            instructions=instructions,
            model=model,
            replace=replace,
            settings=settings,
        )
        options: Any = {"repeats": repeats, "allow_real": allow_real, "runner": runner}
        options |= {"journal": journal, "user": user, "seed": seed, "allow_effects": allow_effects}
        return resumed(cls, snapshot_of(recording, agent), agent, to, recording.metadata, **options)

    def cell(
        self,
        name: str | None = None,
        *,
        mocks: Mapping[Any, Any] | None = None,
        success: Callable[[Any], Any] | None = None,
        models: Mapping[str, Any] | None = None,
    ) -> Cell:
        """This simulator with mocks for one notebook cell. Display it to get the panel.

        `mocks` start switched on. Running the cell again takes their new definitions and keeps the
        toggles. They also hold for plain `sim.step()` and `sim.run()` in that cell.
        `success(run)` is what the panel's experiments count, and `models` are those, by name,
        that its experiments offer as a change.
        """
        return Cell(self._lifetime, self._core.cells.make(name, mocks, success, models))

    def _adopt(self, core: Core, journal: Path | None = None) -> None:
        self._core, self._lifetime = core, Lifetime(core)
        if journal is not None:
            core.keep_journal(journal)

    def _cell_mocks(self) -> MockTable | None:
        scope = self._core.cells.current()
        return None if scope is None else scope.mocks

    def _around(self, core: Core) -> Self:
        core.cells.copy_from(self._core.cells)
        fork = type(self).__new__(type(self))
        fork._adopt(core)  # noqa: SLF001
        return fork

    def _repr_mimebundle_(self, **_: Any) -> Any:
        scope = self._core.cells.current()
        cell = self.cell() if scope is None else Cell(self._lifetime, scope)
        return display.mimebundle(cell)


def replayed(
    kind: type[S],
    recording: Readable,
    agent: object,
    model: Model | None = None,
    real_tools: bool | Sequence[object] = False,
    *,
    repeats: RepeatPolicy | None,
    allow_real: bool = True,
    runner: RunnerName = "thread",
    journal: Path | None = None,
    allow_effects: object = False,
    prepare: Callable[[Core], None] = lambda core: None,
) -> S:
    """Return a simulator at the recording's first call. `prepare` is as on `resumed`."""
    check_policy(repeats)
    subject, replay = plan_replay(recording, agent, model, real_tools)
    loop, about = portal_for_runner(runner), capture(recording.metadata)
    core = Core(subject, loop, repeats, allow_real, about, replay, agent, None, None, allow_effects)
    prepare(core)
    sim = kind.__new__(kind)
    sim._adopt(core, journal)  # noqa: SLF001
    sim._send(Begin(), Caller())  # noqa: SLF001
    if isinstance(subject.adapter, Program) and not replay.real_tools:
        core.session.checked.parent = to_compare_with(snapshot_of(recording, agent), subject)
    return sim


def resumed(
    kind: type[S],
    past: Snapshot | None,
    agent: object,
    to: Destination,
    metadata: Mapping[str, Any] | None = None,
    *,
    repeats: RepeatPolicy | None,
    allow_real: bool,
    runner: RunnerName = "thread",
    journal: Path | None = None,
    user: SimulatedUser | None = None,
    seed: object = None,
    allow_effects: object = False,
    is_edited: bool = False,
    prepare: Callable[[Core], None] = lambda core: None,
) -> S:
    """Return a simulator that has gone through `past`, or with none, has only the changes of `to`.

    `prepare` is called before any of the agent's code runs.
    """
    check_policy(repeats)
    subject, loop = subject_of(agent), portal_for_runner(runner)
    about = capture(metadata or {}) | {"agent": subject.adapter.name}
    sim = kind.__new__(kind)
    core = Core(subject, loop, repeats, allow_real, about, None, agent, user, seed, allow_effects)
    prepare(core)
    sim._adopt(core, journal)  # noqa: SLF001
    fork = Fork(past or snapshot_of(Recording(())), to, fits=True, is_edited=is_edited)
    sim._send(fork, Caller())  # noqa: SLF001
    return sim
