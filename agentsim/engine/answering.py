"""One call's way through the gate: wait to be released, carry out the plan, log the outcome."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from time import perf_counter
from typing import Any, TypeVar

from agentsim.engine import mocking, recorder
from agentsim.engine.calls import Decision, NoOutput, ToolResult, TurnAborted
from agentsim.engine.functions import in_context
from agentsim.engine.gate import Gate
from agentsim.engine.outages import is_outage
from agentsim.engine.responders import validate
from agentsim.engine.state import Asking, Call, Plan, Stopwatch
from agentsim.errors import explain
from agentsim.log.drift import drift
from agentsim.log.events import Event, Source
from agentsim.log.replies import Reply, as_reply
from agentsim.log.tree import ModelNode, ToolNode
from agentsim.log.values import NotPlainError, capture, copy_plain
from agentsim.mocks.ready_made import ReadyMade
from agentsim.mocks.state import ToolContext, changes_between

T = TypeVar("T")
ContextFor = Callable[[Call, Plan], contextvars.Context]

_TIME_SLICE = 0.02
_INTERRUPTED = "Interrupted. The call is pending again."


class _PendingAgain(Exception):
    """The call has no outcome."""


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
                        recorder.log_error(gate, call, "Cancelled before it ended.")
                    raise
                call.cancelled_for = None
                _uncancel(task, cancels_before)
                recorder.log_error(gate, call, _INTERRUPTED)
            except _PendingAgain:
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
        recorder.log_error(gate, call, _INTERRUPTED)
        gate.fail(error)
        raise _PendingAgain
    return value, error, duration


# A model call


async def answer_model(
    gate: Gate, call: Call, plan: Plan, context_for: ContextFor
) -> tuple[Reply, list[Call]]:
    asking, given = call.asking, plan.value
    assert asking is not None
    if isinstance(node := plan.node, ModelNode):
        if node.replied:
            return recorder.log_reply(gate, call, node.reply, plan, None)
        if (error := recorder.log_recorded_failure(gate, call, node)) is None:
            raise NoOutput
        gate.raised[id(error)] = (error, call)
        raise error
    if given is None and (experiment := gate.settings.experiment) is not None:
        assert call.request is not None
        given = experiment.earlier_reply(call.request)
        if given is None and not experiment.spend_model_call():
            raise _PendingAgain
    if isinstance(given, Reply):
        return recorder.log_reply(gate, call, given, plan, None)
    if given is not None and asking.run_failing is None:
        error = given.with_traceback(None)
    else:
        call.streamed, call.retries, plan.source = "", 0, "real"
        context = context_for(call, plan)
        reply, error, duration = await _work(gate, call, context, _ask_model(asking, given))
        _note_outage(gate, call, error)
        if error is None:
            return recorder.log_reply(gate, call, reply, plan, duration)
    # With no handler to go to, the agent's code is not unwound, and so need not be run again.
    raises = isinstance(error, Exception) and asking.has_handler()
    recorder.log_error(gate, call, explain(error), error, raises)
    if not raises:
        call.failure = error
        raise _PendingAgain
    if isinstance(call.recorded, ModelNode) and gate.replay is not None:
        gate.replay.compare_failure(call.step, call.recorded, explain(error))
    gate.raised[id(error)] = (error, call)
    raise error


def _note_outage(gate: Gate, call: Call, error: BaseException | None) -> None:
    """The agent may swallow the error. Only a reply to a call that it makes later undoes that."""
    asker = call.agent, gate.book.turn
    if error is not None and is_outage(error):
        gate.outages[asker] = gate.book.last_step, error
    elif error is None and asker in gate.outages and call.step > gate.outages[asker][0]:
        del gate.outages[asker]


async def _ask_model(asking: Asking, failure: Exception | None) -> Reply:
    if failure is not None and asking.run_failing is not None:
        return as_reply(await asking.run_failing(failure))
    assert asking.run is not None
    reply = as_reply(await asking.run())
    return reply if asking.shape is None else asking.shape(reply)


# A tool call


async def answer_approval(gate: Gate, call: Call, plan: Plan, _: ContextFor) -> Decision:
    decision: Decision = plan.value
    recorder.log_decision(gate, call, decision, plan.source)
    return decision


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
        return recorder.log_recorded_output(gate, call, plan.node, entered=False)
    call.runs_again = False
    if call.verdict is not None and plan.source == "guard":
        result = from_guard(call.verdict)
    elif isinstance(plan.value, BaseException):
        result = failed(plan.value, plan.source)
    else:
        result = succeeded(plan.value, plan.source)
    recorder.log_output(gate, call, result, plan)
    return result


async def _run_tool(gate: Gate, call: Call, plan: Plan, context: contextvars.Context) -> ToolResult:
    body: Callable[[dict[str, Any]], Any] | None = call.target.run
    state_name = call.target.context_name
    if plan.source == "mock":
        mock, delay, call.runs_again = plan.value, 0.0, False
        while isinstance(mock, ReadyMade):
            plan.used += (mock,)
            seed = _mock_seed(gate, call, len(plan.used))
            mock, seconds = mock.pick(gate.count_use(mock, call.tool), seed)
            delay += seconds
        state_name = mocking.context_name(mock)
        body = lambda arguments: mocking.play(mock, delay, arguments)  # noqa: E731
    elif call.runs_again:
        gate.warnings[rerun_notice(call.tool, call.step)] = None
        gate.reruns.add(call.step)
    assert body is not None
    changes = None
    if state_name is None:
        value, error, duration = await _work(gate, call, context, _with_arguments(body, call, {}))
    else:
        # One at a time: only then is each change to the state the work of one call.
        async with gate.state_lock:
            state = capture(gate.book.state)
            work = _with_arguments(body, call, {state_name: ToolContext(state)})
            value, error, duration = await _work(gate, call, context, work)
            try:
                changes = changes_between(gate.book.state, state)
            except Exception as invalid:
                error = error or invalid
    if error is not None and call.inner is not None:
        error = await _unless_a_model_failed(gate, call, error)
    return _conclude(gate, call, plan, value, error, duration, changes)


def _mock_seed(gate: Gate, call: Call, nesting: int) -> str:
    """In a trial, each tool's mock, and each mock inside another, draws apart from the rest."""
    experiment = gate.settings.experiment
    return f"{gate.seed}:{call.tool}:{nesting}" if experiment and experiment.varies_mocks else "0"


def rerun_notice(tool: str | None, step: int) -> str:
    return (
        f"The tool {tool!r} (step {step}) ran again for real, as only its own code leads to the "
        "sub-agent inside it. Whatever it does before that has now been done twice."
    )


async def _with_arguments(
    body: Callable[[dict[str, Any]], Any], call: Call, extra: dict[str, Any]
) -> Any:
    arguments = validate(call)
    call.validated = None  # The body may change them, and may be run again.
    return await body(arguments | extra if extra else arguments)


async def _unless_a_model_failed(gate: Gate, call: Call, error: BaseException) -> BaseException:
    """A sub-agent's failure that its tool lets out is unhandled, and no result of that tool."""
    inner = gate.failed_with(error)
    if inner is None or not inner.is_inside(call):
        return error
    if is_history(gate, inner):
        return NoOutput()
    call.sub_agents += 1
    gate.reopen(inner, error)
    await asyncio.Event().wait()  # Its siblings go on, until the run is rebuilt or abandoned.
    return error


def is_history(gate: Gate, failed: Call) -> bool:
    """Whether the failure is a recorded one, after which the user went on to another turn."""
    from_recording = failed.plan is not None and failed.plan.node is not None
    return from_recording and gate.past is None and bool(gate.replay and gate.replay.more_turns)


def _drop(gate: Gate, call: Call) -> ToolResult:
    """End a call with no output, as its recording has none."""
    gate.book.unlogged.dropped[call.step] = True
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
        if node is call.past or not left_inside:
            if gate.is_sandboxed and error is None and not node.inside:
                _warn_of_drift(gate, call, node.output, value)
            if error is not None and not node.output.is_error:
                recorder.log_error(gate, call, f"Running it again failed: {explain(error)}", error)
            return recorder.log_recorded_output(gate, call, node, entered)
    source: Source = "mock" if plan.source == "mock" else "real"
    if call.aborted_inside or isinstance(error, TurnAborted):
        text = "Stopped: the sub-agent kept repeating a call. The turn ends here."
        result = ToolResult(text, text, "guard", True)
    elif error is not None:
        result = failed(error, source)
    elif isinstance(value, ToolResult):
        output, data = capture(value.output), capture(value.data)
        result = ToolResult(value.value, output, source, value.is_error, value.error, data)
    else:
        result = succeeded(value, source)
    recorder.log_output(gate, call, result, plan, duration, changes)
    return result


def _warn_of_drift(gate: Gate, call: Call, logged: Event, value: Any) -> None:
    output = capture(value.output if isinstance(value, ToolResult) else value)
    if not gate.has_drifted and drift(logged.output, output) is not None:
        gate.has_drifted = True
        gate.warnings[
            f"On the new world, {call.tool} (step {call.step}) gave another result than the logged "
            "one, so that world may not be as it was. The model is given the logged result."
        ] = None


def succeeded(value: Any, source: Source) -> ToolResult:
    try:
        data = copy_plain(value)
    except (NotPlainError, RuntimeError):
        return ToolResult(value, capture(value), source)
    return ToolResult(data, data, source)


def failed(error: BaseException, source: Source) -> ToolResult:
    text = explain(error)
    return ToolResult(text, text, source, True, error)


def from_guard(detection: Event) -> ToolResult:
    aborts = detection.repeat_level == "abort"
    text = (
        f"Stopped: {detection.text} The turn ends here."
        if aborts
        else f"This call was not run, because you are repeating yourself: {detection.text} "
        "Try something else: other arguments, another tool, or an answer to the user."
    )
    return ToolResult(text, text, "guard", aborts)
