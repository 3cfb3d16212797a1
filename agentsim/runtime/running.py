"""One call while an agent's task waits for it: its body, its clock, and how it is stopped."""

import asyncio
import contextlib
import contextvars
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from typing import Any, Literal

from agentsim.engine import writer
from agentsim.engine.call import Call, FunctionCall, ModelCall, Plan
from agentsim.engine.changes import UNCHANGED, Override
from agentsim.engine.edits import system_text
from agentsim.engine.targets import CallKind
from agentsim.errors import explain
from agentsim.hooks import position
from agentsim.hooks.position import Owner, Position
from agentsim.log.tree import ToolNode
from agentsim.log.values import canonical
from agentsim.runtime.attempts import ModelAttempt
from agentsim.runtime.portal import Job, Portal
from agentsim.runtime.stopwatch import Stopwatch
from agentsim.runtime.threads import Outcome
from agentsim.runtime.waiting import AsyncGate

Start = Callable[[], Coroutine[Any, Any, Any]]
_UNSET = object()


class Interrupted(Exception):
    """The call has no outcome, and is pending again."""


Worked = tuple[Any, BaseException | None, float]
"""What a body returned, what it raised, and its seconds at work."""


class RunningCall:
    """The call whose body the current code is. `Invocation.current_call()` gives it to a hook."""

    def __init__(
        self, gate: AsyncGate, call: Call, invocation: object, first_context: contextvars.Context
    ) -> None:
        """`first_context` is the one in which the invocation's code started."""
        self._gate, self._call = gate, call
        self._invocation, self._first_context = invocation, first_context
        self.kind: CallKind = call.kind
        self.step = call.step
        self.kept: dict[object, Any] = {}
        """What an adapter's hooks keep for as long as the call lasts."""
        self.context = contextvars.copy_context()
        """That of the agent's task, as it made the call."""
        self.task = asyncio.current_task(gate.loop)
        self.released: asyncio.Future[None] | None = None
        self.watch: Stopwatch | None = None
        self.inner: set[RunningCall] = set()
        self.outer: RunningCall | None = gate.running.get(call.parent) if call.parent else None
        self._stopped_for: str | None = None
        self._last_plan: Plan | None = None
        self._attempt: ModelAttempt | None = None

    # For hooks

    @property
    def tool(self) -> str | None:
        return self._call.tool if isinstance(self._call, FunctionCall) else None

    @property
    def body(self) -> Literal["model", "mock", "delegating", "repeated", "live"]:
        """What runs for the call. A `repeated` tool has run for it before, in a playback's log."""
        call, plan = self._call, self._last_plan
        if not isinstance(call, FunctionCall) or plan is None:
            return "model"
        if plan.source == "mock":
            return "mock"
        if call.target.delegates:
            return "delegating"
        was_entered = isinstance(call.logged, ToolNode) and bool(call.logged.inside)
        is_rebuilt = self._gate.has_own_process and was_entered
        return "repeated" if plan.source == "replay" or plan.runs_again or is_rebuilt else "live"

    def mocks_inner(self, tool: str, owner: object) -> bool:
        """Return whether a call of `tool` that this one's body makes is for a mock to answer."""
        gate, call, plan = self._gate, self._call, self._last_plan
        if plan is None or plan.caller is None or self.body in ("model", "mock"):
            return False
        inside = call.logged.inside if isinstance(call.logged, ToolNode) else ()
        asked = (node.request for node in inside if isinstance(node, ToolNode))
        if any(request.tool == tool and request.model_step is None for request in asked):
            return True
        found = plan.caller.find(gate.settings.mocks, call.agent, owner, tool, by_name=True)
        return gate.playback.cut is None and found is not None

    @property
    def is_open(self) -> bool:
        """Whether the call still waits for its body. A thread of the body's may outlast that."""
        call = self._call
        is_waited_for = call.state == "pending" and call.step in self._gate.unfinished
        return call.state == "running" or is_waited_for

    @property
    def override(self) -> Override:
        """What a fork has asked to be sent in place of the agent's own text, settings and model."""
        return self._call.override if isinstance(self._call, ModelCall) else UNCHANGED

    def take_override_for_http(self) -> tuple[Override, bool]:
        """Return it for an HTTP request of the call's body, and whether that has its text already.

        Settings that the body has applied are left out.
        """
        call = self._model_call
        call.has_sent_override = True
        applies = "text" if call.target.own_model is not None else call.target.applies
        override = call.override._replace(settings=None) if applies == "all" else call.override
        return override, applies != "nothing"

    @property
    def had_instructions(self) -> bool:
        """Whether the agent's own request had any, whatever a fork has made of them."""
        request = self._model_call.request
        return bool(system_text((request.unchanged or request).messages))

    @property
    def failure_data(self) -> dict[str, Any] | None:
        """JSON data that is logged with a model's failure, and is here again with a logged one."""
        return self._model_call.failure_data

    @failure_data.setter
    def failure_data(self, data: dict[str, Any] | None) -> None:
        self._model_call.failure_data = data

    @property
    def _model_call(self) -> ModelCall:
        assert isinstance(self._call, ModelCall)
        return self._call

    def add_bill(self, bill: dict[str, Any]) -> None:
        self._model_call.bills.append(bill)

    def begin_to_answer(self) -> None:
        """Note that the agent is given a part of the reply. After a Stop, it takes a rewind."""
        self._model_call.has_begun_to_answer = True

    def fail_the_command(self, error: Exception) -> None:
        """Have the user's command raise `error`, from any thread. The agent might swallow it."""
        Portal(self._gate.loop).soon(self._gate.fail, error)

    def failed_as(self, error: BaseException) -> None:
        """Note that the agent's SDK has raised `error` for this model call's failure."""
        self._gate.failures.note_raised(self._model_call, error)

    def count_retry(self) -> None:
        """Note, from any thread, that the provider's SDK is trying the request again."""
        if isinstance(self._call, ModelCall):
            self._call.retries += 1
            self._gate.settings.listeners.notify()

    def failed_attempt(self, error: BaseException) -> None:
        """Log a failure that a handler inside the model call has taken."""
        if self._call.state == "running":
            writer.log_error(self._gate, self._call, explain(error), error)

    async def run_on(self, loop: asyncio.AbstractEventLoop, work: Any) -> Any:
        """Await the body's `work` on the program's own loop, to which its clients belong."""
        job = Job(loop, work)
        try:
            with self.waiting_for(loop):
                job.start()
                return await job.finished()
        finally:
            job.cancel()  # It is not waited for, as a pending sync call may be blocking that loop.

    @contextlib.contextmanager
    def waiting_for(self, loop: object) -> Iterator[None]:
        """Say that the body can go on only while the program's own `loop` does."""
        self._call.event_loop = loop
        self._gate.changed()
        try:
            yield
        finally:
            self._call.event_loop = None

    # What a model's `chat.stream` and `chat.random` lead to, on any thread

    def stream(self, text: str) -> None:
        if isinstance(self._call, ModelCall):
            self._call.streamed += text
            self._gate.settings.listeners.notify()

    def pinned(self) -> "ModelAttempt | RunningCall":
        return self._attempt or self

    def seed(self) -> str:
        """Return a seed from what the call is and where, whatever the order of parallel calls."""
        gate, call, outer = self._gate, self._call, self._call.parent
        assert isinstance(call, ModelCall)
        messages, lane = call.request.messages, call.conversation.lane
        place: list[Any] = [gate.seed, call.request.turn, call.agent, lane, messages.size]
        while outer is not None:
            place += [outer.agent, outer.tool, outer.arguments, outer.place_in_chat]
            outer = outer.parent
        key = canonical([*place, *(messages[1:2] if messages.instructions else messages[:1])])
        gate.draws[key] += 1
        return f"{key} {gate.draws[key]}"

    # For the runtime

    def twin(self, call: Call) -> "RunningCall":
        """Return the same for a copy of this call that the current task runs, outside the run."""
        twin = RunningCall(self._gate, call, self._invocation, self._first_context)
        twin.outer = None
        return twin

    @property
    def is_given_up(self) -> bool:
        """Whether something round it is being cancelled, so that it ends even if it resists."""
        return self._stopped_for == "outer" or bool(self.outer and self.outer.is_being_stopped)

    @property
    def is_being_stopped(self) -> bool:
        return self._stopped_for is not None or self.is_given_up

    def stop(self, reason: Literal["interrupt", "timeout", "outer"]) -> None:
        if self._attempt is not None:
            self._attempt.stop()
        if reason == "outer":  # Whoever says so cancels the task that waits for the call.
            self._stopped_for = reason
        elif self._stopped_for is None:
            self._stopped_for = reason
            if self.watch is not None and self.task is not None:
                self.task.cancel()

    def carry_on(self) -> None:
        """Release an interrupted call again, because its sync body has come to a sub-agent."""
        if self._call.state == "pending" and self._last_plan is not None:
            self._gate.release(self._call, self._last_plan)

    async def work(self, start: Start, limit: float | None = None, is_sync: bool = False) -> Worked:
        """Run the body. Raise only `Interrupted`, or CancelledError if the call is given up."""
        task = self.task
        assert task is not None
        cancels_before, self._last_plan = task.cancelling(), self._call.plan
        if self._stopped_for == "interrupt":  # It was stopped as soon as it had been released.
            self._stopped_for = None
            raise Interrupted
        self.watch = watch = Stopwatch(limit, lambda: self.stop("timeout"))
        if self.outer is not None:
            self.update_outer_watches()
        attempt = self._attempt = ModelAttempt(self) if self.kind == "model" else None
        context = self._context_of_body()
        body = self._outlasting_a_stop(start, context) if is_sync else _outcome_in(context, start())
        try:
            value, error = await body
        finally:
            seconds, self.watch, self._attempt = watch.pause(), None, None
        is_cancelled = isinstance(error, asyncio.CancelledError)
        if attempt is not None:
            attempt.end(is_cancelled)
        own_cancels = self._stopped_for in ("interrupt", "timeout")
        if self.is_given_up or (is_cancelled and task.cancelling() > cancels_before + own_cancels):
            raise asyncio.CancelledError
        while task.cancelling() > cancels_before:  # A TaskGroup in the body can leave one too.
            task.uncancel()
        reason: str | None = self._stopped_for
        self._stopped_for = None
        if reason == "timeout":
            error = TimeoutError(f"{self.tool} gave no result within {limit:g} seconds")
        elif isinstance(error, KeyboardInterrupt):
            self._gate.fail(error)
            raise Interrupted
        elif reason == "interrupt":
            raise Interrupted
        return value, error, seconds

    def _context_of_body(self) -> contextvars.Context:
        """Return the releaser's context, with whatever the agent's framework has set on top."""
        assert self._call.plan is not None
        context = self._call.plan.context.copy()
        for variable, value in contextvars.copy_context().items():
            if self._first_context.get(variable, _UNSET) is not value:
                context.run(variable.set, value)
        owner = Owner(self._invocation, self, self.kind == "tool", self._attempt)
        context.run(position.move_to, Position(owner))
        return context

    async def _outlasting_a_stop(self, start: Start, context: contextvars.Context) -> Outcome:
        """Run a sync tool's body in a task of its own, or wait for the one that a Stop has left.

        A thread cannot be cancelled, and the tool must not run twice.
        """
        gate, call = self._gate, self._call
        body = gate.unfinished.pop(call.step, None)
        body = body or gate.loop.create_task(outcome_of(start()), context=context)
        try:
            return await asyncio.shield(body)
        except asyncio.CancelledError as cancellation:
            if self._stopped_for == "timeout" or call.sub_agents:
                body.cancel()
            else:
                gate.unfinished[call.step] = body
            return None, cancellation

    def update_outer_watches(self) -> None:
        """A call's watch stops while everything inside it is paused."""
        outer = self.outer
        while outer is not None and outer.watch is not None:
            if not outer.inner or any(call.watch and call.watch.ticking for call in outer.inner):
                outer.watch.resume()
            else:
                outer.watch.pause()
            outer = outer.outer


async def outcome_of(body: Awaitable[Any]) -> Outcome:
    """Return what the body returns or raises. SystemExit from a task would stop the loop."""
    try:
        return await body, None
    except GeneratorExit:
        raise
    except BaseException as error:
        return None, error


@types.coroutine
def _outcome_in(
    context: contextvars.Context, body: Coroutine[Any, Any, Any]
) -> Generator[Any, Any, Outcome]:
    """Do as `outcome_of`, in `context`. It stays in the task where the agent would run `body`."""
    advance: Callable[[Any], Any] = body.send
    sent: Any = None
    while True:
        try:
            awaited = context.run(advance, sent)
        except StopIteration as stop:
            return stop.value, None
        except BaseException as error:
            return None, error
        try:
            advance, sent = body.send, (yield awaited)
        except GeneratorExit:
            context.run(body.close)
            raise
        except BaseException as error:
            advance, sent = body.throw, error
