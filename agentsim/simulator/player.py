"""Play, pause, speed and breakpoints. The panel's buttons call these, and so can any program."""

import contextvars
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import replace
from typing import Literal

from agentsim.engine.breakpoints import Breakpoints
from agentsim.engine.call import Call
from agentsim.errors import UsageError
from agentsim.log.names import name_of, suggest
from agentsim.mocks.scopes import Caller
from agentsim.runtime.commands import Pause, Run, Step
from agentsim.runtime.portal import Deferred, Job
from agentsim.runtime.waiting import AsyncGate
from agentsim.simulator.controls import Controls, cell_mocks_of, core_of

__all__ = ["Breakpoints", "Player"]

SLOWEST, FASTEST = 0.1, 1000.0
_LONGEST_RUN = 1000


class _Playing:
    """A driver that releases nothing. As one, it is halted by whatever halts a run."""

    def __init__(self, gate: AsyncGate) -> None:
        self._gate = gate
        self.halted = False

    @property
    def takes_more(self) -> bool:
        return not self.halted

    def offer(self, call: Call) -> None:
        self.halted = self.halted or self._gate.hits_breakpoint(call)

    def may_release(self, call: Call) -> bool:
        self.offer(call)  # It may have been pending before the play, or its breakpoint, began.
        return not self.halted


class Player:
    """Drives a simulator or a cell in the background.

    All the players of one simulator share its speed and breakpoints. Each uses the mocks of the
    cell that it was made for, and no `mock_tools` block.
    """

    def __init__(self, controls: Controls) -> None:
        self._controls, self._core = controls, core_of(controls)  # A dropped simulator closes.
        self._mocks = cell_mocks_of(controls)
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
        return self._core.settings.play_speed

    @speed.setter
    def speed(self, speed: float) -> None:
        if not isinstance(speed, int | float) or not SLOWEST <= speed <= FASTEST:
            raise UsageError(
                f"speed is from {SLOWEST:g} to {FASTEST:g} calls a second, not {speed!r:.40}."
            )
        self._core.settings.play_speed = speed
        self._core.settings.listeners.notify()

    @property
    def breakpoints(self) -> Breakpoints:
        return self._core.settings.breakpoints

    def break_on(
        self,
        *,
        tools: Iterable[object] | None = None,
        error: bool | None = None,
        repeat: bool | None = None,
    ) -> None:
        """Replace the breakpoints of each kind that is given. They hold at once, even mid-run."""
        now = self.breakpoints
        self._core.settings.breakpoints = replace(
            now,
            tools=now.tools if tools is None else self._tool_names(tools),
            error=now.error if error is None else error,
            repeat=now.repeat if repeat is None else repeat,
        )
        self._core.settings.listeners.notify()

    def play(self) -> Job[None]:
        """Release one call after another at `speed`, until a breakpoint or the end of the turn.

        It goes past the breakpoints that hold a call now, and no others.
        """
        return self._start(self._play)

    def run(self) -> Job[None]:
        """As `play`, but at full speed and with parallel calls side by side."""
        return self._start(self._run)

    def pause(self) -> Job[None]:
        """Release no more calls. Those that are running go on to their end."""
        return self._core.portal.submit(Deferred(self._pause))

    async def click(self, button: Literal["run", "play"], seen: Collection[int]) -> None:
        """For the panel, on the simulator's loop. `seen` are the breakpoints that it had shown."""
        await self._drive(self._run if button == "run" else self._play, seen)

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

    def _start(self, go: Callable[[], Awaitable[None]]) -> Job[None]:
        held_now = list(self._core.session.gate.held_by_breakpoints)
        return self._core.portal.submit(Deferred(self._drive, go, held_now))

    async def _pause(self) -> None:
        await self._core.execute(Pause(), self.caller())

    async def _drive(self, go: Callable[[], Awaitable[None]], seen: Collection[int]) -> None:
        """Take over from any run or play, and go past the breakpoints at the `seen` steps."""
        core = self._core
        core.session.gate.pass_breakpoints(seen)
        self._runs += 1
        try:
            await self._pause()
            halts = core.halts
            await core.rewind_to_retry(self.caller())
            if core.halts == halts:
                await go()
        finally:
            self._runs -= 1

    async def _run(self) -> None:
        await self._core.execute(Run(max_steps=_LONGEST_RUN, obeys_breakpoints=True), self.caller())

    async def _play(self) -> None:
        session = self._core.session
        session.refuse_if_closed()
        gate, driver = session.gate, _Playing(session.gate)
        gate.drivers.append(driver)
        try:
            if session.turns.awaits_start:
                await session.execute(Step(), self.caller())
            while await _next_is_due(gate, driver):
                # With a timeout, parallel calls that wait for each other all get their turn.
                step = Step(None, max(1 / self.speed, 0.25), driver.may_release)
                await session.execute(step, self.caller())
                if gate.quiet and (session.hold_up or not gate.calls):
                    break
                await gate.until(lambda: driver.halted, 1 / self.speed)
        finally:
            gate.drivers.remove(driver)
            gate.changed()


async def _next_is_due(gate: AsyncGate, driver: _Playing) -> bool:
    await gate.until(
        lambda: driver.halted or gate.quiet or (not gate.busy and gate.open_calls("pending"))
    )
    return not driver.halted and bool(gate.open_calls("pending"))
