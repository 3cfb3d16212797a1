"""Play, pause, speed and breakpoints. The panel's buttons call these, and so can any program."""

import contextvars
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, replace

from agentsim.engine.call import Call, FunctionCall, ModelCall
from agentsim.engine.targets import PendingCall
from agentsim.errors import UsageError
from agentsim.log.names import name_of, suggest
from agentsim.mocks.scopes import Caller
from agentsim.runtime.breakpoints import calls_tool
from agentsim.runtime.commands import Pause, Predicate, Run, Step
from agentsim.runtime.portal import Job
from agentsim.runtime.waiting import AsyncGate
from agentsim.simulator.controls import Controls, cell_mocks_of, core_of
from agentsim.simulator.core import Core

SLOWEST, FASTEST = 0.1, 1000.0


@dataclass(frozen=True)
class Breakpoints:
    """Where to pause: before these tools, after a tool's failure, before a repeated call."""

    tools: frozenset[str] = frozenset()
    error: bool = False
    repeat: bool = False

    def reason_to_pause(self, call: Call) -> str | None:
        if isinstance(call, FunctionCall):
            if self.repeat and call.repeat is not None:
                return f"Breakpoint: step {call.step} is a repeat."
            if any(calls_tool(call, name) for name in self.tools):
                return f"Breakpoint: step {call.step} calls {call.tool}."
        elif isinstance(call, ModelCall):
            if self.repeat and call.after_repeat is not None:
                return f"Breakpoint: step {call.after_repeat.step} was a repeat."
            if self.error and call.after_error:
                return f"Breakpoint: a tool failed before step {call.step}."
        return None


@dataclass
class _Dials:
    speed: float = 2.0
    breakpoints: Breakpoints = Breakpoints()


_dials: "weakref.WeakKeyDictionary[Core, _Dials]" = weakref.WeakKeyDictionary()


class _Playing:
    """A driver that releases nothing. As one, it is halted by whatever halts a run."""

    def __init__(self, dials: _Dials) -> None:
        self._dials = dials
        self.halted = False
        self.reason: str | None = None

    @property
    def takes_more(self) -> bool:
        return not self.halted

    def offer(self, call: Call) -> None:
        if not call.stopped_at:
            call.breakpoint = self.reason = self._dials.breakpoints.reason_to_pause(call)
            self.halted = call.stopped_at = self.reason is not None


class Player:
    """Drives a simulator or a cell in the background.

    All the players of one simulator share its speed and breakpoints. Each uses the mocks of the
    cell that it was made for, and no `mock_tools` block.
    """

    def __init__(self, controls: Controls) -> None:
        self._controls, self._core = controls, core_of(controls)  # A dropped simulator closes.
        self._mocks = cell_mocks_of(controls)
        self._dials = _dials.setdefault(self._core, _Dials())
        self._runs = 0

    @property
    def driving(self) -> bool:
        """Whether a play or a run of this very player is in progress."""
        return self._runs > 0

    @property
    def playing(self) -> bool:
        drivers = tuple(self._core.session.gate.drivers)
        return any(isinstance(driver, _Playing) and not driver.halted for driver in drivers)

    @property
    def speed(self) -> float:
        """Calls a second."""
        return self._dials.speed

    @speed.setter
    def speed(self, speed: float) -> None:
        if not isinstance(speed, int | float) or not SLOWEST <= speed <= FASTEST:
            raise UsageError(
                f"speed is from {SLOWEST:g} to {FASTEST:g} calls a second, not {speed!r:.40}."
            )
        self._dials.speed = speed
        self._core.settings.listeners.notify()

    @property
    def breakpoints(self) -> Breakpoints:
        return self._dials.breakpoints

    def break_on(
        self,
        *,
        tools: Iterable[object] | None = None,
        error: bool | None = None,
        repeat: bool | None = None,
    ) -> None:
        """Replace the breakpoints of each kind that is given. They hold at once, even mid-run."""
        now = self.breakpoints
        self._dials.breakpoints = replace(
            now,
            tools=now.tools if tools is None else self._tool_names(tools),
            error=now.error if error is None else error,
            repeat=now.repeat if repeat is None else repeat,
        )
        self._core.settings.listeners.notify()

    def play(self) -> Job[None]:
        """Release one call after another at `speed`, until a breakpoint or the end of the turn."""
        return self._core.portal.submit(self._play())

    def run(self) -> Job[None]:
        """As `play`, but at full speed and with parallel calls side by side."""
        return self._core.portal.submit(self._run())

    def pause(self) -> Job[None]:
        """Release no more calls. Those that are running go on to their end."""
        return self._core.portal.submit(self._pause())

    def caller(self) -> Caller:
        # A fresh context: a widget's callback runs in that of whichever cell ran last.
        return Caller(self._mocks, contextvars.Context())

    def _tool_names(self, tools: Iterable[object]) -> frozenset[str]:
        catalog = self._core.settings.catalog
        names = frozenset(map(name_of, [tools] if isinstance(tools, str) else tools))
        for name in names:
            if catalog.complete and not catalog.knows(name):
                hint = suggest(name, (entry.name for entry in catalog.entries))
                raise UsageError(f"Cannot pause before {name!r}: there is no such tool. {hint}")
        return names

    async def _pause(self) -> None:
        await self._core.execute(Pause(), self.caller())

    async def _run(self, max_steps: int = 1000) -> None:
        core, reasons = self._core, []
        await self._pause()  # It takes over from a play.
        shown = _paused_at(core.session.gate)

        def breaks_at(call: PendingCall) -> bool:
            held = core.session.gate.calls[call.step]
            if call.step != shown and (why := self.breakpoints.reason_to_pause(held)):
                reasons.append(why)
                held.breakpoint = why
            return bool(reasons)

        self._runs += 1
        try:
            await core.execute(Run(None, Predicate(breaks_at), max_steps), self.caller())
        finally:
            self._runs -= 1
        if reasons:
            core.session.hold_up = reasons[0]
            core.session.gate.changed()

    async def _play(self) -> None:
        await self._core.rewind_to_retry(self.caller())
        session = self._core.session
        session.refuse_if_closed()
        if self.playing:
            return
        shown = _paused_at(session.gate)
        if session.turns.awaits_start:
            await session.execute(Step(), self.caller())
        gate, driver = session.gate, _Playing(self._dials)
        gate.halt()
        gate.drivers.append(driver)
        self._runs += 1
        try:
            while await _next_is_due(gate, driver, shown):
                # With a timeout, parallel calls that wait for each other all get their turn.
                await session.execute(Step(None, max(1 / self.speed, 0.25)), self.caller())
                if gate.quiet and (session.hold_up or not gate.calls):
                    break
                await gate.until(lambda: driver.halted, 1 / self.speed)
        finally:
            self._runs -= 1
            gate.drivers.remove(driver)
            session.hold_up = driver.reason or session.hold_up
            gate.changed()


def _paused_at(gate: AsyncGate) -> int | None:
    """A call that is pending alone has been shown, so its breakpoint is passed."""
    pending = gate.open_calls("pending")
    return pending[0].step if len(pending) == 1 else None


async def _next_is_due(gate: AsyncGate, driver: _Playing, shown: int | None) -> bool:
    await gate.until(
        lambda: driver.halted or gate.quiet or (not gate.busy and gate.open_calls("pending"))
    )
    pending = gate.open_calls("pending")
    if pending and not driver.halted and pending[0].step != shown:
        driver.offer(pending[0])  # It may have been pending before its breakpoint was set.
    return not driver.halted and bool(pending)
