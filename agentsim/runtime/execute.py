"""One call's way through the gate: wait to be released, carry out the plan, log the outcome."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from agentsim.engine import writer
from agentsim.engine.call import Call, FunctionCall, ModelCall, Plan
from agentsim.engine.logged_results import mocked_with
from agentsim.engine.picking import pick
from agentsim.engine.playback.secrets import revealed_output
from agentsim.engine.resolve import validate
from agentsim.engine.targets import Decision, ModelTarget, NoOutput, ToolResult, TurnAborted
from agentsim.errors import MockError, UsageError, explain
from agentsim.log.drift import drift
from agentsim.log.events import Event, Source, origin
from agentsim.log.replies import Reply, as_reply
from agentsim.log.results import KeptResult, type_tag
from agentsim.log.tree import ModelNode, ToolNode
from agentsim.log.values import NotPlainError, capture, copy_plain
from agentsim.mocks.stand_ins import NO_MOCK, LoggedCall, PlayedBy
from agentsim.mocks.state import ToolContext, changes_between, parameters_of, wants_context
from agentsim.runtime.overrides import check_it_was_sent
from agentsim.runtime.playing import NotPlayed, play_tool
from agentsim.runtime.running import Interrupted, RunningCall, Worked, outcome_of
from agentsim.runtime.threads import invoke, is_async
from agentsim.runtime.waiting import AsyncGate

T = TypeVar("T")
AnyCall = TypeVar("AnyCall", bound=Call)

_INTERRUPTED = "Interrupted. The call is pending again."
_GOES_ON = (
    "Interrupted. The call is pending again, but a sync tool cannot be cancelled. "
    "To release the call takes the result of that first run."
)
_CUT_OFF = (
    "Stopped, and the script's processes were ended. The call is pending again. To release it "
    "starts it anew, whatever it had done outside by then."
)


class _PendingAgain(Exception):
    """The call has no outcome, and why is in the log already."""


async def pass_through(
    gate: AsyncGate,
    call: AnyCall,
    running: RunningCall,
    carry_out: Callable[[AsyncGate, AnyCall, Plan], Awaitable[T]],
) -> T:
    gate.running[call] = running
    if running.outer is not None:
        running.outer.inner.add(running)
    try:
        while True:
            gate.admit(call)
            if call.plan is None:
                running.update_outer_watches()
                running.released = gate.loop.create_future()
                await running.released
            plan = call.plan
            assert plan is not None
            try:
                return await carry_out(gate, call, plan)
            except Interrupted:
                goes_on = call.step in gate.unfinished
                text = _CUT_OFF if gate.is_cut_off else _GOES_ON if goes_on else _INTERRUPTED
                writer.log_error(gate, call, text)
                if isinstance(call, ModelCall) and call.has_begun_to_answer:
                    gate.failures.to_retry.add(call.step)
            except _PendingAgain:
                gate.halt()
            for mock in plan.counted_mocks:
                gate.count_use(mock, running.tool or "", -1)
    except asyncio.CancelledError:
        if call.is_working:
            writer.log_error(gate, call, "Cancelled before it ended.")
        raise
    finally:
        del gate.running[call]
        gate.failures.to_retry.discard(call.step)
        if running.outer is not None:
            running.outer.inner.discard(running)
            running.update_outer_watches()
        gate.retire(call)


# A model call


async def answer_model(gate: AsyncGate, call: ModelCall, plan: Plan) -> Reply:
    target, given, running = call.target, plan.value, gate.running[call]
    if isinstance(node := plan.node, ModelNode):
        if node.replied:
            return writer.log_reply(gate, call, node.reply, plan)
        if (error := writer.log_recorded_failure(gate, call, node)) is None:
            raise NoOutput
        gate.failures.note_raised(call, error)
        raise error
    if given is None and (experiment := gate.settings.experiment) is not None:
        given = experiment.earlier_reply(call.request)
        if given is None and not experiment.spend_model_call():
            raise _PendingAgain
    if isinstance(given, Reply):
        return writer.log_reply(gate, call, given, plan)
    if given is not None and target.run_failing is None:
        error = given.with_traceback(None)
    else:
        call.streamed, call.retries, call.bills, plan.source = "", 0, [], "real"
        ask = partial(_ask_model, target, given)
        reply, error, seconds = await running.work(ask)
        if error is not None or gate.failures.outages:
            gate.failures.note_outcome(call, error, gate.book.last_step)
        if error is None:
            _refuse_an_unsent_override(gate, call)
            return writer.log_reply(gate, call, reply, plan, seconds)
    writer.log_error(gate, call, explain(error), error, raised=not target.stays_pending)
    if target.stays_pending:
        call.failure = error
        raise _PendingAgain
    gate.playback.compare_failure(call.step, gate.playback.recorded(call.logged), explain(error))
    gate.failures.note_raised(call, error)
    raise error


def _refuse_an_unsent_override(gate: AsyncGate, call: ModelCall) -> None:
    try:
        check_it_was_sent(call)
    except UsageError as refusal:
        gate.fail(refusal)
        raise _PendingAgain from None


async def _ask_model(target: ModelTarget, failure: Exception | None) -> Reply:
    if failure is not None and target.run_failing is not None:
        return as_reply(await target.run_failing(failure))
    assert target.run is not None
    reply = as_reply(await target.run())
    return reply if target.check_reply is None else target.check_reply(reply)


# A tool call


async def answer_approval(gate: AsyncGate, call: FunctionCall, plan: Plan) -> Decision:
    decision: Decision = plan.value
    writer.log_decision(gate, call, decision, plan.source)
    return decision


async def answer_tool(gate: AsyncGate, call: FunctionCall, plan: Plan) -> ToolResult:
    if plan.source == "mock" or plan.runs_body:
        worked, changes = await _run_tool(gate, call, plan)
        return _conclude(gate, call, plan, worked, changes)
    if isinstance(plan.node, ToolNode):
        if plan.node.output is None:
            return _drop(gate, call)
        if (put_back := call.target.put_back) is not None:
            put_back(plan.node.output, gate.playback.index.asides_inside(plan.node))
        return writer.log_recorded_output(gate, call, plan.node, plan.value)
    if call.blocked_by is not None and plan.source == "guard":
        result = writer.guard_result(call.blocked_by)
    elif isinstance(plan.value, BaseException):
        result = _failed(plan.value, plan.source)
    else:
        result = _succeeded(gate, call, plan.value, plan.source)
    writer.log_output(gate, call, result)
    return result


async def _run_tool(
    gate: AsyncGate, call: FunctionCall, plan: Plan
) -> tuple[Worked, dict[str, Any] | None]:
    """Run the body or its mock. Return how that went, and what it changed in the state."""
    target = call.target
    if plan.source == "mock":
        body, state_name = _pick_mock(gate, call, plan)
    else:
        assert target.run is not None
        body, state_name = target.run, target.context_name
    if plan.runs_again:
        gate.warnings[f"rerun of {call.step}"] = rerun_notice(call.tool, call.step)
    is_sync = plan.source == "real" and bool(target.function and not is_async(target.function))

    async def run_body(**more: Any) -> Any:
        arguments, call.validated = validate(call), None  # The body may change them.
        return await body(arguments | more)

    async def with_state() -> tuple[Any, BaseException | None, dict[str, Any] | None]:
        before, state = capture(gate.book.state), capture(gate.book.state)
        value, error = await outcome_of(run_body(**{str(state_name): ToolContext(state)}))
        if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
            raise error
        try:
            return value, error, changes_between(before, state)
        except Exception as invalid:
            return value, error or invalid, None

    running: RunningCall = gate.running[call]
    if state_name is None:
        return await running.work(run_body, target.timeout, is_sync), None
    # One at a time: only then is each change to the state the work of one call.
    async with gate.state_lock:
        ended, error, seconds = await running.work(with_state, target.timeout, is_sync)
    value, error, changes = ended or (None, error, None)
    return (value, error, seconds), changes


def rerun_notice(tool: str | None, step: int) -> str:
    return (
        f"The tool {tool!r} (step {step}) ran again for real, as only its own code leads to the "
        "sub-agent inside it. What it changes in memory before that has now been changed twice."
    )


def _conclude(
    gate: AsyncGate, call: FunctionCall, plan: Plan, worked: Worked, changes: dict[str, Any] | None
) -> ToolResult:
    value, error, seconds = worked
    if isinstance(error, NoOutput):
        return _drop(gate, call)
    if isinstance(
        error, NotPlayed
    ):  # It is no failure of the tool's, so the agent must not get it.
        call.not_played = str(error)
        writer.log_error(gate, call, str(error), error.__cause__)
        raise _PendingAgain
    if isinstance(node := plan.node, ToolNode) and node.output is not None:
        has_left_inside = call.had_sub_agent and not gate.playback.following
        if gate.playback.is_past(node) or not has_left_inside:
            if (gate.is_sandboxed or gate.has_own_process) and error is None and not node.inside:
                _warn_of_drift(gate, call, node.output, value)
            if error is not None and not node.output.is_error:
                writer.log_error(gate, call, f"Running it again failed: {explain(error)}", error)
            return writer.log_recorded_output(gate, call, node, plan.value)
    source: Source = "mock" if plan.source == "mock" else "real"
    if call.aborted_inside or isinstance(error, TurnAborted):
        text = "Stopped: the sub-agent kept repeating a call. The turn ends here."
        result = ToolResult(text, text, "guard", True)
    elif error is not None:
        result = _failed(error, source)
    elif isinstance(value, ToolResult):
        output, data = capture(value.output), capture(value.data)
        result = replace(value, output=output, source=source, data=data)
        if value.as_logged is None:
            gate.book.objects.results[call.step] = KeptResult(value.value)
    else:
        result = _succeeded(gate, call, value, source)
    writer.log_output(gate, call, result, seconds, changes)
    return result


def _succeeded(gate: AsyncGate, call: FunctionCall, value: Any, source: Source) -> ToolResult:
    """The agent gets the tool's own object, and the log and the forks get copies."""
    try:
        data = copy_plain(value)
    except (NotPlainError, RuntimeError):
        data, kept = capture(value), KeptResult(value)
        gate.book.objects.results[call.step], tag = kept, type_tag(value, data)
        return ToolResult(kept.copy() if kept.is_stream else value, data, source, value_type=tag)
    # A mock's value serves many calls, so the agent must not be able to change it.
    return ToolResult(value if source == "real" else copy_plain(data), data, source)


def _failed(error: BaseException, source: Source) -> ToolResult:
    text = explain(error)
    return ToolResult(text, text, source, True, error)


def _drop(gate: AsyncGate, call: FunctionCall) -> ToolResult:
    """End a call with no output, as its recording has none."""
    gate.book.mark(call.step, "dropped")
    return ToolResult(None, None, None)


def _warn_of_drift(gate: AsyncGate, call: FunctionCall, logged: Event, value: Any) -> None:
    output = capture(value.output if isinstance(value, ToolResult) else value)
    if "drift" not in gate.warnings and drift(logged.output, output) is not None:
        gate.warnings["drift"] = (
            f"On the new world, {call.tool} (step {call.step}) gave another result than the logged "
            "one, so that world may not be as it was. The model is given the logged result."
        )


# A mock


def _pick_mock(
    gate: AsyncGate, call: FunctionCall, plan: Plan
) -> tuple[Callable[[dict[str, Any]], Awaitable[Any]], str | None]:
    """Return the mock as a body, and the parameter in which it takes a ToolContext, if it does."""
    mock, delay, plan.counted_mocks = pick(gate, call, plan.value)
    for each in plan.counted_mocks:
        gate.count_use(each, call.tool)
    if mock is NO_MOCK:  # A call that was released with it has moved a `sequence` on.
        raise _PendingAgain
    if isinstance(mock, LoggedCall):
        mock = partial(_from_a_log, gate, call, mock)
    elif isinstance(mock, PlayedBy):
        mock = partial(play_tool, gate, call, mock)
    wanted = (p.name for p in parameters_of(mock) if wants_context(p)) if callable(mock) else ()
    return partial(_play_mock, mock, delay), next(iter(wanted), None)


async def _from_a_log(gate: AsyncGate, call: FunctionCall, logged: LoggedCall) -> ToolResult:
    output = revealed_output(logged.output, logged.run)
    source = output.from_log.get("source") if output.from_log else origin(output)
    taken = {"run": logged.run, "step": output.step, "source": source}
    return mocked_with(gate, call, replace(output, from_log=taken), logged.kept)


async def _play_mock(mock: Any, delay: float, arguments: Mapping[str, Any]) -> Any:
    if delay:
        await asyncio.sleep(delay)
    if isinstance(mock, type) and issubclass(mock, BaseException):
        raise mock()
    if isinstance(mock, BaseException):
        raise mock.with_traceback(None)  # Otherwise it would grow with each use.
    if not callable(mock):
        return mock
    args, kwargs = _declared_arguments(parameters_of(mock), arguments)
    return await invoke(mock, *args, **kwargs)


def _declared_arguments(
    parameters: list[inspect.Parameter], arguments: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Return those of `arguments` that a function declares, ready to call it with."""
    args, kwargs, rest = [], {}, dict(arguments)
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            kwargs.update(rest)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            continue
        elif parameter.name not in rest and parameter.default is parameter.empty:
            raise MockError(
                f"The mock asks for {parameter.name!r}, but the call's arguments are: "
                f"{', '.join(arguments) or 'none'}."
            )
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            args.append(rest.pop(parameter.name, parameter.default))
        elif parameter.name in rest:
            kwargs[parameter.name] = rest.pop(parameter.name)
    return args, kwargs
