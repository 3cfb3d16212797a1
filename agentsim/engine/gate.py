"""Where one run's calls wait. Everything here happens on the runner's loop."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from agentsim.engine.calls import Decision, PendingCall
from agentsim.engine.changes import Changes
from agentsim.engine.logbook import Logbook
from agentsim.engine.past import Past
from agentsim.engine.replay import Replay
from agentsim.engine.resources import Resources
from agentsim.engine.state import Call, Plan
from agentsim.engine.users import SimulatedUser
from agentsim.log.events import Event
from agentsim.log.replies import Reply
from agentsim.log.requests import Request
from agentsim.mocks.catalog import Catalog
from agentsim.mocks.table import MockTable
from agentsim.repeats.guard import required_by_schema
from agentsim.repeats.policy import RepeatPolicy
from agentsim.repeats.watcher import Watcher

T = TypeVar("T")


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


class Experiment(Protocol):
    """What a run needs of the experiment that it is part of."""

    @property
    def varies_mocks(self) -> bool:
        """Whether a mock that takes chances draws from the run's seed."""

    @property
    def refuses_real_tools(self) -> bool:
        """Whether to need a real tool is an error, because the user has not said `allow_real`."""

    def decide(self, call: PendingCall) -> Decision | None:
        """Return the answer to a call that needs approval, or None if there is none."""

    def earlier_reply(self, request: Request) -> Reply | None:
        """Return the reply that an attempt at this same run got before it was cut off, if any."""

    def spend_model_call(self) -> bool:
        """Count a model call that is about to be made, or return False if it must not be."""


@dataclass
class Settings:
    """What belongs to a simulator, and so outlives a rewind."""

    catalog: Catalog
    mocks: MockTable
    listeners: Listeners
    repeats: RepeatPolicy | None
    allow_real: bool
    user: SimulatedUser | None = None
    resources: Resources = field(default_factory=Resources)
    experiment: Experiment | None = None


class Driver(Protocol):
    """Releases calls as they become pending."""

    halted: bool

    @property
    def takes_more(self) -> bool: ...

    def offer(self, call: Call) -> None: ...


class Live(Protocol):
    @property
    def busy(self) -> bool: ...


class Gate:
    loop: asyncio.AbstractEventLoop
    """Known from the first turn on."""

    def __init__(self, settings: Settings, replay: Replay | None) -> None:
        self.settings, self.replay = settings, replay
        self.past: Past | None = None
        """Set only while a fork is catching up."""
        self.closed = self.is_sandboxed = self.has_drifted = False
        self.changes = Changes()
        self.seed: object = None
        self.draws: Counter[str] = Counter()
        self.book = Logbook()
        self.watcher = Watcher(settings.repeats, self._requires)
        self.late_repeat: Event | None = None
        """Found on an output, with no model call asked for since."""
        self.calls: dict[int, Call] = {}
        """The pending and running calls."""
        self._left_pending: set[Call] = set()
        self.branches: set[Live] = set()
        self.drivers: list[Driver] = []
        self.state_lock = asyncio.Lock()
        self.raised: dict[int, tuple[BaseException, Call]] = {}
        """The models' failures that this turn has been given, by the exception's id."""
        self.outages: dict[tuple[str, int], tuple[int, BaseException]] = {}
        """By agent and turn: the provider's failure that no later call has made up for, and the
        last step that had been given out by then."""
        self.fault: BaseException | None = None
        """To be raised by the command in progress: a framework might swallow it."""
        self.warnings: dict[str, None] = {}
        """For the command in progress to give."""
        self.reruns: set[int] = set()
        """The steps whose tools have run a second time, to lead to a sub-agent."""
        self._kept: dict[object, Any] = {}
        self.slice_ends = 0.0
        self.slice_task: asyncio.Task[Any] | None = None
        self._mock_uses: dict[tuple[int, str | None], tuple[object, int]] = {}
        self._waiters: list[asyncio.Future[None]] = []

    def kept(self, key: object, make: Callable[[], T]) -> T:
        """What an adapter's hooks keep for as long as this run lasts."""
        found: T | None = self._kept.get(key)
        return self._kept.setdefault(key, make()) if found is None else found

    def _requires(self, call: Event, name: str) -> bool:
        """Where neither a schema nor a signature says, no live call is taken for a repeat."""
        by_schema = required_by_schema(self.book.all_requests, call)
        by_signature = self.settings.catalog.required_by_signature(call.tool or "")
        if by_schema is None and by_signature is None:
            return self.replay is None
        return name in (by_schema or ()) or name in (by_signature or ())

    # Calls

    def admit(self, call: Call) -> None:
        """Make `call` pending. A driver may release it before this returns."""
        call.admit()
        self.calls[call.step] = call
        for driver in self.drivers:
            if not driver.halted and call.plan is None:
                driver.offer(call)
        if call.plan is None:
            self._leave_pending(call)

    def _leave_pending(self, call: Call) -> None:
        self._left_pending.add(call)
        call.update_outer_watches()
        self.changed()

    def release(self, call: Call, plan: Plan) -> None:
        call.release(plan)
        self._moved_on(call)

    def retire(self, call: Call) -> None:
        call.retire()
        self.calls.pop(call.step, None)
        self._moved_on(call)

    def _moved_on(self, call: Call) -> None:
        """A driver waits for a pause, and there is none without a pending call, so let it sleep."""
        if self._left_pending or len(self._waiters) > len(self.drivers):
            self._left_pending.discard(call)
            self.changed()
        elif self.settings.listeners.all:
            self.settings.listeners()

    def open_calls(self, state: str) -> list[Call]:
        """Safe to call from any thread."""
        return [call for _, call in sorted(self.calls.copy().items()) if call.state == state]

    def count_use(self, mock: object, tool: str | None, change: int = 1) -> int:
        """Count a use of a ready-made mock. Returns how often it had answered this tool before."""
        key, uses = (id(mock), tool), self.uses_of(mock, tool)
        self._mock_uses[key] = (mock, uses + change)  # Holding the mock keeps its id its own.
        return uses

    def uses_of(self, mock: object, tool: str | None) -> int:
        return self._mock_uses.get((id(mock), tool), (mock, 0))[1]

    # A model's failure that comes back out of the agent's code

    def failed_with(self, error: BaseException) -> Call | None:
        """The model call whose failure `error` is, or comes of. Of several attempts, the last."""
        causes = (self.raised[id(e)][1] for e in causes_of(error) if id(e) in self.raised)
        if (cause := next(causes, None)) is None:
            return None
        attempts = (call for _, call in self.raised.values() if _asker(call) == _asker(cause))
        return max(attempts, key=lambda call: call.step)

    def reopen(self, call: Call, error: BaseException) -> None:
        """The code that waited for the call is gone, so the run is rebuilt before it goes on."""
        self.book.unlogged.reopened[call.step] = True
        if self.past is None:
            self.halt()
        call.admit()
        call.task, call.failure, call.past, call.recorded = None, error, None, None
        self.calls[call.step] = call
        self._leave_pending(call)

    # Pauses

    @property
    def busy(self) -> bool:
        """Whether an agent's own code is between calls, so that more may be about to be pending."""
        return any(branch.busy for branch in self.branches.copy()) or any(
            call.can_go_on and call.inner is not None for call in self.calls.copy().values()
        )

    @property
    def quiet(self) -> bool:
        """Whether nothing can change until a call is released."""
        return not any(call.can_go_on for call in self.calls.copy().values()) and not self.busy

    def halt(self) -> None:
        """Make every run in progress stop releasing calls."""
        for driver in self.drivers:
            driver.halted = True
        self.changed()

    def fail(self, error: BaseException) -> None:
        self.fault = self.fault or error
        self.halt()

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


def _asker(call: Call) -> tuple[object, ...]:
    return call.parent, call.agent, call.lane, call.request and call.request.strand


def causes_of(error: BaseException | None, seen: set[int] | None = None) -> Iterator[BaseException]:
    seen = set() if seen is None else seen
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for other in (*members, error.__cause__, error.__context__):
            yield from causes_of(other, seen)
