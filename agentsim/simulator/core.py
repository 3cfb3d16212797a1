"""A simulator's parts and their lifetime. Nothing here refers to the object that a user holds."""

import asyncio
import atexit
import contextlib
import os
import time
import uuid
import weakref
from dataclasses import replace
from functools import partial
from typing import Any

from agentsim.adapters.watching import watch_imports
from agentsim.engine.adapter import Adapter, ProgramLike
from agentsim.engine.commands import Answer, Run, Start, Step
from agentsim.engine.functions import in_thread
from agentsim.engine.gate import Listeners, Settings
from agentsim.engine.past import Past, before_the_last
from agentsim.engine.replay import ReplayOptions
from agentsim.engine.responders import RerunRefused
from agentsim.engine.runners import Job, NestedRunner, Runner
from agentsim.engine.session import Session, Subject
from agentsim.engine.users import SimulatedUser
from agentsim.errors import AgentSimError, StateError, UsageError, logger
from agentsim.formats.journal import Journal
from agentsim.log.tree import Turn
from agentsim.mocks.catalog import Catalog
from agentsim.mocks.scopes import Caller
from agentsim.mocks.table import MockTable
from agentsim.repeats.policy import RepeatPolicy
from agentsim.simulator.cell_scopes import CellScopes
from agentsim.simulator.commands import Aim, Back, Close, Command, Edit, Fork, Reset, Rewind
from agentsim.simulator.decisions import Decisions
from agentsim.simulator.heading import Goal, Heading
from agentsim.simulator.redefined import Redefined
from agentsim.simulator.resuming import fitted
from agentsim.simulator.sandbox import subject_of
from agentsim.simulator.travel import Destination, LeftRun

_EXIT_WAIT = 10.0
_open: "weakref.WeakSet[Core]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)


class Core:
    """The async methods run on the runner's loop."""

    def __init__(
        self,
        subject: Subject,
        runner: Runner,
        repeats: RepeatPolicy | None,
        allow_real: bool,
        metadata: dict[str, Any],
        replay: ReplayOptions | None = None,
        agent: object = None,
        user: SimulatedUser | None = None,
        seed: object = None,
    ) -> None:
        watch_imports()
        if not isinstance(user, SimulatedUser | None):
            raise UsageError(f"user must be a SimulatedUser, not {user!r:.60}.")
        adapter = subject.adapter
        self.agent = agent
        """What the user gave, for an exported test to import."""
        self.runner, self.replay, self.metadata = runner, replay, metadata
        catalog = Catalog(adapter.tools, adapter.lists_all_tools, adapter.is_agent)
        _follow(catalog, adapter)
        listeners = Listeners()
        if not allow_real:
            catalog.check_all_reachable()
        self.settings = Settings(
            catalog, MockTable(catalog, listeners), listeners, repeats, allow_real, user
        )
        self.cells = CellScopes(lambda: MockTable(catalog, listeners))
        self.session = Session(subject, self.settings, replay, _or_fresh(seed))
        self.branches: tuple[LeftRun, ...] = ()
        self.decisions = Decisions()
        """Those of the runs that this one was forked or rewound from."""
        self._journal: Journal | None = None
        self._unchanged_at: int | None = None
        """The log's length after a plain rewind: until it grows, a branch has all of this run."""
        self._moving = asyncio.Lock()
        self.heading = Heading(runner, self._go_to)
        self.redefined = Redefined(catalog)
        _open.add(self)

    @property
    def adapter(self) -> Adapter:
        return self.session.subject.adapter

    def keep_journal(self, path: str | os.PathLike[str]) -> None:
        self._journal = Journal(path, self.metadata)
        self._attach(self._journal)

    def _attach(self, journal: Journal, replaces: bool = False) -> None:
        gate = self.session.gate

        def append() -> None:
            try:
                journal.catch_up()
            except Exception as error:  # The command raises it: a framework might swallow it.
                gate.fail(error)

        journal.follow(gate.book.events, gate.book.requests, gate.book.asides, replaces)
        gate.book.on_write = append

    def twin(self, agent: object = None, seed: object = None, keeps_replay: bool = True) -> "Core":
        """The same agent and settings with an empty log, and copies of the simulator's mocks."""
        settings = self.settings
        twin = Core(
            self._subject_for(agent),
            self.runner,
            settings.repeats,
            settings.allow_real,
            dict(self.metadata),
            self.replay if agent is None and keeps_replay else None,
            self.agent if agent is None else agent,
            settings.user,
            seed,
        )
        if twin.adapter is self.adapter:
            twin.settings.catalog.add(settings.catalog.entries)
        elif agent is None:  # Another of the same, whose tools have other owners.
            twin.settings.catalog.add(replace(e, owner=None) for e in settings.catalog.entries)
        twin.settings.mocks.copy_from(settings.mocks)
        twin.decisions = self.decisions
        return twin

    def _subject_for(self, agent: object) -> Subject:
        if agent is None and not self.session.subject.is_sandboxed:
            return self.session.subject
        return subject_of(self.agent if agent is None else agent)

    async def execute(self, command: Command, caller: Caller) -> list[str]:
        """Returns what the caller is to be warned of."""
        if self.heading.goal is not None and not isinstance(command, Aim | Close):
            await self.heading.arrival()
        match command:
            case Fork():
                await self._fork(command, caller)
            case Aim(destination):
                async with self._moving if self.heading.goal is None else contextlib.nullcontext():
                    self._aim(destination, caller)
            case Back():
                await self.execute(Aim(), caller)
                await self.heading.arrival()
            case Rewind() | Reset() | Edit():
                async with self._moving:
                    await self._travel(command, caller)
            case Close():
                await self._close()
            case _:
                if self.session.gate.book.unlogged.reopened and self._retries(command):
                    await self.rebuild(caller)
                await self.session.execute(command, caller)
        gate = self.session.gate
        warnings, gate.warnings = list(gate.warnings), {}
        return warnings

    async def _fork(self, command: Fork, caller: Caller) -> None:
        destination = command.destination
        try:
            parent = command.parent
            snapshot = destination.source or (
                parent.snapshot() if isinstance(parent, Session) else parent
            )
            snapshot = fitted(snapshot, self.adapter) if command.fits else snapshot
            self.decisions = self.decisions.with_those_in(snapshot.events)
            past, later = destination.route(snapshot)
            await self.session.catch_up(past, caller, later)
        except BaseException:
            await self._close()
            raise

    def _aim(self, destination: Destination | None, caller: Caller) -> None:
        gate, last = self.session.gate, self.heading.goal
        self._refuse_if_closed()
        source = last.source if last else self.session.snapshot()
        if destination is not None:
            source = destination.source or source
            goal = Goal(source, *destination.route(source), caller)
        elif (past := before_the_last(source, last.past if last else None)) is not None:
            goal = Goal(source, past, [], caller, is_back=True)
        else:
            return
        self.heading.aim(goal, at_once=not gate.quiet)  # A running call is cancelled on arrival.
        gate.halt()

    async def _go_to(self, goal: Goal) -> None:
        async with self._moving:
            try:
                self._refuse_if_closed()
                seed = None if goal.is_back else _or_fresh(None)
                await self._replace_session(goal.past, goal.later, goal.caller, seed=seed)
                self.heading.reached = goal
            except RerunRefused as refusal:
                if not goal.is_back:
                    raise
                await self._travel(Rewind(Destination(refusal.step)), goal.caller)  # over all of it
            finally:
                self.settings.listeners()

    def _refuse_if_closed(self) -> None:
        if self.session.gate.closed:
            raise StateError("This simulator is closed, but it can still be forked.")

    async def _travel(self, command: Rewind | Reset | Edit, caller: Caller) -> None:
        session = self.session
        self._refuse_if_closed()
        match command:
            case Reset():
                await self._replace_session(None, [], caller)
            case Rewind():
                await self._rewind(command, caller)
            case Edit(arguments, call):
                step = session.choose(call)[0].step
                if not session.gate.quiet:
                    raise StateError(
                        "Another call is running. Wait for it, or stop() it, and then edit."
                    )
                await self._start_afresh(Destination(arguments=arguments, edited_step=step), caller)

    async def _rewind(self, command: Rewind, caller: Caller) -> None:
        destination, agent = command.destination, command.agent
        if destination.changes or agent is not None:
            self.refuse_changes_to_a_recording(agent)
        snapshot = destination.source or self.session.snapshot()
        subject = None if agent is None else await in_thread(partial(subject_of, agent))
        past, later = destination.route(fitted(snapshot, subject.adapter) if subject else snapshot)
        is_new = destination.edits or destination.changes or agent is not None
        before = self.replay
        self.replay = None if destination.changes or subject else before
        try:
            seed = _or_fresh(command.seed)
            await self._replace_session(past, later, caller, is_new, True, subject, seed)
        except BaseException:
            self.replay = before
            raise
        self.agent = self.agent if agent is None else agent

    def refuse_changes_to_a_recording(self, agent: object) -> None:
        if self.agent is None and agent is None:
            raise UsageError("A replay with no agent has nothing to change. Give agent= too.")

    def _retries(self, command: Command) -> bool:
        """Whether it may release a model call whose failure has unwound the agent's code."""
        if isinstance(command, Step | Answer):
            reopened = self.session.gate.book.unlogged.reopened
            return any(call.step in reopened for call in self.session.choose(command.call))
        return isinstance(command, Run) and command.say is None

    async def rebuild(self, caller: Caller) -> None:
        """Bring a new conversation to the present, if nothing waits for a failed call any more."""
        await self.heading.arrival()
        async with self._moving:
            # A gather lets out only the first failure, so another may surface in the new run.
            while (gate := self.session.gate).book.unlogged.reopened and not gate.closed:
                await gate.until(lambda: self.session.gate.quiet)
                await self._start_afresh(Destination(), caller)

    async def _start_afresh(self, present: Destination, caller: Caller) -> None:
        """The run stays as it reads, and so do the breakpoints that it has passed."""
        stopped_at = {step for step, call in self.session.gate.calls.items() if call.stopped_at}
        past, later = present.route(self.session.snapshot())
        past.keeps_sources = True
        await self._replace_session(past, later, caller, True, leaves_branch=present.edits)
        for step, call in self.session.gate.calls.items():
            call.stopped_at = step in stopped_at

    async def _replace_session(
        self,
        past: Past | None,
        later: list[Turn],
        caller: Caller,
        is_new: bool = False,
        leaves_branch: bool = True,
        subject: Subject | None = None,
        seed: object = None,
    ) -> None:
        """If that fails, nothing has changed. `is_new`: no branch has all of the new run."""
        old = self.session
        old.gate.halt()
        if subject is None and old.subject.is_sandboxed:
            subject = await in_thread(partial(subject_of, self.agent))
        seed = old.gate.seed if seed is None else seed
        new = Session(subject or old.subject, self.settings, self.replay, seed)
        try:
            await (
                new.execute(Start(), caller) if past is None else new.catch_up(past, caller, later)
            )
        except BaseException:
            await new.close()
            raise
        self.session, self.heading.reached = new, None
        if subject is not None:
            _follow(self.settings.catalog, subject.adapter)
        await old.close(replaced=True)
        self.decisions = self.decisions.with_those_in(old.gate.book.events)
        leaves_branch &= len(old.gate.book.events) not in (0, self._unchanged_at)
        if leaves_branch:
            self.branches += (LeftRun(old.snapshot(), self.metadata),)
        self._unchanged_at = None if is_new else len(new.gate.book.events)
        new.gate.changed()
        if self._journal is not None:
            old.gate.book.on_write = None
            self._attach(self._journal, replaces=not leaves_branch)
            self._journal.catch_up()

    async def _close(self) -> None:
        self.heading.give_up()
        async with self._moving:
            _open.discard(self)
            try:
                await self.session.close()
            finally:
                await self.settings.resources.release_all()
                if self._journal is not None:
                    self._journal.close()

    def close_soon(self) -> Job[None] | None:
        """For a simulator that was dropped, or is still open at exit."""
        with contextlib.suppress(StateError):
            if not self.session.gate.closed:
                return self.runner.submit(self.close_quietly())
        return None

    async def close_quietly(self) -> None:
        try:
            await self._close()
        except AgentSimError as error:
            logger.warning("%s", error)


def _or_fresh(seed: object) -> object:
    if not isinstance(seed, int | str | None):
        raise UsageError(f"A seed is a whole number or text, not {seed!r:.60}.")
    return uuid.uuid4().hex if seed is None else seed


def _follow(catalog: Catalog, adapter: Adapter) -> None:
    catalog.follow(adapter.tools, adapter.lists_all_tools, adapter.is_agent)
    if isinstance(adapter, ProgramLike):
        catalog.may_turn_up = adapter.may_have_tool


@atexit.register
def _close_all() -> None:
    """Servers that toolsets started must not outlive the process."""
    deadline = time.monotonic() + _EXIT_WAIT
    cores, jobs = list(_open), []
    for core in cores:
        if not isinstance(core.runner, NestedRunner):
            jobs.append(core.close_soon())
        elif not core.runner.loop.is_closed():
            with contextlib.suppress(Exception):
                core.runner.block(core.close_quietly())
    for job in filter(None, jobs):
        job.wait(max(0.0, deadline - time.monotonic()))
