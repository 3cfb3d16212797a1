"""A call on its way through the gate.

    announced --claimed by the agent--> pending --released--> running --> done
                                           ^-- interrupted, or a model raised --'

A tool call is announced by the model's reply. A model call starts as pending.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Literal

from agentsim.log.chat import Chat
from agentsim.log.events import Event, Source
from agentsim.log.tree import ModelNode, ToolNode, describe_call
from agentsim.log.values import capture

State = Literal["announced", "pending", "running", "done"]


@dataclass(frozen=True, slots=True)
class Target:
    """The real tool behind a call.

    - `run(arguments)` is its body. Without one, the call waits for a mock or an answer.
    - `validate(arguments)` returns the arguments to use, for a mock too, or raises.
    - `owner` is its agent's object, for `mock_tools`.
    - `delegates`: the body only runs a sub-agent or hands off, so it needs no `allow_real`.
    - `rerun`: the body runs again in a replay or a fork's prefix, for its effects.
    - `context_name`: the argument in which the body takes a ToolContext.
    """

    run: Callable[[dict[str, Any]], Awaitable[Any]] | None = None
    validate: Callable[[Any], dict[str, Any]] | None = None
    owner: object = None
    timeout: float | None = None
    delegates: bool = False
    rerun: bool = False
    context_name: str | None = None


_NO_TARGET = Target()


@dataclass(slots=True)
class ToolResult:
    """How a tool call ended. `output` is the logged form of `value`; a failure's is its text.

    `source` is None when a recording has no output for the call. `error` is what was raised.
    A tool's body may return one itself, to have something other than its value logged, or to log
    `data`: JSON data that the adapter gets back on replay.
    """

    value: Any
    output: Any
    source: Source | None
    is_error: bool = False
    error: BaseException | None = None
    data: dict[str, Any] | None = None


@dataclass(frozen=True, repr=False)
class PendingCall:
    """A call that has not ended, as it was when asked for."""

    step: int
    kind: Literal["model", "tool"]
    agent: str
    tool: str | None
    arguments: Any
    call_id: str | None
    depth: int
    repeat: Event | None = field(compare=False)
    """The gravest detection made on this call."""
    after_error: bool = field(compare=False)
    """Whether this is the first call since a tool failed."""
    chat: Chat | None = field(compare=False)
    """What the model will see."""
    text: str = field(compare=False)
    """What a running model has streamed so far."""

    def __repr__(self) -> str:
        what = "the model" if self.kind == "model" else describe_call(self.tool, self.arguments)
        return f"<step {self.step}, {self.agent!r} calls {what}>"


@dataclass(slots=True)
class Plan:
    """Who answers a call that has been released."""

    source: Source
    context: contextvars.Context
    value: Any = None
    """The answer given by hand, the mock, or the exception that validation raised."""
    scope: str | None = None
    node: ModelNode | ToolNode | None = None
    """The recorded call that has the answer."""
    runs_body: bool = False
    released_by: object = None
    used: tuple[object, ...] = ()
    """The ready-made mocks that have counted this call."""


class Stopwatch:
    """Counts only the time in which a call is at work, and can raise an alarm at a limit."""

    __slots__ = ("_alarm", "_before", "_limit", "_since", "_timer")

    def __init__(self, limit: float | None, alarm: Callable[[], None]) -> None:
        self._limit, self._alarm = limit, alarm
        self._before = 0.0
        self._since: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.resume()

    @property
    def ticking(self) -> bool:
        return self._since is not None

    def resume(self) -> None:
        if self._since is None:
            self._since = perf_counter()
            if self._limit is not None:
                loop = asyncio.get_running_loop()
                self._timer = loop.call_later(self._limit - self._before, self._alarm)

    def pause(self) -> float:
        if self._since is not None:
            self._before += perf_counter() - self._since
            self._since = None
            if self._timer is not None:
                self._timer.cancel()
        return self._before


@dataclass(slots=True, eq=False, repr=False)
class Call:
    """The gate's record of one open call."""

    step: int
    agent: str
    parent: "Call | None"
    depth: int
    state: State = "announced"
    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None
    chat: Chat | None = None
    ask: Callable[[], Awaitable[Any]] | None = None
    """What runs the model, unless a person is the model."""
    lane: str | None = None
    target: Target = _NO_TARGET
    validated: dict[str, Any] | None = None

    repeat: Event | None = None
    verdict: Event | None = None
    """The detection that keeps this call from running."""
    after_error: bool = False
    stopped_at: bool = False
    """A run has paused here once, so the next goes past."""
    failure: BaseException | None = None
    streamed: str = ""

    recorded: ModelNode | ToolNode | None = None
    """Its counterpart in the recording that is being replayed."""
    original: ModelNode | ToolNode | None = None
    """Its counterpart in the run that this one is a fork of."""

    plan: Plan | None = None
    released: asyncio.Future[None] | None = None
    task: asyncio.Task[Any] | None = None
    watch: Stopwatch | None = None
    cancelled_for: Literal["interrupt", "timeout", "outer"] | None = None

    inner: "dict[int, Call] | None" = None
    """The pending and running calls inside it; None until a sub-agent starts."""
    tracks: Any = None
    sub_agents: int = 0
    aborted_inside: bool = False

    @property
    def at_work(self) -> bool:
        """Running, and not merely waiting for a sub-agent."""
        return self.state == "running" and not self.sub_agents

    def is_inside(self, other: "Call") -> bool:
        return self.parent is not None and (self.parent is other or self.parent.is_inside(other))

    def cancel(self, reason: Literal["interrupt", "timeout"]) -> None:
        if self.state == "running" and self.cancelled_for is None and self.task is not None:
            self.expect_cancellation()
            self.cancelled_for = reason
            self.task.cancel()

    def expect_cancellation(self) -> None:
        """Something round this call is being cancelled, so it must end even if its body resists."""
        self.cancelled_for = "outer"
        for call in (self.inner or {}).values():
            call.expect_cancellation()

    def time_out(self) -> None:
        self.cancel("timeout")

    def update_outer_watches(self) -> None:
        """A call's watch stops while everything inside it is paused."""
        outer = self.parent
        while outer is not None and outer.watch is not None and outer.state == "running":
            inner = (outer.inner or {}).values()
            if not inner or any(
                c.state == "running" and c.watch and c.watch.ticking for c in inner
            ):
                outer.watch.resume()
            else:
                outer.watch.pause()
            outer = outer.parent

    def view(self) -> PendingCall:
        return PendingCall(
            self.step,
            "model" if self.tool is None else "tool",
            self.agent,
            self.tool,
            capture(self.arguments),
            self.call_id,
            self.depth,
            self.repeat,
            self.after_error,
            self.chat,
            self.streamed,
        )


class NoOutput(Exception):
    """A replayed invocation ends here, cut short as its recording was."""


class TurnAborted(Exception):
    """Raised in place of the next model call, once the guard has ended the turn."""
