"""A simulator's parts and their lifetime. Nothing here refers to the object that a user holds."""

import asyncio
import atexit
import contextlib
import os
import time
import uuid
import weakref
from collections.abc import Coroutine
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from agentsim.adapters.watching import watch_imports
from agentsim.engine.playback.cursor import Replay
from agentsim.engine.playback.cut import Cut, Snapshot, before_the_last
from agentsim.engine.resolve import RerunRefused
from agentsim.engine.settings import Listeners, Settings, effects_in
from agentsim.engine.users import SimulatedUser
from agentsim.errors import AgentSimError, StateError, UsageError, logger
from agentsim.formats.journal import Journal
from agentsim.log.tree import Turn
from agentsim.mocks.catalog import Catalog
from agentsim.mocks.scopes import Caller
from agentsim.mocks.table import MockTable
from agentsim.repeats.policy import RepeatPolicy
from agentsim.runtime.adapter import Adapter, ProgramLike
from agentsim.runtime.commands import Answer, Decide, Pause, Run, Step, Stop
from agentsim.runtime.loop import NestedPortal
from agentsim.runtime.portal import Job, Portal
from agentsim.runtime.resources import Resources
from agentsim.runtime.session import Session, Subject
from agentsim.runtime.threads import in_thread
from agentsim.simulator.cell_scopes import CellScopes
from agentsim.simulator.commands import (
    Back,
    Begin,
    Close,
    Command,
    Edit,
    Fork,
    Reset,
    Rewind,
    RewindSoon,
)
from agentsim.simulator.control_run import check_replays_alike, compare_with_parent
from agentsim.simulator.decisions import Decisions
from agentsim.simulator.pending_rewind import Goal, PendingRewind
from agentsim.simulator.redefined import Redefined
from agentsim.simulator.resuming import fitted
from agentsim.simulator.sandbox import subject_of
from agentsim.simulator.travel import Destination, LeftRun

T = TypeVar("T")

_EXIT_WAIT = 10.0
_HALTING = (Pause, Stop, Reset, Rewind, RewindSoon)
_open: "weakref.WeakSet[Core]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)


class Core:
    """A simulator's settings and its present session. The async methods run on its loop."""

    def __init__(
        self,
        subject: Subject,
        portal: Portal,
        repeats: RepeatPolicy | None,
        allow_real: bool,
        metadata: dict[str, Any],
        replay: Replay | None = None,
        agent: object = None,
        user: SimulatedUser | None = None,
        seed: object = None,
        allow_effects: object = False,
    ) -> None:
        watch_imports()
        if not isinstance(user, SimulatedUser | None):
            raise UsageError(f"user must be a SimulatedUser, not {user!r:.60}.")
        adapter = subject.adapter
        self.agent = agent
        """What the user gave, for an exported test to import."""
        self.portal, self.replay, self.metadata = portal, replay, metadata
        catalog = Catalog(adapter.tools, adapter.lists_all_tools, adapter.is_agent)
        _follow(catalog, adapter)
        listeners = Listeners()
        if not allow_real:
            catalog.check_all_reachable()
        self.settings = Settings(
            catalog, MockTable(catalog, listeners.notify), listeners, repeats, allow_real, user
        )
        self.settings.allow_effects = effects_in(allow_effects)
        self.cells = CellScopes(lambda: MockTable(catalog, listeners.notify))
        self._resources = Resources()
        self.session = Session(subject, self.settings, self._resources, _or_fresh(seed))
        self._given_seed, self._fresh_draws = seed, 0
        self.halts = 0
        """How many commands have come that call off a run or a play which has yet to start."""
        self.branches: tuple[LeftRun, ...] = ()
        self.decisions = Decisions()
        """The approvals of the runs that this one was forked or rewound from."""
        self._journal: Journal | None = None
        self._unchanged_at: int | None = None
        """The log's length after a plain rewind: until it grows, a branch has all of this run."""
        self._moving = asyncio.Lock()
        self.pending_rewind = PendingRewind(portal, self._go_to)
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
        """Return the same agent and settings with an empty log, and with copies of the mocks."""
        settings = self.settings
        twin = Core(
            self._subject_for(agent),
            self.portal,
            settings.repeats,
            settings.allow_real,
            dict(self.metadata),
            self.replay if agent is None and keeps_replay else None,
            self.agent if agent is None else agent,
            settings.user,
            seed,
            settings.allow_effects,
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
        """Carry out a command, and return what the caller is to be warned of."""
        self.halts += isinstance(command, _HALTING)
        if self.pending_rewind.goal is not None and not isinstance(command, RewindSoon | Close):
            await self.pending_rewind.arrival()
        match command:
            case Begin():
                await self.session.start(caller, None, (), self.replay)
            case Fork():
                await self._fork(command, caller)
            case RewindSoon(destination):
                async with (
                    self._moving if self.pending_rewind.goal is None else contextlib.nullcontext()
                ):
                    self._aim(destination, caller)
            case Back():
                await self.execute(RewindSoon(), caller)
                await self.pending_rewind.arrival()
            case Rewind() | Reset() | Edit():
                async with self._moving:
                    await self._travel(command, caller)
            case Close():
                await self._close()
            case Pause() | Stop():
                await self.session.execute(command, caller)
                compare_with_parent(self.session)
            case _:
                async with self._moving:  # A run that is being replaced must release nothing more.
                    pass
                if self.session.needs_a_rewind and self._retries(command):
                    await self.rewind_to_retry(caller)
                await self.session.execute(command, caller)
                compare_with_parent(self.session)
        gate = self.session.gate
        warnings, gate.warnings = list(gate.warnings.values()), {}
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
            cut, later = destination.route(snapshot)
            to_check = None if command.is_edited else snapshot
            await self._start(self.session, caller, cut, later, to_check, cut.ends_live)
        except BaseException:
            await self._close()
            raise

    def _aim(self, destination: Destination | None, caller: Caller) -> None:
        gate, last = self.session.gate, self.pending_rewind.goal
        self._refuse_if_closed()
        source = last.cut.source if last else self.session.snapshot()
        if destination is not None:
            source = destination.source or source
            goal = Goal(*destination.route(source), caller)
        elif (cut := before_the_last(source, last.cut if last else None)) is not None:
            goal = Goal(cut, [], caller, is_back=True)
        else:
            return
        self.pending_rewind.aim(
            goal, at_once=not gate.quiet
        )  # A running call is cancelled on arrival.
        gate.halt()

    async def _go_to(self, goal: Goal) -> None:
        async with self._moving:
            try:
                self._refuse_if_closed()
                seed = None if goal.is_back else _or_fresh(None)
                await self._replace_session(
                    goal.cut, goal.later, goal.caller, seed=seed, to_check=goal.cut.source
                )
                self.pending_rewind.reached = goal
            except RerunRefused as refusal:
                if not goal.is_back:
                    raise
                await self._travel(Rewind(Destination(refusal.step)), goal.caller)  # over all of it
            finally:
                self.settings.listeners.notify()

    async def _start(
        self,
        session: Session,
        caller: Caller,
        cut: Cut | None,
        later: list[Turn],
        to_check: Snapshot | None,
        ends_live: bool = False,
    ) -> None:
        """`to_check` is the run that `cut` comes from, which has to pass the control."""
        start = partial(session.start, caller, cut, later, self.replay)
        if to_check is None:
            await start()
            return
        control = check_replays_alike(to_check, session.subject, self.settings, caller, ends_live)
        if session.gate.has_own_process and not ends_live:
            unchecked = await _beside(control, start())  # Two processes, and both are sealed.
        else:
            unchecked = await control
            await start()
        session.checked.parent = unchecked

    def _refuse_if_closed(self) -> None:
        if self.session.gate.closed:
            raise StateError("This simulator is closed, but it can still be forked.")

    async def _travel(self, command: Rewind | Reset | Edit, caller: Caller) -> None:
        session = self.session
        self._refuse_if_closed()
        match command:
            case Reset(draws_afresh):
                await self._replace_session(None, [], caller, seed=self._next_seed(draws_afresh))
            case Rewind():
                await self._rewind(command, caller)
            case Edit(arguments, call):
                step = session.choose(call)[0].step
                if not session.gate.quiet:
                    raise StateError(
                        "Another call is running. Wait for it, or stop() it, and then edit."
                    )
                await self._start_afresh(Destination(arguments=arguments, edited_step=step), caller)

    def _next_seed(self, draws_afresh: bool) -> object:
        if self._given_seed is None or not draws_afresh:
            return _or_fresh(self._given_seed)
        self._fresh_draws += 1
        return f"{self._given_seed}/{self._fresh_draws}"

    async def _rewind(self, command: Rewind, caller: Caller) -> None:
        destination, agent = command.destination, command.agent
        if destination.changes or agent is not None:
            self.refuse_changes_to_a_recording(agent)
        snapshot = destination.source or self.session.snapshot()
        subject = None if agent is None else await in_thread(partial(subject_of, agent))
        cut, later = destination.route(fitted(snapshot, subject.adapter) if subject else snapshot)
        to_check = snapshot if agent is None else None
        is_new = destination.edits or destination.changes or agent is not None
        before = self.replay
        self.replay = None if destination.changes or subject else before
        try:
            seed = _or_fresh(command.seed)
            await self._replace_session(cut, later, caller, is_new, True, subject, seed, to_check)
        except BaseException:
            self.replay = before
            raise
        self.agent = self.agent if agent is None else agent
        if command.seed is not None:
            self._given_seed, self._fresh_draws = command.seed, 0

    def refuse_changes_to_a_recording(self, agent: object) -> None:
        if self.agent is None and agent is None:
            raise UsageError("A replay with no agent has nothing to change. Give agent= too.")

    def _retries(self, command: Command) -> bool:
        """Return whether it releases a call. In a turn that has failed, no code waits for any."""
        if isinstance(command, Step | Answer | Decide):
            self.session.choose(command.call)  # A mistake must not cost a rewind.
            return True
        return isinstance(command, Run) and command.say is None

    async def rewind_to_retry(self, caller: Caller) -> None:
        """Bring a new conversation to the present, if nothing waits for a failed call any more."""
        await self.pending_rewind.arrival()
        async with self._moving:
            # A gather lets out only the first failure, so another may surface in the new run.
            while self.session.needs_a_rewind and not (gate := self.session.gate).closed:
                await gate.until(lambda: self.session.gate.quiet)
                await self._start_afresh(Destination(), caller)

    async def _start_afresh(self, present: Destination, caller: Caller) -> None:
        """The run stays as it reads, with its pauses at breakpoints and its sync tools."""
        old = self.session.gate
        open_steps = set(old.calls)
        cut, later = present.route(snapshot := self.session.snapshot())
        cut = replace(cut, keeps_sources=True)
        await self._replace_session(
            cut, later, caller, True, leaves_branch=present.edits, to_check=snapshot
        )
        new = self.session.gate
        # Only here are their effects in a world that goes on.
        if not (new.is_sandboxed or new.has_own_process):
            new.unfinished = {
                s: body for s, body in old.unfinished.items() if s != present.edited_step
            }
        new.pauses.carry_on_from(old.pauses, open_steps)
        new.changed()

    async def _replace_session(
        self,
        cut: Cut | None,
        later: list[Turn],
        caller: Caller,
        is_new: bool = False,
        leaves_branch: bool = True,
        subject: Subject | None = None,
        seed: object = None,
        to_check: Snapshot | None = None,
    ) -> None:
        """If that fails, nothing has changed. `is_new`: no branch has all of the new run."""
        old = self.session
        old.gate.halt()
        if subject is None and old.subject.is_sandboxed:
            subject = await in_thread(partial(subject_of, self.agent))
        seed = old.gate.seed if seed is None else seed
        new = Session(subject or old.subject, self.settings, self._resources, seed)
        try:
            await self._start(new, caller, cut, later, to_check)
        except BaseException:
            await new.close()
            raise
        self.session, self.pending_rewind.reached = new, None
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
        self.pending_rewind.give_up()
        async with self._moving:
            _open.discard(self)
            try:
                await self.session.close()
            finally:
                await self._resources.release_all()
                if self._journal is not None:
                    self._journal.close()

    def close_soon(self) -> Job[None] | None:
        """Close a simulator that was dropped, or is still open at exit."""
        with contextlib.suppress(StateError):
            if not self.session.gate.closed:
                return self.portal.submit(self.close_quietly())
        return None

    async def close_quietly(self) -> None:
        try:
            await self._close()
        except AgentSimError as error:
            logger.warning("%s", error)


async def _beside(first: Coroutine[Any, Any, T], other: Coroutine[Any, Any, None]) -> T:
    """Await both at once. If both fail, it is the first whose error is raised."""
    task = asyncio.create_task(other)
    try:
        result = await first
        await task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    return result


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
        if not isinstance(core.portal, NestedPortal):
            jobs.append(core.close_soon())
        elif not core.portal.loop.is_closed():
            with contextlib.suppress(Exception):
                core.portal.block(core.close_quietly())
    for job in filter(None, jobs):
        job.wait(max(0.0, deadline - time.monotonic()))
