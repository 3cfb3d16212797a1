"""A simulator's run, to be read from any thread. The panel sees the engine only through this."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from agentsim.engine.call import Call, FunctionCall, ModelCall
from agentsim.engine.changes import Change
from agentsim.engine.logbook import WrittenLog
from agentsim.engine.playback.cut import Cut
from agentsim.engine.playback.secrets import SecretMissing
from agentsim.engine.resolve import Hold, resolve
from agentsim.engine.targets import PendingCall
from agentsim.errors import Refusal
from agentsim.log.events import Event
from agentsim.mocks.scopes import Caller
from agentsim.runtime.waiting import AsyncGate
from agentsim.simulator.controls import Controls, core_of


@dataclass(frozen=True)
class OpenCall:
    """A call that is pending or running."""

    step: int
    state: str
    agent: str
    depth: int = 0
    tool: str | None = None
    arguments: Any = None
    needs_approval: bool = False
    repeat: Event | None = None
    is_blocked: bool = False
    """Whether the guard will answer it."""
    has_failed: bool = False
    seconds: float | None = None
    retries: int = 0
    streamed: str = ""
    breakpoint: str | None = None
    """Why a breakpoint holds it, in words."""

    @property
    def is_pending(self) -> bool:
        return self.state == "pending"


class Outlook(NamedTuple):
    """Who would answer a pending call."""

    by: Literal["person", "mock", "guard", "replay", "real", "no_secret", "refused"]
    mock_scope: str | None = None
    mock_name: str | None = None
    """None for a mock to which the user has given no name."""


class Preview(NamedTuple):
    """The run as it will be once the agent has caught up with a rewind."""

    log: WrittenLog
    pending: list[OpenCall]
    position: int
    changes: tuple[Change, ...]
    events_left: tuple[Event, ...]
    """The events of the run that it goes back in."""


class LiveRun:
    """It follows the simulator across rewinds."""

    def __init__(self, controls: Controls) -> None:
        self._core = core_of(controls)
        self._preview: tuple[object, Preview] | None = None
        self.breakpoints_seen: list[int] = []
        """The steps that were held by a breakpoint when the calls were last read from here."""

    @property
    def _gate(self) -> AsyncGate:
        return self._core.session.gate

    @property
    def identity(self) -> object:
        """An object that stays the same until the run is replaced, or aimed at another point."""
        rewind = self._core.pending_rewind
        return rewind.goal or rewind.reached or self._gate

    @property
    def agent_name(self) -> str:
        return self._core.adapter.name

    @property
    def log(self) -> WrittenLog:
        return self._gate.book

    @property
    def turn(self) -> int:
        return self._gate.book.turn

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(self._gate.changes.all)

    @property
    def errors(self) -> dict[int, BaseException]:
        """What the calls have raised, by step."""
        return self._gate.book.objects.errors

    @property
    def is_sandboxed(self) -> bool:
        return self._gate.is_sandboxed

    @property
    def in_turn(self) -> bool:
        return self._core.session.turns.in_progress

    @property
    def awaits_start(self) -> bool:
        return self._core.session.turns.awaits_start

    @property
    def takes_messages(self) -> bool:
        return not (self.is_recorded_only or self._core.session.turns.refusal)

    @property
    def is_driven(self) -> bool:
        """Whether a run or a play is releasing calls."""
        return any(driver.takes_more for driver in tuple(self._gate.drivers))

    # A replay

    @property
    def is_recorded_only(self) -> bool:
        """Whether it is a replay with no model to carry on."""
        return (replay := self._gate.playback.replay) is not None and not replay.live

    @property
    def offers_recorded_outputs(self) -> bool:
        return (replay := self._gate.playback.replay) is not None and not replay.real_tools

    @property
    def follows_recording(self) -> bool:
        return self._gate.playback.following

    @property
    def recorded_end(self) -> int:
        """The position at the end of the recording that is being followed, or else 0."""
        replay = self._gate.playback.replay
        return replay.recording.last_step + 1 if replay and self.follows_recording else 0

    # Calls

    @property
    def position(self) -> int:
        """The step after the last one that has been taken."""
        gate = self._gate
        announced = {step for actor in gate.actors.copy() for step in actor.announced.copy()}

        def is_taken(step: int) -> bool:
            if (call := gate.calls.get(step)) is not None:
                return call.state != "pending" and not call.is_working
            return step not in announced

        return next(filter(is_taken, reversed(gate.book.steps)), 0) + 1

    @property
    def open_calls(self) -> list[OpenCall]:
        """The pending and running calls, less those that only wait for a sub-agent."""
        calls, held = sorted(self._gate.calls.copy().items()), self._gate.held_by_breakpoints
        self.breakpoints_seen = list(held)
        return [self._described(call, held) for _, call in calls if not call.sub_agents]

    @property
    def pending(self) -> list[OpenCall]:
        return [call for call in self.open_calls if call.is_pending]

    def pending_call(self, step: int) -> PendingCall:
        """Return that call, or raise a StateError that says which are pending."""
        return self._core.session.choose(step)[0].view()

    def _described(self, call: Call, held: dict[int, str]) -> OpenCall:
        running = self._gate.running.get(call)
        watch = running and running.watch
        fields: dict[str, Any] = {"seconds": watch.elapsed if watch else None}
        fields["breakpoint"] = held.get(call.step)
        if isinstance(call, FunctionCall):
            fields |= {"tool": call.tool, "arguments": call.arguments, "repeat": call.repeat}
            fields |= {"needs_approval": call.needs_approval, "is_blocked": bool(call.blocked_by)}
        elif isinstance(call, ModelCall):
            fields |= {"has_failed": call.failure is not None, "retries": call.retries}
            fields |= {"streamed": call.streamed}
        return OpenCall(call.step, call.state, call.agent, call.depth, **fields)

    def outlook(self, step: int, caller: Caller) -> Outlook:
        """Return who would answer that pending call if `caller` released it now."""
        try:
            plan = resolve(self._gate, self._gate.calls[step], caller)
        except Refusal as refusal:
            return Outlook("no_secret" if isinstance(refusal, SecretMissing) else "refused")
        if isinstance(plan, Hold) or plan.source == "manual":
            return Outlook("person")
        if plan.source == "real" and not plan.runs_body:
            return Outlook("refused")
        return Outlook(plan.source, plan.mock_scope, plan.mock_name)

    @property
    def mock_uses(self) -> int:
        """How many calls the ready-made mocks have answered."""
        return len(self._gate.book.objects.mocks)

    def uses_of(self, mock: object, tool: str) -> int:
        return self._gate.uses_of(mock, tool)

    # A rewind that the agent has yet to follow

    @property
    def preview(self) -> Preview | None:
        rewind = self._core.pending_rewind
        if (goal := rewind.goal) is None or rewind.reached is goal:
            self._preview = None
        elif self._preview is None or self._preview[0] is not goal:
            self._preview, self.breakpoints_seen = (goal, _preview_of(goal.cut)), []
        return self._preview and self._preview[1]


def _preview_of(cut: Cut) -> Preview:
    index, log = cut.index, WrittenLog()
    log.events = list(filter(cut.shows, index.events))
    log.requests = {step: request for step, request in index.requests.items() if step in cut.asked}
    asked = (event for event in log.events if event.kind == "function_call")
    unended = {event.step: event for event in asked if event.step not in cut.kept}
    entered = {step for step in unended.keys() & cut.asked if cut.enters(index.tools[step], True)}
    waiting = [
        OpenCall(step, "pending", event.agent, event.depth, event.tool or "", event.arguments)
        for step, event in unended.items()
        if step not in entered
    ]
    has_a_call = {event.parent for event in unended.values()}
    for step, request in sorted(index.requests.items()):
        is_next = request.parent in entered and request.parent not in has_a_call
        if step not in cut.kept and (step in cut.asked or is_next):
            waiting.append(OpenCall(step, "pending", request.agent))
            has_a_call.add(request.parent)
    waiting.sort(key=lambda call: call.step)
    position = max(cut.kept | entered, default=0) + 1
    return Preview(log, waiting, position, tuple(cut.changes), cut.source.events)
