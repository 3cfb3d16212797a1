"""One run's log and open calls. Everything here happens on the runner's loop."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from agentsim.engine.calls import Call, Plan
from agentsim.engine.prefix import Node, Prefix, Unlogged
from agentsim.engine.replay import Replay
from agentsim.engine.resources import Resources
from agentsim.log.chat import Chat
from agentsim.log.events import Event
from agentsim.mocks.catalog import Catalog
from agentsim.mocks.state import apply_changes
from agentsim.mocks.table import Mocks
from agentsim.repeats.policy import RepeatPolicy
from agentsim.repeats.watcher import Watcher


class Listeners:
    """Told of every change, on whichever thread made it. They must return at once."""

    def __init__(self) -> None:
        self.all: tuple[Callable[[], None], ...] = ()

    def add(self, listener: Callable[[], None]) -> None:
        self.all += (listener,)

    def remove(self, listener: Callable[[], None]) -> None:
        self.all = tuple(other for other in self.all if other != listener)

    def __call__(self) -> None:
        for listener in self.all:
            listener()


@dataclass
class Settings:
    """What belongs to a simulator, and so outlives a rewind."""

    catalog: Catalog
    mocks: Mocks
    listeners: Listeners
    repeats: RepeatPolicy | None
    allow_real: bool
    resources: Resources = field(default_factory=Resources)


class Driver(Protocol):
    """Releases calls as they become pending."""

    halted: bool

    def offer(self, call: Call) -> None: ...


class Busy(Protocol):
    @property
    def _busy(self) -> bool: ...


class Gate:
    def __init__(self, settings: Settings, replay: Replay | None) -> None:
        self.settings = settings
        self.events: list[Event] = []
        self.on_log: Callable[[], None] | None = None
        self.watcher = Watcher(settings.repeats)
        self.turn = 0
        self.last_step = 0
        self.calls: dict[int, Call] = {}
        """The pending and running calls."""
        self.invocations: set[Busy] = set()
        self.drivers: list[Driver] = []
        self.replay = replay
        self.prefix: Prefix | None = None
        """Set only while a fork is catching up."""
        self.unlogged = Unlogged()
        self.chats: dict[int, Chat] = {}
        self._mock_uses: dict[tuple[int, str | None], tuple[object, int]] = {}
        self.state: dict[str, Any] = {}
        self.state_lock = asyncio.Lock()
        self.fault: BaseException | None = None
        """To be raised by the command in progress: a framework might swallow it."""
        self.slice_ends = 0.0
        self.slice_task: asyncio.Task[Any] | None = None
        self._waiters: list[asyncio.Future[None]] = []

    def number(self, original: Node | None = None) -> int:
        """The step of a new call. In a fork's prefix, calls keep the steps that they had."""
        step = self.last_step + 1
        if (prefix := self.prefix) is not None:
            if original is not None and original.step <= prefix.at:
                step = original.step
            else:
                step = max(step, prefix.fresh_from)
        self.last_step = max(self.last_step, step)
        return step

    def take_back_steps(self, first: int) -> None:
        """Forget a fork's unanswered model calls from step `first` on.

        A turn that failed to open a toolset gets further in a fork, and is then abandoned.
        """
        if self.last_step < first:
            return
        for step in [step for step in self.unlogged.unanswered if step >= first]:
            del self.unlogged.unanswered[step], self.chats[step]
        logged = (event.step for event in self.events if event.kind == "function_call")
        self.last_step = max([first - 1, *logged])

    def log(self, events: Sequence[Event]) -> None:
        self.events += events
        for event in events:
            if event.state:
                apply_changes(self.state, event.state)
        if self.on_log is not None:
            try:
                self.on_log()
            except Exception as error:
                self.fail(error)

    def detect(self, event: Event) -> Sequence[Event]:
        self.watcher.policy = self.settings.repeats
        try:
            return self.watcher.observe(event)
        except Exception as error:  # a user's own rule
            self.fail(error)
            return ()

    def count_use(self, mock: object, tool: str | None, change: int = 1) -> int:
        """Count a use of a ready-made mock. Returns how often it had answered this tool before."""
        key = (id(mock), tool)
        _, uses = self._mock_uses.get(key, (mock, 0))
        self._mock_uses[key] = (mock, uses + change)  # Holding the mock keeps its id its own.
        return uses

    def admit(self, call: Call) -> None:
        """Make `call` pending. A driver may release it before this returns."""
        call.state, call.plan = "pending", None
        self.calls[call.step] = call
        if call.parent is not None and call.parent.inner is not None:
            call.parent.inner[call.step] = call
        for driver in self.drivers:
            if not driver.halted and call.plan is None:
                driver.offer(call)
        if call.plan is None:
            call.update_outer_watches()
            self.changed()

    def release(self, call: Call, plan: Plan) -> None:
        call.state, call.plan, call.failure = "running", plan, None
        if call.released is not None and not call.released.done():
            call.released.set_result(None)
        self._moved_on()

    def retire(self, call: Call) -> None:
        call.state = "done"
        self.calls.pop(call.step, None)
        if call.parent is not None and call.parent.inner is not None:
            call.parent.inner.pop(call.step, None)
            call.update_outer_watches()
        self._moved_on()

    def _moved_on(self) -> None:
        """A driver waits for a pause, and there is none without a pending call, so let it sleep."""
        paused = False
        for call in self.calls.values():
            paused = paused or call.state == "pending"
        if paused or len(self._waiters) > len(self.drivers):
            self.changed()
        elif self.settings.listeners.all:
            self.settings.listeners()

    def halt(self) -> None:
        """Make every run in progress stop releasing calls."""
        for driver in self.drivers:
            driver.halted = True
        self.changed()

    def fail(self, error: BaseException) -> None:
        self.fault = self.fault or error
        self.halt()

    def open_calls(self, state: str) -> list[Call]:
        """Safe to call from any thread."""
        return [call for _, call in sorted(self.calls.copy().items()) if call.state == state]

    @property
    def busy(self) -> bool:
        """Whether an agent's own code is between calls, so that more may be about to be pending."""
        return any(invocation._busy for invocation in self.invocations.copy()) or any(
            call.at_work and call.inner is not None for call in self.calls.copy().values()
        )

    @property
    def quiet(self) -> bool:
        """Whether nothing can change until a call is released."""
        return not any(call.at_work for call in self.calls.copy().values()) and not self.busy

    def changed(self) -> None:
        if self._waiters:
            waiters, self._waiters = self._waiters, []
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        if self.settings.listeners.all:
            self.settings.listeners()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        """Return when `condition` holds, or after `timeout` seconds."""
        if timeout is not None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self.until(condition)
            return
        while not condition():
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            await waiter
