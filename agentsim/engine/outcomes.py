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
from agentsim.log.events import Draft, Event, Kind, Source, freeze, origin
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.tree import ModelNode, ToolNode, events_in
from agentsim.log.values import NotPlainError, capture, copy_plain, parse_arguments

_GRAVITY = {"notice": 0, "warn": 1, "abort": 2, None: 0}
_OTHER_LOOP = ' (For objects bound to another event loop, use Simulator(..., runner="nested").)'


def draft_for(gate: Gate, call: Call, kind: Kind) -> Any:
    """An event of `call`, to fill in and freeze."""
    draft = Draft(
        kind, call.step, gate.turn, call.agent, call.depth, call.parent and call.parent.step
    )
    draft.tool, draft.call_id = call.tool, call.call_id
    return draft


def log_error(gate: Gate, call: Call, text: str, error: BaseException | None = None) -> None:
    draft = draft_for(gate, call, "error")
    draft.text, draft.is_error, draft.time = text, True, time()
    draft.traceback = None if error is None else format_traceback(error)
    gate.log([freeze(draft)])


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
        if original.output and origin(original.output) == "guard" and call.recorded is None:
            call.verdict = _gravest(detections)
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
    data = capture(reply.data) if node is None and reply.data else reply.data
    recorded = call.recorded if isinstance(call.recorded, ModelNode) else None
    if recorded is not None and recorded is not node and gate.replay is not None:
        recorded = recorded if gate.replay.same_reply(call.step, recorded, reply) else None

    events: list[Event] = []
    when, usage = node.first.time if node else time(), reply.usage

    def of_reply(draft: Any) -> Event:
        draft.model_step, draft.time = call.step, when
        draft.reply_source = restored.first.reply_source if restored else plan.source
        if not events:
            draft.duration = node.first.duration if node else duration
            draft.data = data if call.lane is None else {**(data or {}), LANE: call.lane}
            if usage is not None:
                draft.input_tokens, draft.output_tokens = usage.input_tokens, usage.output_tokens
        return freeze(draft)

    text = reply.text or (None if reply.calls else "")
    if text is not None:
        draft = draft_for(gate, call, "message")
        draft.text = text
        events.append(of_reply(draft))

    announced: dict[str, Call] = {}
    calls, abort = [], None
    for index, requested in enumerate(reply.calls):
        original = restored.calls[index] if restored else None
        tool = Call(gate.number(original), call.agent, call.parent, call.depth)
        tool.tool, tool.lane = requested.name, call.lane
        tool.arguments = requested.arguments if node else parse_arguments(requested.arguments)
        tool.original, tool.recorded = original, recorded.calls[index] if recorded else None
        call_id = str(requested.id or f"call_{tool.step}")
        while call_id in announced:
            call_id += f"_{tool.step}"
        tool.call_id, announced[call_id] = call_id, tool
        calls.append(ToolCall(requested.name, tool.arguments, call_id))
        if original is not None and original.step == tool.step:
            request = original.request
        else:
            draft = draft_for(gate, tool, "function_call")
            draft.arguments = tool.arguments
            request = of_reply(draft)
        events += announce(gate, tool, request)
        if tool.verdict is not None and tool.verdict.repeat_level == "abort":
            abort = tool.verdict
        elif abort is not None:  # The turn ends there, so the rest of the batch does not run.
            tool.verdict = abort

    gate.unlogged.unanswered.pop(call.step, None)
    if restored is not None and gate.prefix is not None:
        gate.prefix.settle(restored)
    gate.log(events)
    return Reply(text, calls, usage, data), list(announced.values())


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
    if plan is not None and plan.used:
        gate.unlogged.mocks[call.step] = plan.used
    if (error := result.error) is not None:
        gate.unlogged.errors[call.step] = error
    # A message that was written for the model needs no traceback, unless something caused it.
    traced = error is not None and (type(error) is not ToolError or error.__cause__ is not None)
    draft = draft_for(gate, call, "function_call_output")
    draft.output, draft.is_error, draft.source = result.output, result.is_error, result.source
    draft.mock_scope, draft.time, draft.duration = plan and plan.scope, time(), duration
    draft.traceback = format_traceback(error) if error is not None and traced else None
    draft.state, draft.data = state, result.data and capture(result.data)
    _log_with_repeats(gate, call, freeze(draft))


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
        if used := before.mocks.get(node.step):
            gate.unlogged.mocks[call.step] = used
            for mock in used:
                gate.count_use(mock, call.tool)
    came_from = origin(recorded)
    source: Source = "guard" if came_from == "guard" else "replay"
    if gate.prefix is not None and gate.prefix.keeps_sources:
        source, came_from = recorded.source or source, recorded.recorded_source
    draft = draft_for(gate, call, "function_call_output")
    draft.output, draft.is_error = recorded.output, recorded.is_error
    draft.source, draft.recorded_source, draft.mock_scope = source, came_from, recorded.mock_scope
    draft.time, draft.duration, draft.traceback = (
        recorded.time,
        recorded.duration,
        recorded.traceback,
    )
    draft.state, draft.data = recorded.state, recorded.data
    _log_with_repeats(gate, call, freeze(draft))
    data = recorded.data and capture(recorded.data)
    return ToolResult(value, recorded.output, source, recorded.is_error, error, data)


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
