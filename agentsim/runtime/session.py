"""One run: an agent's conversation behind a gate, and the commands that move it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from time import time
from typing import Any, Literal, NamedTuple

from agentsim.engine.breakpoints import calls_tool
from agentsim.engine.call import Call, FunctionCall, ModelCall, Plan, label
from agentsim.engine.playback.cursor import Playback, Replay
from agentsim.engine.playback.cut import Checked, Cut, Snapshot
from agentsim.engine.playback.effects import PastEffects
from agentsim.engine.releaser import Releaser
from agentsim.engine.resolve import resolve
from agentsim.engine.settings import Settings
from agentsim.engine.targets import Decision, PendingCall
from agentsim.errors import DivergenceError, StateError
from agentsim.log.asides import evidence_in
from agentsim.log.events import USER, Event
from agentsim.log.names import name_of
from agentsim.log.replies import as_reply
from agentsim.log.same_calls import run_id
from agentsim.log.tree import Turn
from agentsim.mocks.scopes import Caller
from agentsim.runtime.adapter import Adapter, OwnProcess, has_own_process
from agentsim.runtime.catch_up import catch_up
from agentsim.runtime.commands import Answer, Command, Decide, Pause, Run, Say, Start, Step, Stop
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.portal import CANCEL_GRACE
from agentsim.runtime.resources import Resources
from agentsim.runtime.turns import Turns
from agentsim.runtime.until import as_condition
from agentsim.runtime.waiting import AsyncGate

Status = Literal["idle", "paused", "running", "aborted", "failed", "diverged", "closed"]


class Subject(NamedTuple):
    """What one run is of."""

    adapter: Adapter
    world: Any = None
    is_sandboxed: bool = False


class Session:
    """Commands run on the runner's loop. The properties may be read from any thread."""

    def __init__(
        self, subject: Subject, settings: Settings, resources: Resources, seed: object
    ) -> None:
        self.subject = subject
        self.gate = AsyncGate(settings, resources, seed, subject.is_sandboxed)
        self.gate.has_own_process = has_own_process(subject.adapter)
        self.gate.kept[Session] = self
        self.turns = Turns(subject.adapter, self.gate)
        self.hold_up: str | None = None
        """Why the last command left a call pending, if not for `until` or a breakpoint."""
        self._waiting: dict[asyncio.Timeout, object] = {}
        """Each command in progress, with what marks the calls that it has released."""
        self._replaced = False
        self.checked = Checked()

    @property
    def status(self) -> Status:
        gate, playback, over = self.gate, self.gate.playback, not self.turns.in_progress
        if gate.closed:
            return "closed"
        if playback.is_stuck or (playback.real_tools and playback.divergences and over):
            return "diverged"
        if not over and (gate.drivers or not gate.quiet):
            return "running"
        if self.error is not None:
            return "failed"
        if not over:
            return "paused"
        return "aborted" if self.turns.aborted else "idle"

    @property
    def world(self) -> Any:
        own = self.turns.own_process
        return own.world() if own and self.subject.world is None else self.subject.world

    @property
    def error(self) -> BaseException | None:
        return self.gate.refusal or self.turns.crash or next(iter(self._failures.values()), None)

    @property
    def errors(self) -> dict[int, BaseException]:
        """What the calls have raised, by step."""
        return self.gate.book.objects.errors | self._failures

    @property
    def _failures(self) -> dict[int, BaseException]:
        pending = self.gate.open_calls("pending")
        return {c.step: c.failure for c in pending if isinstance(c, ModelCall) and c.failure}

    @property
    def not_played(self) -> str | None:
        """Why a tool call is pending again, if the model that plays its tool gave no result."""
        calls = (c for c in self.gate.open_calls("pending") if isinstance(c, FunctionCall))
        return next(filter(None, (call.not_played for call in calls)), None)

    @property
    def needs_a_rewind(self) -> bool:
        """Whether calls are pending for which no code waits any more."""
        return bool(self.gate.failures.to_retry) or self.gate.is_cut_off

    @property
    def rerun_by_a_retry(self) -> list[str]:
        """The tools whose own code a model's failure has ended, so that it has to run again."""
        tools = []
        for failed in map(self.gate.calls.get, self.gate.failures.to_retry.copy()):
            outer = failed.parent if failed else None
            while outer is not None:
                tools += [] if outer.target.delegates else [outer.tool]
                outer = outer.parent
        return tools

    @property
    def runs_the_current_code(self) -> bool:
        """Whether the caller is the agent itself, or one of its tools, mocks or models."""
        invocation, call = Invocation.current(), Invocation.current_call()
        is_ours = invocation is not None and invocation.keep(Session, lambda: None) is self
        return is_ours and (call is None or call.is_open)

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
        if (replay := self.gate.playback.replay) is not None and not replay.live:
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
            if command.may_release is not None and not command.may_release(call):
                return
            plan = resolve(gate, call, caller)
            if isinstance(plan, Plan):
                self.hold_up, plan.released_by = None, token
                await self._release(call, plan, timeout)
                return
            self.hold_up = self.hold_up or plan.explain(call)

    async def _release(self, call: Call, plan: Plan, timeout: float | None) -> None:
        gate = self.gate

        def held_up() -> bool:
            return call.is_working and not gate.can_go_on(call)

        def done() -> bool:
            if call.plan is plan and call.state == "running" and not gate.closed:
                pending = gate.open_calls("pending")
                return not gate.busy and (held_up() or any(c.is_inside(call) for c in pending))
            return self._at_rest()

        gate.release(call, plan)
        await gate.until(done, timeout)
        if held_up():
            self.hold_up = (
                f"{label(call)} is released, and goes on after the pending sync call that blocks "
                "the program's event loop."
            )

    async def _answer(self, command: Answer, caller: Caller, token: object) -> None:
        gate, value = self.gate, command.value
        await gate.until(lambda: not gate.busy)
        call = self.choose(command.call)[0]
        if _needs_approval(call):
            raise StateError(f"{label(call)} needs approve() or reject() first.")
        if isinstance(value, type) and issubclass(value, Exception):
            value = value()
        if isinstance(call, ModelCall) and not isinstance(value, Exception):
            check = call.target.check_reply
            value = check(as_reply(value)) if check else as_reply(value)
        gate.release(call, Plan("manual", caller.context, value, released_by=token))
        await gate.until(lambda: call.state != "running" and not gate.busy)

    async def _decide(self, command: Decide, caller: Caller, token: object) -> None:
        gate = self.gate
        await gate.until(lambda: not gate.busy)
        call = max(self.choose(command.call), key=_needs_approval)
        if not _needs_approval(call):
            raise StateError(f"{call.view()!r} needs no approval. Use step() or answer().")
        decision = Decision(command.approved, command.reason)
        gate.release(call, Plan("manual", caller.context, decision, released_by=token))
        await gate.until(lambda: not _needs_approval(call) and not gate.busy)

    async def _run(self, command: Run, caller: Caller, token: object) -> None:
        gate, say = self.gate, command.say
        if say is not None and not gate.settings.catalog.complete:
            await self._say(say, caller)  # Its first model call may show more tools.
            self._raise_fault()
            say = None
        elif say is None and self.turns.awaits_start:
            self.turns.begin(None, caller)
            await gate.until(lambda: not gate.busy)
        until = await self._where_to_pause(command)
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
            await gate.drive(releaser)
            if not releaser.halted:  # Otherwise a later command may have had its say.
                self.hold_up = releaser.reason if gate.calls else None
        finally:
            releaser.halted, gate.book.holds_back = True, False
            gate.drivers.remove(releaser)
            gate.book.flush()

    async def _where_to_pause(self, command: Run) -> Callable[[Call], object] | None:
        gate = self.gate
        if command.obeys_breakpoints:
            return gate.hits_breakpoint
        until = await as_condition(command, gate.settings.catalog, self._find_tools)
        return None if until is None else partial(gate.pauses.meets_until, until)

    async def _stop(self) -> None:
        # Halting the drivers is not enough: a run that waits for a toolset to open has none yet.
        for limit in self._waiting:
            if limit.when() is None:
                limit.reschedule(0)
        self.gate.halt()
        if (process := self.turns.own_process) is None or self.gate.is_cut_off:
            await self._interrupt(spared=())
        else:
            await self._stop_a_script(process)

    async def _stop_a_script(self, process: OwnProcess) -> None:
        """A request can be taken back. A tool, or code that comes to no call, has to be ended."""
        gate = self.gate
        gate.is_cut_off = any(c.is_working and _is_the_scripts(c) for c in gate.running)
        await self._interrupt(spared=())
        await gate.until(lambda: gate.is_cut_off or not gate.busy, CANCEL_GRACE)
        if gate.is_cut_off or gate.busy:
            await process.cut_off(is_in_a_call=gate.is_cut_off)
            await gate.until(lambda: not gate.busy, CANCEL_GRACE)

    async def _interrupt(self, spared: Iterable[object]) -> None:
        """Make running calls pending again, but not those that the `spared` commands released."""
        gate, others = self.gate, list(spared)
        working = (call for call in gate.running if call.is_working)
        own = [call for call in working if call.plan and call.plan.released_by not in others]
        for call in own:
            gate.running[call].stop("interrupt")
        await gate.until(lambda: not any(call.is_working for call in own), CANCEL_GRACE)

    @contextlib.asynccontextmanager
    async def _in_progress(self) -> AsyncIterator[object]:
        """A Stop cancels the block, and the code after it goes on."""
        self.refuse_if_closed()
        self._raise_fault()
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
            await self.gate.until(lambda: not self.gate.busy, CANCEL_GRACE)
        self._raise_fault()

    async def start(
        self, caller: Caller, cut: Cut | None, later: Iterable[Turn], replay: Replay | None
    ) -> None:
        """Go through the past in `cut`, if any. The `later` turns then come by themselves."""
        if cut is not None:
            await catch_up(self.gate, self.turns, cut, replay, caller)
        elif replay is not None:
            self.gate.playback = Playback(replay=replay)
            self.gate.past = PastEffects(None, replay, self.gate.is_sandboxed)
            self.gate.ancestors = (run_id(replay.recording.events),)
            self.turns.upcoming.extend(replay.recording.turns)
        if replay is None:
            self.turns.upcoming.extend(later)
        self.checked = Checked(evidence_in(self.gate.book.asides))
        try:
            await self.execute(Start(), caller)
        except DivergenceError as divergence:
            if cut is not None:
                raise
            # The replay is there to look at, so its first step raises this.
            self.gate.fault = divergence

    def snapshot(self) -> Snapshot:
        gate, book, playback = self.gate, self.gate.book, self.gate.playback
        book.flush()
        return Snapshot(
            events=(log := book.log()),
            next_step=book.last_step + 1,
            agent=self.subject.adapter.name,
            objects=book.objects.copy(),
            upcoming=tuple(self.turns.upcoming),
            changes=tuple(gate.changes.all),
            divergences=tuple(playback.divergences),
            recorded=frozenset(playback.came_up - playback.unrecorded),
            checked=self.checked,
            ancestors=tuple(dict.fromkeys([run_id(log), *gate.ancestors])),
        )

    async def close(self, replaced: bool = False) -> None:
        if self.gate.closed:
            return
        self.gate.closed, self._replaced = True, replaced
        self.gate.halt()
        try:
            await self.turns.close()
        finally:
            self.gate.changed()

    def choose(self, which: object) -> list[Call]:
        """Return the pending calls that `which` means: a call, a step, a tool, or None for all."""
        self.refuse_if_closed()
        pending = self.gate.open_calls("pending")
        if not pending:
            self._refuse_if_stuck()
            running = self.turns.in_progress
            advice = "Wait for the running call." if running else "Start a turn with say(text)."
            raise StateError(f"No call is pending. {advice}")
        if which is None:
            return pending
        if isinstance(which, PendingCall):
            chosen = [call for call in pending if call.view() == which]
        elif isinstance(which, int):
            chosen = [call for call in pending if call.step == which]
        else:
            chosen = [call for call in pending if calls_tool(call, name_of(which))]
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
        if (playback := self.gate.playback).is_stuck:
            raise DivergenceError(
                f"{playback.divergences[0]} A recorded model cannot react to that. "
                "Rewind, or replay with model= or agent= to carry on live."
            )

    def _raise_fault(self) -> None:
        fault, self.gate.fault = self.gate.refusal or self.gate.fault, None
        if fault is not None:
            raise fault

    def _at_rest(self) -> bool:
        gate = self.gate
        return gate.closed or (not gate.busy and (bool(gate.open_calls("pending")) or gate.quiet))

    async def check_mocks(self, caller: Caller) -> None:
        settings = self.gate.settings
        catalog, keys = settings.catalog, caller.keys(settings.mocks)
        if not catalog.complete and not all(catalog.knows(key) for key, _ in keys):
            await self._find_tools()
        for key, agent in keys:
            catalog.check(key, agent, final=True)
        if not settings.allow_real:
            catalog.check_all_reachable()

    async def _find_tools(self) -> None:
        self.gate.settings.catalog.add(await self.subject.adapter.find_tools(self.gate.resources))


def _is_the_scripts(call: Call) -> bool:
    return call.kind == "tool" and call.plan is not None and call.plan.runs_body


def _needs_approval(call: Call) -> bool:
    return isinstance(call, FunctionCall) and call.needs_approval
