"""Taking one call through the gate: wait to be released, get an answer, log it."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from time import perf_counter
from typing import Any, TypeVar

from agentsim.engine import mocking, outcomes
from agentsim.engine.calls import Call, NoOutput, Plan, Stopwatch, ToolResult, TurnAborted
from agentsim.engine.functions import in_context
from agentsim.engine.gate import Gate
from agentsim.engine.planning import validate
from agentsim.log.events import Source
from agentsim.log.replies import Reply, as_reply
from agentsim.log.tree import ModelNode, ToolNode
from agentsim.log.values import capture
from agentsim.mocks.ready_made import ReadyMade
from agentsim.mocks.state import ToolContext, changes_between

T = TypeVar("T")
ContextFor = Callable[[Call, Plan], contextvars.Context]

_TIME_SLICE = 0.02


class _Retry(Exception):
    """The call has no outcome, and is pending again."""


def hogs_loop(gate: Gate) -> bool:
    """A run in which nothing waits must still let other simulators, and interrupts, through."""
    if (now := perf_counter()) < gate.slice_ends:
        return False
    # If another task began this slice, the loop has had a turn since.
    began_slice, gate.slice_task = gate.slice_task, asyncio.current_task()
    gate.slice_ends = now + _TIME_SLICE
    return began_slice is gate.slice_task


async def pass_through(
    gate: Gate,
    call: Call,
    answer: Callable[[Gate, Call, Plan, ContextFor], Coroutine[Any, Any, T]],
    context_for: ContextFor,
) -> T:
    call.task = task = asyncio.current_task()
    assert task is not None
    cancels_before = task.cancelling()
    try:
        while True:
            try:
                gate.admit(call)
                if call.plan is None:
                    call.released = asyncio.get_running_loop().create_future()
                    await call.released
                assert call.plan is not None
                return await answer(gate, call, call.plan, context_for)
            except asyncio.CancelledError:
                if call.cancelled_for != "interrupt":
                    if call.at_work:
                        outcomes.log_error(gate, call, "Cancelled before it ended.")
                    raise
                call.cancelled_for = None
                _uncancel(task, cancels_before)
                outcomes.log_error(gate, call, "Interrupted. The call is pending again.")
            except _Retry:
                gate.halt()
            for mock in call.plan.used if call.plan else ():
                gate.count_use(mock, call.tool, -1)
    finally:
        gate.retire(call)


def _uncancel(task: asyncio.Task[Any], down_to: int) -> None:
    while task.cancelling() > down_to:
        task.uncancel()


async def _work(
    gate: Gate, call: Call, context: contextvars.Context, body: Coroutine[Any, Any, Any]
) -> tuple[Any, BaseException | None, float]:
    """What `body` returned or raised, and how long it worked. Only a cancellation gets out."""
    task, limit = call.task, call.target.timeout
    assert task is not None
    cancels_before = task.cancelling()
    call.watch = watch = Stopwatch(limit, call.time_out)
    if call.parent is not None:
        call.update_outer_watches()
    value, error = None, None
    try:
        value = await in_context(context, body)
    except GeneratorExit:
        raise
    except BaseException as raised:
        error = raised
    finally:
        duration = watch.pause()
        call.watch = None  # It refers to the call: a cycle would keep all of a round's objects.
    if call.cancelled_for == "timeout":
        call.cancelled_for = None
        error = TimeoutError(f"{call.tool} gave no result within {limit:g} seconds")
    elif call.cancelled_for or (
        isinstance(error, asyncio.CancelledError) and task.cancelling() > cancels_before
    ):
        raise asyncio.CancelledError
    if task.cancelling():
        # The body shares this task, which a TaskGroup can leave marked as cancelled (before 3.13).
        _uncancel(task, cancels_before)
    if isinstance(error, KeyboardInterrupt):
        outcomes.log_error(gate, call, "Interrupted. The call is pending again.")
        gate.fail(error)
        raise _Retry
    return value, error, duration


async def answer_model(
    gate: Gate, call: Call, plan: Plan, context_for: ContextFor
) -> tuple[Reply, list[Call]]:
    if isinstance(plan.node, ModelNode):
        return outcomes.log_reply(gate, call, plan.node.reply, plan, None)
    if plan.source == "manual":
        return outcomes.log_reply(gate, call, plan.value, plan, None)
    call.streamed = ""
    reply, error, duration = await _work(gate, call, context_for(call, plan), _ask_model(call))
    if error is not None:
        call.failure = error
        outcomes.log_error(gate, call, outcomes.explain(error), error)
        raise _Retry
    return outcomes.log_reply(gate, call, reply, plan, duration)


async def _ask_model(call: Call) -> Reply:
    assert call.ask is not None
    return as_reply(await call.ask())


def answer_tool(
    gate: Gate, call: Call, plan: Plan, context_for: ContextFor
) -> Coroutine[Any, Any, ToolResult]:
    if plan.source == "mock" or plan.runs_body:
        return _run_tool(gate, call, plan, context_for(call, plan))
    return _answer_at_once(gate, call, plan)


async def _answer_at_once(gate: Gate, call: Call, plan: Plan) -> ToolResult:
    if isinstance(plan.node, ToolNode):
        if plan.node.output is None:
            return _drop(gate, call)
        return outcomes.log_recorded_output(gate, call, plan.node, entered=False)
    if call.verdict is not None and plan.source == "guard":
        result = outcomes.from_guard(call.verdict)
    elif isinstance(plan.value, BaseException):
        result = outcomes.failed(plan.value, plan.source)
    else:
        result = outcomes.succeeded(plan.value, plan.source)
    outcomes.log_output(gate, call, result, plan)
    return result


async def _run_tool(gate: Gate, call: Call, plan: Plan, context: contextvars.Context) -> ToolResult:
    body: Callable[[dict[str, Any]], Any] | None = call.target.run
    state_name = call.target.context_name
    if plan.source == "mock":
        mock, delay = plan.value, 0.0
        while isinstance(mock, ReadyMade):
            plan.used += (mock,)
            mock, seconds = mock.pick(gate.count_use(mock, call.tool))
            delay += seconds
        state_name = mocking.context_name(mock)
        body = lambda arguments: mocking.play(mock, delay, arguments)  # noqa: E731
    assert body is not None
    if state_name is None:
        done = await _work(gate, call, context, _call_with_arguments(body, call, {}))
        return _conclude(gate, call, plan, *done, None)
    # One at a time: only then is each change to the state the work of one call.
    async with gate.state_lock:
        state = capture(gate.state)
        extra = {state_name: ToolContext(state)}
        value, error, duration = await _work(
            gate, call, context, _call_with_arguments(body, call, extra)
        )
        try:
            changes = changes_between(gate.state, state)
        except Exception as invalid:
            changes, error = None, error or invalid
        return _conclude(gate, call, plan, value, error, duration, changes)


async def _call_with_arguments(
    body: Callable[[dict[str, Any]], Any], call: Call, extra: dict[str, Any]
) -> Any:
    arguments = validate(call)
    call.validated = None  # The body may change them, and may be run again.
    return await body(arguments | extra if extra else arguments)


def _drop(gate: Gate, call: Call) -> ToolResult:
    """End a call with no output, as its recording has none."""
    gate.unlogged.dropped.add(call.step)
    return ToolResult(None, None, None)


def _conclude(
    gate: Gate,
    call: Call,
    plan: Plan,
    value: Any,
    error: BaseException | None,
    duration: float,
    changes: dict[str, Any] | None,
) -> ToolResult:
    if isinstance(error, NoOutput):
        return _drop(gate, call)
    if isinstance(node := plan.node, ToolNode) and node.output is not None:
        entered = call.inner is not None
        left_inside = entered and gate.replay is not None and not gate.replay.following
        if node is call.original or not left_inside:
            if error is not None and not node.output.is_error:
                text = f"Running it again failed: {outcomes.explain(error)}"
                outcomes.log_error(gate, call, text, error)
            return outcomes.log_recorded_output(gate, call, node, entered)
    source: Source = "mock" if plan.source == "mock" else "real"
    if call.aborted_inside or isinstance(error, TurnAborted):
        text = "Stopped: the sub-agent kept repeating a call. The turn ends here."
        result = ToolResult(text, text, "guard", True)
    elif error is not None:
        result = outcomes.failed(error, source)
    elif isinstance(value, ToolResult):
        output, data = capture(value.output), capture(value.data)
        result = ToolResult(value.value, output, source, value.is_error, value.error, data)
    else:
        result = outcomes.succeeded(value, source)
    outcomes.log_output(gate, call, result, plan, duration, changes)
    return result
