"""One branch of a run: an agent's conversation behind a gate, and the commands that move it."""

import asyncio
import contextlib
import dataclasses
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from time import time
from typing import Any, Literal

from agentsim.engine.adapter import Adapter
from agentsim.engine.calls import Call, NoOutput, PendingCall, Plan, TurnAborted
from agentsim.engine.drivers import CatchUp, Run, held
from agentsim.engine.gate import Gate, Settings
from agentsim.engine.invocation import Invocation, Tracks
from agentsim.engine.outcomes import explain
from agentsim.engine.planning import plan
from agentsim.engine.prefix import Prefix, Snapshot
from agentsim.engine.replay import Replay, Script, Track
from agentsim.engine.stops import Stops
from agentsim.errors import AgentSimError, DivergenceError, StateError, format_traceback
from agentsim.log.events import USER, Event
from agentsim.log.names import name_of, names_tool
from agentsim.log.replies import as_reply
from agentsim.log.tree import Turn
from agentsim.mocks.scopes import Caller

Status = Literal["idle", "paused", "running", "aborted", "failed", "diverged", "closed"]

_CANCEL_GRACE = 3.0  # for code that ignores being cancelled


class Session:
    """Commands run on the runner's loop. The properties may be read from any thread."""

    def __init__(self, adapter: Adapter, settings: Settings, script: Script | None = None) -> None:
        self.gate = Gate(settings, Replay(script) if script else None)
        self.stops = Stops(self.gate)
        self.closed = False
        self.hold_up: str | None = None
        """Why the last command left a call pending, if it was not asked to."""
        self.upcoming: deque[Turn] = deque(script.tree.turns if script else ())
        """User messages that come by themselves."""
        self._adapter = adapter
        self._conversation = adapter.start()
        self._turn: asyncio.Task[None] | None = None
        self._root: Invocation | None = None
        self._crash: BaseException | None = None
        self._abandoning = False
        self._commands: list[object] = []
        self._replaced = False

    @property
    def status(self) -> Status:
        gate, replay = self.gate, self.gate.replay
        if self.closed:
            return "closed"
        over = self._turn is None
        if replay and (replay.stuck or (replay.script.real_tools and replay.divergences and over)):
            return "diverged"
        if not over and (gate.drivers or not gate.quiet):
            return "running"
        if self.error is not None:
            return "failed"
        if not over:
            return "paused"
        return "aborted" if self._root is not None and self._root._aborted else "idle"

    @property
    def error(self) -> BaseException | None:
        failures = (call.failure for call in self.gate.open_calls("pending"))
        return self._crash or next(filter(None, failures), None)

    async def say(self, text: str, caller: Caller) -> None:
        await self._prepare_for_message()
        async with self._command():
            self._begin(Turn(self._message(text)), caller)
            await self.gate.until(lambda: not self.gate.busy)

    async def step(self, which: object, caller: Caller, timeout: float | None) -> None:
        gate, token = self.gate, object()
        async with self._command(token):
            await self._check_mocks(caller)
            await gate.until(lambda: not gate.busy, timeout)
            if which is None and not gate.open_calls("pending") and not gate.quiet:
                await gate.until(self._at_rest, timeout)
                return
            for call in self.choose(which):
                planned = plan(gate, call, caller)
                if isinstance(planned, Plan):
                    self.hold_up, planned.released_by = None, token
                    await self._release(call, planned, timeout)
                    return
                self.hold_up = self.hold_up or held(call, planned)

    async def answer(self, value: Any, which: object, caller: Caller) -> None:
        async with self._command():
            await self.gate.until(lambda: not self.gate.busy)
            call = self.choose(which)[0]
            if call.tool is None:
                value = as_reply(value)
            elif isinstance(value, type) and issubclass(value, Exception):
                value = value()
            self.gate.release(call, Plan("manual", caller.context, value))
            await self.gate.until(lambda: call.state != "running" and not self.gate.busy)

    async def run(
        self,
        text: str | None,
        caller: Caller,
        until: Callable[[Call], object] | None,
        max_steps: int | None,
    ) -> None:
        gate = self.gate
        if text is not None:
            if gate.settings.catalog.complete:
                await self._check_mocks(caller)  # before the message is logged
            await self.say(text, caller)
        run = Run(gate, caller, until, max_steps)
        async with self._command(run):
            if self._turn is None:
                self._refuse_if_stuck()
                return
            await self._check_mocks(caller)
            gate.drivers.append(run)
            try:
                for call in gate.open_calls("pending"):
                    if not run.halted:
                        run.offer(call)
                await gate.until(lambda: gate.quiet or self.closed)
            finally:
                run.halted = True
                gate.drivers.remove(run)
            self.hold_up = run.reason if gate.calls else None

    async def stop(self) -> None:
        self.stops.end_all()
        self.gate.halt()
        await self._interrupt()

    async def _interrupt(self, command: object = None) -> None:
        """Make running calls pending again: all, or those that no other `command` is waiting on."""
        gate = self.gate
        others = [] if command is None else [c for c in self._commands if c is not command]
        own = [
            c
            for c in gate.calls.values()
            if c.at_work and c.plan and c.plan.released_by not in others
        ]
        for call in own:
            call.cancel("interrupt")
        await gate.until(lambda: not any(call.at_work for call in own), _CANCEL_GRACE)

    async def start(self, caller: Caller) -> None:
        """Begin the first of the upcoming turns, if no turn is in progress."""
        async with self._command():
            if self._turn is None:
                self._continue(caller)
            await self.gate.until(lambda: not self.gate.busy)

    async def catch_up(self, prefix: Prefix, caller: Caller, later: Iterable[Turn]) -> None:
        """Go through `prefix` again. The `later` turns then come by themselves."""
        gate, driver = self.gate, CatchUp(self.gate, prefix, caller)
        gate.prefix = prefix
        gate.drivers.append(driver)
        try:
            for turn in prefix.turns:
                await self._abandon_turn()
                if turn.message is not None:
                    gate.take_back_steps(turn.message.step)
                self._begin(turn, caller, original=Track(turn.items))
                await driver.run()
                self._raise_fault()
            came = [call.view() for call in gate.open_calls("pending")]
            instead = explain(self._crash) if self._crash else "the end of the turn"
            prefix.check_complete(", ".join(map(repr, came)) or instead)
        finally:
            gate.prefix = None
            gate.drivers.remove(driver)
        if gate.replay is None:
            self.upcoming.extend(later)
        await self.start(caller)

    def snapshot(self) -> Snapshot:
        gate = self.gate
        return Snapshot(
            tuple(gate.events), gate.unlogged.copy(), gate.last_step + 1, tuple(self.upcoming)
        )

    async def close(self, replaced: bool = False) -> None:
        if self.closed:
            return
        self.closed, self._replaced = True, replaced
        self.gate.halt()
        try:
            await self._abandon_turn()
            await self._conversation.close()
        finally:
            self.gate.changed()

    @contextlib.asynccontextmanager
    async def _command(self, token: object = None) -> AsyncIterator[None]:
        self.refuse_if_closed()
        self.hold_up = None
        async with self.stops.scope():
            self._commands.append(token or self)
            try:
                yield
            except asyncio.CancelledError:
                if token is not None:
                    await self._interrupt(token)
                raise
            finally:
                self._commands.remove(token or self)
                self.gate.changed()
        self._raise_fault()

    def _raise_fault(self) -> None:
        fault, self.gate.fault = self.gate.fault, None
        if fault is not None:
            raise fault

    def refuse_if_closed(self) -> None:
        if self._replaced:
            raise StateError("The run was rewound or reset while this command waited. Try again.")
        if self.closed:
            raise StateError("This simulator is closed. Its log can still be read, and forked.")

    def _refuse_if_stuck(self) -> None:
        if (replay := self.gate.replay) is not None and replay.stuck:
            raise DivergenceError(
                f"{replay.divergences[0]} A recorded model cannot react to that. "
                "Rewind, or replay with model= or agent= to carry on live."
            )

    def _at_rest(self) -> bool:
        gate = self.gate
        return self.closed or (not gate.busy and (bool(gate.open_calls("pending")) or gate.quiet))

    async def _release(self, call: Call, planned: Plan, timeout: float | None) -> None:
        def done() -> bool:
            if call.plan is planned and call.state == "running" and not self.closed:
                pending = self.gate.open_calls("pending")
                return not self.gate.busy and any(other.is_inside(call) for other in pending)
            return self._at_rest()

        self.gate.release(call, planned)
        await self.gate.until(done, timeout)

    def choose(self, which: object) -> list[Call]:
        """The pending calls that `which` points at: a call, a step, a tool, or None for all."""
        self.refuse_if_closed()
        pending = self.gate.open_calls("pending")
        if not pending:
            self._refuse_if_stuck()
            advice = "Wait for the running call." if self._turn else "Start a turn with say(text)."
            raise StateError(f"No call is pending. {advice}")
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

    async def _check_mocks(self, caller: Caller) -> None:
        settings = self.gate.settings
        catalog, keys = settings.catalog, caller.keys(settings.mocks)
        if not catalog.complete and not all(catalog.knows(key) for key, _ in keys):
            catalog.add(await self._adapter.find_tools(settings.resources))
        for key, agent in keys:
            catalog.check(key, agent, final=True)
        if not settings.allow_real:
            catalog.check_all_reachable()

    async def _prepare_for_message(self) -> None:
        self.refuse_if_closed()
        self._refuse_if_stuck()
        if self._turn is not None and self.status == "failed":
            await self._abandon_turn()
        if self._turn is not None:
            raise StateError(
                "A turn is in progress. Finish it with run(), or start again with reset()."
            )
        if self.gate.replay is not None and not self.gate.replay.script.live:
            raise StateError(
                "The recording has ended. Replay it with model= or agent= to say more."
            )

    def _message(self, text: str) -> Event:
        return Event(kind="message", step=0, turn=0, agent=USER, text=text, time=time())

    def _begin(self, turn: Turn, caller: Caller, original: Track | None = None) -> None:
        gate, replay, message = self.gate, self.gate.replay, turn.message
        recorded = self.upcoming.popleft() if self.upcoming else None
        if message is not None:
            gate.turn += 1
            step = gate.last_step + 1 if original is None else message.step
            message = dataclasses.replace(message, step=step, turn=gate.turn)
            gate.log([message, *gate.detect(message)])
        track = None
        if replay is not None and recorded is not None:
            replay.more_turns = bool(self.upcoming)
            if message and recorded.message and message.text != recorded.message.text:
                replay.leave(
                    message.step, "the user's message", recorded.message.text, message.text
                )
            track = Track(recorded.items)
        self._crash = None
        root = Invocation(gate, self._adapter.name, None, Tracks(original, track), caller.context)
        if self._root is not None:
            root.agent = self._root.agent  # A handoff lasts.
        self._root = root
        gate.invocations.add(root)  # Busy from now, not only once its task has started.
        self._turn = asyncio.get_running_loop().create_task(
            self._play(root, (message.text or "") if message else "", caller),
            context=caller.context.copy(),
        )
        self._turn.add_done_callback(lambda task: self._end(task, root))
        gate.changed()  # The first call may be long in coming, as when a server has to start.

    async def _play(self, root: Invocation, text: str, caller: Caller) -> None:
        with root._alive():
            try:
                await self._conversation.turn(text, root)
            except GeneratorExit:
                raise
            except BaseException as error:
                if not (
                    self._abandoning or root._aborted or isinstance(error, TurnAborted | NoOutput)
                ):
                    self._crashed(root, error)
            else:
                replay, track = self.gate.replay, root._tracks.recorded
                if replay and replay.following and track and track.first_left():
                    root._leave_recording(self.gate.last_step, "the end of the turn")
            self._end(asyncio.current_task(), root)
            if self.gate.prefix is None and not self._abandoning and self._crash is None:
                self._continue(caller)

    def _end(self, task: asyncio.Task[Any] | None, root: Invocation) -> None:
        self.gate.invocations.discard(root)
        if self._turn is task:
            self._turn = None
            self.gate.changed()

    def _crashed(self, root: Invocation, error: BaseException) -> None:
        self._crash = error
        root._log("error", text=explain(error), is_error=True, traceback=format_traceback(error))
        if isinstance(error, AgentSimError) and self.gate.prefix is None:
            self.gate.fail(error)

    def _continue(self, caller: Caller) -> None:
        replay = self.gate.replay
        if self.upcoming and not self.closed and not (replay and replay.stuck):
            self._begin(self.upcoming[0], caller)

    async def _abandon_turn(self) -> None:
        if (turn := self._turn) is None:
            return
        self._abandoning = True
        try:
            for call in self.gate.calls.values():
                call.expect_cancellation()
            turn.cancel()
            await asyncio.wait([turn], timeout=_CANCEL_GRACE)
            # A framework may leave the tasks that it made for its calls behind.
            strays = {call.task for call in self.gate.calls.values() if call.task} - {turn}
            for task in strays:
                task.cancel()
            if strays:
                await asyncio.wait(strays, timeout=_CANCEL_GRACE)
        finally:
            self._abandoning = False
