"""One run: an agent's conversation behind a gate, and the commands that move it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from time import time
from typing import Any, Literal, NamedTuple

from agentsim.engine import threads
from agentsim.engine.adapter import Adapter
from agentsim.engine.breakpoints import as_condition
from agentsim.engine.calls import Decision, PendingCall
from agentsim.engine.catch_up import catch_up
from agentsim.engine.commands import Answer, Command, Decide, Pause, Run, Say, Start, Step, Stop
from agentsim.engine.drivers import Releaser, held
from agentsim.engine.gate import Gate, Settings
from agentsim.engine.past import Past, Snapshot
from agentsim.engine.replay import Replay, ReplayOptions
from agentsim.engine.responders import respond
from agentsim.engine.state import Call, Plan
from agentsim.engine.turns import CANCEL_GRACE, Turns
from agentsim.errors import DivergenceError, StateError
from agentsim.log.events import USER, Event
from agentsim.log.names import name_of, names_tool
from agentsim.log.replies import as_reply
from agentsim.log.tree import Turn
from agentsim.mocks.scopes import Caller

Status = Literal["idle", "paused", "running", "aborted", "failed", "diverged", "closed"]

_SETTLE = 3.0  # Past this, a stopped command returns with the agent still between calls.


class Subject(NamedTuple):
    """What one run is of."""

    adapter: Adapter
    world: Any = None
    is_sandboxed: bool = False


class Session:
    """Commands run on the runner's loop. The properties may be read from any thread."""

    def __init__(
        self, subject: Subject, settings: Settings, replay: ReplayOptions | None, seed: object
    ) -> None:
        self.subject, adapter = subject, subject.adapter
        self.gate = Gate(settings, replay and Replay(replay))
        self.gate.is_sandboxed, self.gate.seed = subject.is_sandboxed, seed
        self.turns = Turns(adapter, self.gate)
        self.hold_up: str | None = None
        """Why the last command left a call pending, if it was not asked to."""
        self._adapter = adapter
        self._waiting: dict[asyncio.Timeout, object] = {}
        """Each command in progress, with what marks the calls that it has released."""
        self._replaced = False

    @property
    def status(self) -> Status:
        gate, replay, over = self.gate, self.gate.replay, not self.turns.in_progress
        if gate.closed:
            return "closed"
        if replay and (replay.stuck or (replay.options.real_tools and replay.divergences and over)):
            return "diverged"
        if not over and (gate.drivers or not gate.quiet):
            return "running"
        if self.error is not None:
            return "failed"
        if not over:
            return "paused"
        return "aborted" if self.turns.aborted else "idle"

    @property
    def error(self) -> BaseException | None:
        failures = (call.failure for call in self.gate.open_calls("pending"))
        return self.turns.crash or next(filter(None, failures), None)

    @property
    def rerun_by_a_retry(self) -> list[str]:
        """The tools whose own code a model's failure has ended, so that it has to run again."""
        tools, gate = [], self.gate
        for step in gate.book.unlogged.reopened.copy():
            call = gate.calls.get(step)
            while call is not None and (call := call.parent) is not None:
                tools += [] if call.target.delegates else [call.tool or ""]
        return tools

    async def execute(self, command: Command, caller: Caller) -> None:
        match command:
            case Pause():
                self.gate.halt()
            case Stop():
                await self._stop()
            case _:
                async with self._in_progress() as token:
                    await self._move(command, caller, token)

    async def _move(self, command: Command, caller: Caller, token: object) -> None:
        match command:
            case Start():
                if not self.turns.in_progress and not self.gate.calls:
                    self.turns.begin_upcoming(caller)
                await self.gate.until(lambda: not self.gate.busy)
            case Say():
                await self._say(command, caller)
            case Step():
                await self._step(command, caller, token)
            case Answer():
                await self._answer(command, caller, token)
            case Decide():
                await self._decide(command, caller, token)
            case Run():
                await self._run(command, caller, token)

    async def _say(self, command: Say, caller: Caller) -> None:
        self._refuse_if_stuck()
        if self.turns.asks_the_user:
            await self._answer(Answer(command.text), caller, None)
            return
        if refusal := self.turns.refusal:
            raise StateError(refusal)
        if self.status == "failed":
            await self.turns.abandon()
        if self.turns.in_progress:
            raise StateError(
                "A turn is in progress. Finish it with run(), or start again with reset()."
            )
        if self.gate.replay is not None and not self.gate.replay.options.live:
            raise StateError(
                "The recording has ended. Replay it with model= or agent= to say more."
            )
        said = Event(kind="message", step=0, turn=0, agent=USER, text=command.text, time=time())
        self.turns.begin(said, caller)
        await self.gate.until(lambda: not self.gate.busy)

    async def _step(self, command: Step, caller: Caller, token: object) -> None:
        gate, timeout = self.gate, command.timeout
        await self.check_mocks(caller)
        if self.turns.awaits_start:
            self.turns.begin(None, caller)
            await gate.until(lambda: not gate.busy, timeout)
            return
        await gate.until(lambda: not gate.busy, timeout)
        if command.call is None and not gate.open_calls("pending") and not gate.quiet:
            await gate.until(self._at_rest, timeout)
            return
        for call in self.choose(command.call):
            plan = respond(gate, call, caller)
            if isinstance(plan, Plan):
                self.hold_up, plan.released_by = None, token
                await self._release(call, plan, timeout)
                return
            self.hold_up = self.hold_up or held(call, plan)

    async def _release(self, call: Call, plan: Plan, timeout: float | None) -> None:
        gate = self.gate

        def held_up() -> bool:
            return call.at_work and not call.can_go_on

        def done() -> bool:
            if call.plan is plan and call.state == "running" and not gate.closed:
                pending = gate.open_calls("pending")
                return not gate.busy and (held_up() or any(c.is_inside(call) for c in pending))
            return self._at_rest()

        gate.release(call, plan)
        await gate.until(done, timeout)
        if held_up():
            self.hold_up = (
                f"Step {call.step} ({call.tool or 'the model'}) is released, and goes on after "
                "the pending sync call that blocks the program's event loop."
            )

    async def _answer(self, command: Answer, caller: Caller, token: object) -> None:
        gate, value = self.gate, command.value
        await gate.until(lambda: not gate.busy)
        call = self.choose(command.call)[0]
        if call.needs_approval:
            raise StateError(f"Step {call.step} ({call.tool}) needs approve() or reject() first.")
        if isinstance(value, type) and issubclass(value, Exception):
            value = value()
        if call.tool is None and not isinstance(value, Exception):
            shape = call.asking and call.asking.shape
            value = shape(as_reply(value)) if shape else as_reply(value)
        gate.release(call, Plan("manual", caller.context, value, released_by=token))
        await gate.until(lambda: call.state != "running" and not gate.busy)

    async def _decide(self, command: Decide, caller: Caller, token: object) -> None:
        gate = self.gate
        await gate.until(lambda: not gate.busy)
        calls = self.choose(command.call, waiting_for_approval=True)
        if not calls[0].needs_approval:
            raise StateError(f"{calls[0].view()!r} needs no approval. Use step() or answer().")
        decision = Decision(command.approved, command.reason)
        gate.release(calls[0], Plan("manual", caller.context, decision, released_by=token))
        await gate.until(lambda: not calls[0].needs_approval and not gate.busy)

    async def _run(self, command: Run, caller: Caller, token: object) -> None:
        gate, say = self.gate, command.say
        if say is not None and not gate.settings.catalog.complete:
            await self._say(say, caller)  # Its first model call may show more tools.
            self._raise_fault()
            say = None
        elif say is None and self.turns.awaits_start:
            self.turns.begin(None, caller)
            await gate.until(lambda: not gate.busy)
        until = await as_condition(command, self._adapter, gate.settings)
        if say is not None:
            await self.check_mocks(caller)  # before the message is logged
            await self._say(say, caller)
            self._raise_fault()
        if not self.turns.in_progress:
            self._refuse_if_stuck()
            return
        await self.check_mocks(caller)
        releaser = Releaser(gate, caller, until, command.max_steps, token)
        gate.drivers.append(releaser)
        try:
            for call in gate.open_calls("pending"):
                if not releaser.halted:
                    releaser.offer(call)
            await releaser.drive()
        finally:
            releaser.halted, gate.book.holds_back = True, False
            gate.drivers.remove(releaser)
            gate.book.flush()
        self.hold_up = releaser.reason if gate.calls else None

    async def _stop(self) -> None:
        # Halting the drivers is not enough: a run that waits for a toolset to open has none yet.
        for limit in self._waiting:
            if limit.when() is None:
                limit.reschedule(0)
        self.gate.halt()
        await self._interrupt(spared=())

    async def _interrupt(self, spared: Iterable[object]) -> None:
        """Make running calls pending again, but not those that the `spared` commands released."""
        gate, others = self.gate, list(spared)
        calls = gate.calls.values()
        own = [c for c in calls if c.at_work and c.plan and c.plan.released_by not in others]
        for call in own:
            call.cancel("interrupt")
        await gate.until(lambda: not any(call.at_work for call in own), CANCEL_GRACE)

    @contextlib.asynccontextmanager
    async def _in_progress(self) -> AsyncIterator[object]:
        """A Stop cancels the block, and the code after it goes on."""
        self.refuse_if_closed()
        self.hold_up, limit, token = None, asyncio.timeout(None), object()
        try:
            async with limit:
                self._waiting[limit] = token
                try:
                    yield token
                except asyncio.CancelledError:
                    if any(
                        c.plan and c.plan.released_by is token for c in self.gate.calls.values()
                    ):
                        await self._interrupt(t for t in self._waiting.values() if t is not token)
                    raise
                finally:
                    del self._waiting[limit]
                    self.gate.changed()
        except TimeoutError:
            if not limit.expired():
                raise
            await self.gate.until(lambda: not self.gate.busy, _SETTLE)
        self._raise_fault()

    async def catch_up(self, past: Past, caller: Caller, later: Iterable[Turn]) -> None:
        """Go through `past` again. The `later` turns then come by themselves."""
        await catch_up(self.gate, self.turns, past, caller)
        if self.gate.replay is None:
            self.turns.upcoming.extend(later)
        await self.execute(Start(), caller)

    def snapshot(self) -> Snapshot:
        book = self.gate.book
        book.flush()
        upcoming, changes = tuple(self.turns.upcoming), tuple(self.gate.changes.all)
        return Snapshot(book.log(), book.unlogged.copy(), book.last_step + 1, upcoming, changes)

    async def close(self, replaced: bool = False) -> None:
        if self.gate.closed:
            return
        self.gate.closed, self._replaced = True, replaced
        self.gate.halt()
        try:
            await self.turns.close()
        finally:
            threads.end_idle()
            self.gate.changed()

    def choose(self, which: object, waiting_for_approval: bool = False) -> list[Call]:
        """The pending calls that `which` points at: a call, a step, a tool, or None for all."""
        self.refuse_if_closed()
        pending = self.gate.open_calls("pending")
        if not pending:
            self._refuse_if_stuck()
            running = self.turns.in_progress
            advice = "Wait for the running call." if running else "Start a turn with say(text)."
            raise StateError(f"No call is pending. {advice}")
        if waiting_for_approval:
            pending.sort(key=lambda call: not call.needs_approval)
        if which is None:
            return pending
        if isinstance(which, PendingCall):
            chosen = [call for call in pending if call.view() == which]
        elif isinstance(which, int):
            chosen = [call for call in pending if call.step == which]
        else:
            chosen = [call for call in pending if names_tool(name_of(which), call.agent, call.tool)]
        if not chosen:
            listed = ", ".join(repr(call.view()) for call in pending)
            raise StateError(f"{which!r:.200} is not pending. These are: {listed}")
        return chosen[:1]

    def refuse_if_closed(self) -> None:
        if self._replaced:
            raise StateError("The run was rewound or reset while this command waited. Try again.")
        if self.gate.closed:
            raise StateError("This simulator is closed. Its log can still be read, and forked.")

    def _refuse_if_stuck(self) -> None:
        if (replay := self.gate.replay) is not None and replay.stuck:
            raise DivergenceError(
                f"{replay.divergences[0]} A recorded model cannot react to that. "
                "Rewind, or replay with model= or agent= to carry on live."
            )

    def _raise_fault(self) -> None:
        fault, self.gate.fault = self.gate.fault, None
        if fault is not None:
            raise fault

    def _at_rest(self) -> bool:
        gate = self.gate
        return gate.closed or (not gate.busy and (bool(gate.open_calls("pending")) or gate.quiet))

    async def check_mocks(self, caller: Caller) -> None:
        settings = self.gate.settings
        catalog, keys = settings.catalog, caller.keys(settings.mocks)
        if not catalog.complete and not all(catalog.knows(key) for key, _ in keys):
            catalog.add(await self._adapter.find_tools(settings.resources))
        for key, agent in keys:
            catalog.check(key, agent, final=True)
        if not settings.allow_real:
            catalog.check_all_reachable()
