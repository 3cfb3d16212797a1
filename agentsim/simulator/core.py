"""A simulator's parts and their lifetime. Nothing here refers to the object that a user holds."""

import asyncio
import atexit
import contextlib
import logging
import os
import time
import weakref
from typing import Any

from agentsim.engine.adapter import Adapter
from agentsim.engine.gate import Listeners, Settings
from agentsim.engine.prefix import Prefix, Snapshot
from agentsim.engine.replay import Script
from agentsim.engine.runners import Job, NestedRunner, Runner
from agentsim.engine.session import Session
from agentsim.errors import AgentSimError, StateError
from agentsim.formats.journal import Journal
from agentsim.log.tree import Turn
from agentsim.mocks.catalog import Catalog
from agentsim.mocks.scopes import Caller
from agentsim.mocks.table import Mocks
from agentsim.repeats.policy import RepeatPolicy
from agentsim.simulator.cell_scopes import CellScopes
from agentsim.simulator.travel import Branch, Destination

logger = logging.getLogger("agentsim")

_EXIT_WAIT = 10.0
_open: "weakref.WeakSet[Core]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)


class Core:
    """The async methods run on the runner's loop."""

    def __init__(
        self,
        adapter: Adapter,
        runner: Runner,
        repeats: RepeatPolicy | None,
        allow_real: bool,
        metadata: dict[str, Any],
        script: Script | None = None,
        agent: object = None,
    ) -> None:
        self.agent = agent
        """What the user gave, for an exported test to import."""
        self.adapter, self.runner, self.script, self.metadata = adapter, runner, script, metadata
        catalog = Catalog(adapter.tools, adapter.lists_all_tools, adapter.is_agent)
        listeners = Listeners()
        if not allow_real:
            catalog.check_all_reachable()
        self.settings = Settings(catalog, Mocks(catalog, listeners), listeners, repeats, allow_real)
        self.cells = CellScopes(lambda: Mocks(catalog, listeners))
        self.session = Session(adapter, self.settings, script)
        self.branches: tuple[Branch, ...] = ()
        self._journal: Journal | None = None
        self._unchanged_at: int | None = None
        """The log's length after a plain rewind: until it grows, a branch has all of this run."""
        self._moving = asyncio.Lock()
        _open.add(self)

    def keep_journal(self, path: str | os.PathLike[str]) -> None:
        self._journal = Journal(path, self.metadata)
        self._attach(self._journal)

    def _attach(self, journal: Journal) -> None:
        journal.follow(self.session.gate.events)
        self.session.gate.on_log = journal.catch_up

    def twin(self) -> "Core":
        """The same agent and settings with an empty log, and copies of the simulator's mocks."""
        settings = self.settings
        twin = Core(
            self.adapter,
            self.runner,
            settings.repeats,
            settings.allow_real,
            dict(self.metadata),
            self.script,
            self.agent,
        )
        twin.settings.catalog.add(settings.catalog.entries)
        settings.mocks._copy_to(twin.settings.mocks)
        return twin

    async def fork_from(self, parent: "Core", destination: Destination, caller: Caller) -> None:
        try:
            await _catch_up(self.session, parent._source(destination), destination, caller)
        except BaseException:
            await self.close()
            raise

    async def rewind(self, destination: Destination | None, caller: Caller) -> None:
        """Go to `destination`, or with None to the start. If that fails, nothing has changed."""
        async with self._moving:
            old = self.session
            if old.closed:
                raise StateError("This simulator is closed, but it can still be forked.")
            old.gate.halt()
            new = Session(self.adapter, self.settings, self.script)
            try:
                if destination is None:
                    await new.start(caller)
                else:
                    await _catch_up(new, self._source(destination), destination, caller)
            except BaseException:
                await new.close()
                raise
            self.session = new
            await old.close(replaced=True)
            if old.gate.events and len(old.gate.events) != self._unchanged_at:
                self.branches += (Branch(old.snapshot(), self.metadata),)
            edited = destination is not None and destination.edits
            self._unchanged_at = None if edited else len(new.gate.events)
            new.gate.changed()
            if self._journal is not None:
                old.gate.on_log = None
                self._attach(self._journal)
                self._journal.catch_up()

    async def close(self) -> None:
        async with self._moving:
            _open.discard(self)
            try:
                await self.session.close()
            finally:
                await self.settings.resources.release_all()

    def close_soon(self) -> Job[None] | None:
        """For a simulator that was dropped, or is still open at exit."""
        with contextlib.suppress(StateError):
            if not self.session.closed:
                return self.runner.submit(self._close_quietly())
        return None

    async def _close_quietly(self) -> None:
        try:
            await self.close()
        except AgentSimError as error:
            logger.warning("%s", error)

    def _source(self, destination: Destination) -> Snapshot:
        branch = destination.branch
        return branch._snapshot if isinstance(branch, Branch) else self.session.snapshot()


async def _catch_up(
    session: Session, snapshot: Snapshot, destination: Destination, caller: Caller
) -> None:
    prefix: Prefix = destination.prefix_of(snapshot)
    later = [*prefix.tree.turns[len(prefix.turns) :], *snapshot.upcoming]
    if not destination.later_messages and prefix.at < snapshot.next_step:
        later = []
    await session.catch_up(prefix, caller, [Turn(turn.message) for turn in later])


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
                core.runner.block(core._close_quietly())
    for job in filter(None, jobs):
        job.wait(max(0.0, deadline - time.monotonic()))
