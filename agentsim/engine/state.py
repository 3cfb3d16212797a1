"""The states of a call. Nothing outside this module changes one.

    From       To         When
    ---------  ---------  ----------------------------------------------------------------------
    announced  coming     The agent's loop has started on a tool call that its model asked for.
    announced  pending    The loop brings the call to the gate. A model call begins so.
    announced  done       The loop answers the call itself, as it does for an unknown tool.
    coming     pending    It has passed the user's callbacks and middleware.
    coming     announced  It will not come for now: a callback answered it, or it waits its turn.
    coming     done       As from announced.
    pending    running    A person or a driver releases it, with the plan for who answers.
    pending    done       The loop gives it up, or the turn is abandoned.
    running    pending    It is interrupted, or its model fails and the agent has no handler.
    running    done       It has its answer, its model's failure is raised, or it is cancelled.
    done       pending    No handler took the failure after all.
    done       announced  It waited for an approval, and that has been given or refused.

The run is paused when no call can go on or is coming, and every branch waits for a call of its own.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Literal

from agentsim.engine.calls import PendingCall, Target
from agentsim.engine.changes import Changed
from agentsim.log.chat import Chat
from agentsim.log.events import Event, Source
from agentsim.log.replies import Reply
from agentsim.log.requests import Request
from agentsim.log.tree import ModelNode, ToolNode
from agentsim.log.values import capture

State = Literal["announced", "coming", "pending", "running", "done"]

TRANSITIONS: dict[State, set[State]] = {
    "announced": {"coming", "pending", "done"},
    "coming": {"pending", "announced", "done"},
    "pending": {"running", "done"},
    "running": {"pending", "done"},
    "done": {"pending", "announced"},
}
_NO_TARGET = Target()


@dataclass(slots=True)
class Plan:
    """Who answers a call that has been released."""

    source: Source
    context: contextvars.Context
    value: Any = None
    """The answer given by hand, the mock, or the exception that validation raised."""
    scope: str | None = None
    node: ModelNode | ToolNode | None = None
    """The logged call that has the answer."""
    runs_body: bool = False
    released_by: object = None
    used: tuple[object, ...] = ()
    """The ready-made mocks that have counted this call."""


@dataclass(slots=True)
class Asking:
    """How to get a model's own reply."""

    run: Callable[[], Awaitable[Any]] | None
    """None if a person is the model."""
    has_handler: Callable[[], bool] = lambda: False
    """Whether the agent has code that might take a failure."""
    run_failing: Callable[[Exception], Awaitable[Any]] | None = None
    """For handlers that are inside `run`: the same, with the model's first attempt raising."""
    own_text: str | None = None
    """The agent's own part of the instructions, where its framework adds to them."""
    takes: Callable[[Any], bool] = lambda model: False
    """Whether a model that a fork is given is of a kind that `run` can use."""
    model: Any = None
    """For our own loops: what `run` calls, so that it can be given another chat."""
    shape: Callable[[Reply], Reply] | None = None
    """What each new reply goes through, also one written by hand."""


class Stopwatch:
    """Counts only the time in which a call is at work, and can raise an alarm at a limit."""

    __slots__ = ("_alarm", "_before", "_limit", "_since", "_timer")

    def __init__(self, limit: float | None, alarm: Callable[[], None]) -> None:
        self._limit, self._alarm = limit, alarm
        self._before = 0.0
        self._since: float | None = perf_counter()
        self._timer = None if limit is None else asyncio.get_running_loop().call_later(limit, alarm)

    @property
    def ticking(self) -> bool:
        return self._since is not None

    @property
    def elapsed(self) -> float:
        since = self._since
        return self._before + (0.0 if since is None else perf_counter() - since)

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
    """The gate's record of one call."""

    step: int
    agent: str
    parent: "Call | None"
    depth: int
    lane: str | None = None
    scope: object = ""
    """Calls of one agent, parent and scope are counted together by the repeat rules."""
    past: ModelNode | ToolNode | None = None
    """Its counterpart in the run that this one is catching up with."""
    recorded: ModelNode | ToolNode | None = None
    """Its counterpart in the recording that is being replayed."""
    state: State = "announced"

    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None
    target: Target = _NO_TARGET
    needs_approval: bool = False
    is_decided: bool = False
    validated: dict[str, Any] | None = None

    chat: Chat | None = None
    request: Request | None = None
    asking: Asking | None = None
    changed: Changed | None = None
    asked_as: tuple[int, int] = (0, 0)
    """For a tool call: the size of the request that led to it, and its place in the reply."""
    failure: BaseException | None = None
    streamed: str = ""
    retries: int = 0
    """Those that the provider's SDK has made by itself."""
    offers_new_tools: bool = False

    repeat: Event | None = None
    verdict: Event | None = None
    """The detection that keeps this call from running."""
    after_error: bool = False
    after_repeat: Event | None = None
    """A detection that was made on an output, if this is the first model call since."""
    stopped_at: bool = False
    """A run has paused here once, so the next goes past."""
    runs_again: bool = False
    """Its body has run before, with whatever effects it has."""

    plan: Plan | None = None
    released: asyncio.Future[None] | None = None
    task: asyncio.Task[Any] | None = None
    watch: Stopwatch | None = None
    is_held_up: Callable[[], bool] | None = None
    """Whether its body is on an event loop that a pending sync call is blocking."""
    cancelled_for: Literal["interrupt", "timeout", "outer"] | None = None

    inner: "dict[int, Call] | None" = None
    """The pending and running calls inside it; None until a sub-agent starts."""
    strands: dict[object, str] | None = None
    """A name for each task of its body that has started a sub-agent."""
    sub_agents: int = 0
    aborted_inside: bool = False

    def come(self, task: asyncio.Task[Any] | None) -> None:
        self.task = task
        if self.state != "coming":
            self._move("coming")

    def pass_over(self) -> None:
        self._move("announced")

    def admit(self) -> None:
        self._move("pending")
        self.plan = None
        if self.parent is not None and self.parent.inner is not None:
            self.parent.inner[self.step] = self

    def release(self, plan: Plan) -> None:
        self._move("running")
        self.plan, self.failure = plan, None
        if self.released is not None and not self.released.done():
            self.released.set_result(None)

    def retire(self) -> None:
        self._move("done")
        if self.parent is not None and self.parent.inner is not None:
            self.parent.inner.pop(self.step, None)
            self.update_outer_watches()

    def _move(self, state: State) -> None:
        assert state in TRANSITIONS[self.state], f"step {self.step}: {self.state} to {state}"
        self.state = state

    @property
    def at_work(self) -> bool:
        """Running, and not merely waiting for a sub-agent."""
        return self.state == "running" and not self.sub_agents

    @property
    def can_go_on(self) -> bool:
        return self.at_work and not (self.is_held_up and self.is_held_up())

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
            self.needs_approval,
        )
