"""Writing what became of a call into the log."""

import contextlib
import copy
import dataclasses
from collections.abc import Sequence
from time import time
from typing import Any

from agentsim.engine.calls import Call, Plan, ToolResult
from agentsim.engine.gate import Gate
from agentsim.engine.replay import LANE
from agentsim.errors import ToolError, describe, format_traceback
from agentsim.log.events import Event, Kind, Source, origin
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.tree import ModelNode, ToolNode, events_in
from agentsim.log.values import NotPlainError, capture, copy_plain, parse_arguments
from agentsim.mocks.ready_made import ReadyMade

_GRAVITY = {"notice": 0, "warn": 1, "abort": 2, None: 0}
_OTHER_LOOP = ' (For objects bound to another event loop, use Simulator(..., runner="nested").)'


def event_for(gate: Gate, call: Call, kind: Kind, **fields: Any) -> Event:
    return Event(
        kind=kind,
        step=call.step,
        turn=gate.turn,
        agent=call.agent,
        depth=call.depth,
        parent=call.parent.step if call.parent else None,
        tool=call.tool,
        call_id=call.call_id,
        **fields,
    )


def log_error(gate: Gate, call: Call, text: str, error: BaseException | None = None) -> None:
    trace = None if error is None else format_traceback(error)
    gate.log(
        [event_for(gate, call, "error", text=text, is_error=True, traceback=trace, time=time())]
    )


def explain(error: BaseException) -> str:
    text = describe(error)
    other_loop = "different loop" in text or "different event loop" in text
    return text + _OTHER_LOOP if isinstance(error, RuntimeError) and other_loop else text


def announce(gate: Gate, call: Call, request: Event) -> list[Event]:
    """The events to log for a tool call that has been asked for: `request`, and its repeats."""
    detections = gate.detect(request)
    original = call.original
    if gate.prefix is not None and isinstance(original, ToolNode) and gate.prefix.answers(original):
        detections = original.detections  # The policy may have changed since.
    elif detections and call.recorded is None:  # In a replay, the guard only reports.
        call.verdict = _gravest([found for found in detections if gate.watcher.blocks(found)])
    if not detections:
        return [request]
    call.repeat = _gravest(detections)
    return [request, *detections]


def _gravest(detections: Sequence[Event]) -> Event | None:
    return max(detections, key=lambda found: _GRAVITY[found.repeat_level], default=None)


def log_reply(
    gate: Gate, call: Call, reply: Reply, plan: Plan, duration: float | None
) -> tuple[Reply, list[Call]]:
    """Log a model's reply. Returns it as logged, with an id on each call, and those calls."""
    node = plan.node if isinstance(plan.node, ModelNode) else None
    restored = node if node is call.original else None
    if node is None:
        calls = [ToolCall(c.name, parse_arguments(c.arguments), c.id) for c in reply.calls]
        reply = Reply(reply.text, calls, reply.usage, reply.data and capture(reply.data))
    recorded = call.recorded if isinstance(call.recorded, ModelNode) else None
    if recorded is not None and recorded is not node and gate.replay is not None:
        recorded = recorded if gate.replay.same_reply(call.step, recorded, reply) else None

    shared: dict[str, Any] = {
        "model_step": call.step,
        "reply_source": restored.first.reply_source if restored else plan.source,
        "time": node.first.time if node else time(),
    }
    usage = reply.usage
    first = {
        **shared,
        "duration": node.first.duration if node else duration,
        "input_tokens": usage and usage.input_tokens,
        "output_tokens": usage and usage.output_tokens,
        "data": reply.data if call.lane is None else {**(reply.data or {}), LANE: call.lane},
    }
    events: list[Event] = []
    if reply.text or not reply.calls:
        events.append(event_for(gate, call, "message", text=reply.text or "", **first))

    announced: dict[str, Call] = {}
    for index, requested in enumerate(reply.calls):
        original = restored.calls[index] if restored else None
        tool = Call(gate.number(original), call.agent, call.parent)
        tool.tool, tool.arguments, tool.lane = requested.name, requested.arguments, call.lane
        tool.original, tool.recorded = original, recorded.calls[index] if recorded else None
        call_id = str(requested.id or f"call_{tool.step}")
        while call_id in announced:
            call_id += f"_{tool.step}"
        tool.call_id = call_id
        announced[call_id] = tool
        if original is not None and original.step == tool.step:
            request = original.request
        else:
            fields = shared if events else first
            request = event_for(gate, tool, "function_call", arguments=tool.arguments, **fields)
        events += announce(gate, tool, request)

    gate.unlogged.unanswered.pop(call.step, None)
    if restored is not None and gate.prefix is not None:
        gate.prefix.settle(restored)
    gate.log(events)
    calls = [ToolCall(c.tool or "", c.arguments, call_id) for call_id, c in announced.items()]
    text = reply.text if calls else reply.text or ""
    return Reply(text or (None if calls else ""), calls, usage, reply.data), list(
        announced.values()
    )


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


def log_output(
    gate: Gate,
    call: Call,
    result: ToolResult,
    plan: Plan | None = None,
    duration: float | None = None,
    state: dict[str, Any] | None = None,
) -> None:
    if result.value is not result.output:
        gate.unlogged.values[call.step] = _own_copy(result.value)
    if plan is not None and isinstance(plan.value, ReadyMade):
        gate.unlogged.mocks[call.step] = plan.value
    if (error := result.error) is not None:
        gate.unlogged.errors[call.step] = error
    # A message that was written for the model needs no traceback, unless something caused it.
    traced = error is not None and (type(error) is not ToolError or error.__cause__ is not None)
    output = event_for(
        gate,
        call,
        "function_call_output",
        output=result.output,
        is_error=result.is_error,
        source=result.source,
        mock_scope=plan and plan.scope,
        time=time(),
        duration=duration,
        traceback=format_traceback(error) if error and traced else None,
        state=state,
        data=result.data and capture(result.data),
    )
    _log_with_repeats(gate, call, output)


def log_recorded_output(gate: Gate, call: Call, node: ToolNode, entered: bool) -> ToolResult:
    """Answer `call` as `node` was. If its body was not entered, copy what happened inside too."""
    recorded = node.output
    assert recorded is not None
    if node.inside and not entered and (node is call.original or node is call.recorded):
        gate.log(_moved_inside(gate, call, node))
    value, error = recorded.output, None
    if gate.prefix is not None and node is call.original:
        before = gate.prefix.unlogged
        if node.step in before.values:
            gate.unlogged.values[call.step] = before.values[node.step]
            value = _own_copy(before.values[node.step])
        if (error := before.errors.get(node.step)) is not None:
            gate.unlogged.errors[call.step] = error
        if (mock := before.mocks.get(node.step)) is not None:
            gate.unlogged.mocks[call.step] = mock
            count_use(gate, mock, call.tool)
    came_from = origin(recorded)
    source: Source = "guard" if came_from == "guard" else "replay"
    output = event_for(
        gate,
        call,
        "function_call_output",
        output=recorded.output,
        is_error=recorded.is_error,
        source=source,
        recorded_source=came_from,
        mock_scope=recorded.mock_scope,
        time=recorded.time,
        duration=recorded.duration,
        traceback=recorded.traceback,
        state=recorded.state,
        data=recorded.data,
    )
    _log_with_repeats(gate, call, output)
    data = recorded.data and capture(recorded.data)
    return ToolResult(value, recorded.output, source, recorded.is_error, error, data)


def count_use(gate: Gate, mock: ReadyMade, tool: str | None) -> int:
    """How often this mock has answered this tool before."""
    key = (id(mock), tool)
    _, uses = gate.mock_uses.get(key, (mock, 0))
    gate.mock_uses[key] = (mock, uses + 1)  # Holding the mock keeps its id its own.
    return uses


def _log_with_repeats(gate: Gate, call: Call, output: Event) -> None:
    detections = gate.detect(output)
    original, recorded = call.original, call.recorded
    if gate.prefix is not None and isinstance(original, ToolNode) and gate.prefix.answers(original):
        detections = original.later_detections
        gate.prefix.settle(original)
    if gate.replay is not None and isinstance(recorded, ToolNode):
        gate.replay.compare_output(recorded, output)
    gate.log([output, *detections])


def _moved_inside(gate: Gate, call: Call, node: ToolNode) -> list[Event]:
    events = list(events_in(node.inside))
    steps = {node.step: call.step}
    for step in sorted({s for e in events for s in (e.step, e.model_step) if s is not None}):
        steps[step] = step if node is call.original else gate.number()
        gate.last_step = max(gate.last_step, steps[step])
    moved = []
    for event in events:
        replayed = event.kind == "function_call_output" and origin(event) != "guard"
        moved.append(
            dataclasses.replace(
                event,
                step=steps[event.step],
                turn=gate.turn,
                depth=event.depth + call.depth - node.request.depth,
                parent=event.parent and steps[event.parent],
                model_step=event.model_step and steps[event.model_step],
                repeat_steps=event.repeat_steps
                and tuple(steps.get(s, s) for s in event.repeat_steps),
                source="replay" if replayed else event.source,
                recorded_source=origin(event),
            )
        )
    return moved


def _own_copy(value: Any) -> Any:
    with contextlib.suppress(Exception):
        return copy.deepcopy(value)
    return value
