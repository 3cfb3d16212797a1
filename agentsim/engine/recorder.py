"""Writing what becomes of a call into the log: as it happens, or as a playback has it."""

import contextlib
import copy
import dataclasses
from collections.abc import Sequence
from time import time
from typing import Any

from agentsim.engine.calls import Decision, ToolResult
from agentsim.engine.gate import Gate
from agentsim.engine.playback import Playback
from agentsim.engine.script import Node
from agentsim.engine.state import Call, Plan
from agentsim.errors import ModelError, ToolError, format_traceback
from agentsim.log import exceptions
from agentsim.log.events import USER, Draft, Event, Kind, Source, freeze, origin, redraft
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.requests import Request
from agentsim.log.tree import ModelNode, ToolNode, nodes_in, reply_of
from agentsim.log.values import capture, parse_arguments
from agentsim.secrets import learn_fields

_NOT_HELD = "Not held: the program answered this call itself. To hold it, list it in tools=."
_GRAVITY = {"notice": 0, "warn": 1, "abort": 2, None: 0}


def number(gate: Gate, past: Node | None = None, recorded: Node | None = None) -> int:
    """The step of a new call. One that a playback has keeps the step that it had."""
    book, replay = gate.book, gate.replay
    following = replay is not None and replay.following
    if past is not None:
        step = past.step
    elif recorded is not None and following:
        step = recorded.step
    else:  # It must take no step that is still to come up again.
        step = book.last_step + 1
        if gate.past is not None:
            step = max(step, gate.past.script.last_step + 1)
        if replay is not None and following:
            step = max(step, replay.script.last_step + 1)
    book.give_out(step)
    return step


def row_for(gate: Gate, past: Event | None, recorded: Event | None) -> int | None:
    """The row of an event's counterpart, in the log that is being played back."""
    playback, event = (gate.past, past) if gate.past else (gate.replay, recorded)
    return playback.script.row_of(event) if playback and event else None


def detect(gate: Gate, event: Event, scope: object = "") -> Sequence[Event]:
    if gate.watcher.policy is not gate.settings.repeats:
        gate.watcher.follow(gate.settings.repeats)
    try:
        return gate.watcher.observe(event, scope)
    except Exception as error:  # a user's own rule
        gate.fail(error)
        return ()


def draft_for(gate: Gate, call: Call, kind: Kind, like: Event | None = None) -> Any:
    """An event of `call`, to fill in and freeze. It starts as a copy of `like`."""
    parent = call.parent and call.parent.step
    if like is None:
        draft = Draft(kind, call.step, gate.book.turn, call.agent, call.depth, parent)
    else:
        draft = redraft(like)
        draft.step, draft.turn, draft.agent = call.step, gate.book.turn, call.agent
        draft.depth, draft.parent = call.depth, parent
    draft.tool, draft.call_id = call.tool, call.call_id
    return draft


def log_error(
    gate: Gate, call: Call, text: str, error: BaseException | None = None, raised: bool = False
) -> None:
    """`raised`: it is the call's outcome, which the agent gets, and a playback gives again."""
    draft = draft_for(gate, call, "error")
    draft.text, draft.is_error, draft.time = text, True, time()
    if error is not None:
        draft.traceback = format_traceback(error)
        if call.tool is None and call.plan is not None:
            draft.reply_source = call.plan.source
        if raised:
            draft.exception = exceptions.as_data(error)
            gate.book.unlogged.errors[call.step] = error
    gate.book.write([freeze(draft)])


# A model's reply


def log_reply(
    gate: Gate, call: Call, reply: Reply, plan: Plan, duration: float | None
) -> tuple[Reply, list[Call]]:
    """Log a reply, new or from `plan.node`. Returns it with an id on each call, and those calls."""
    node = plan.node if isinstance(plan.node, ModelNode) else None
    past = node if node is call.past else None
    recorded = call.recorded if isinstance(call.recorded, ModelNode) else None
    if recorded is not None and gate.replay is not None:
        gate.replay.settle(recorded)
        if recorded is not node and not gate.replay.same_reply(call.step, recorded, reply):
            recorded = None
    if node is not None:
        _reuse(gate, call, node)
    events: list[Event] = []
    when = time()

    def of_reply(draft: Any) -> Event:
        draft.model_step, draft.reply_source = call.step, plan.source
        if node is None:
            draft.time = when
            if not events:
                _describe(draft, reply, duration)
                draft.retries = call.retries or None
        return freeze(draft)

    if node.first.kind == "message" if node else reply.text or not reply.calls:
        draft = None if past else draft_for(gate, call, "message", node and node.first)
        if draft is not None and node is None:
            draft.text = reply.text or ""
            draft.turn += call.agent == USER  # It starts the next.
        events.append(past.first if past else of_reply(draft))

    announced: dict[str, Call] = {}
    calls, abort = [], None
    for index, requested in enumerate(reply.calls):
        before, taped = past and past.calls[index], recorded and recorded.calls[index]
        tool = Call(number(gate, before, taped), call.agent, call.parent, call.depth, call.lane)
        tool.tool, tool.past, tool.recorded, tool.scope = requested.name, before, taped, call.scope
        tool.asked_as = (call.request.messages.size if call.request else 0, index)
        tool.arguments = requested.arguments if node else parse_arguments(requested.arguments)
        call_id = str(requested.id or f"call_{tool.step}")
        while call_id in announced:
            call_id += f"_{tool.step}"
        tool.call_id, announced[call_id] = call_id, tool
        calls.append(ToolCall(requested.name, tool.arguments, call_id))
        if before is not None:
            request = before.request
        else:
            draft = draft_for(gate, tool, "function_call", node and node.calls[index].request)
            if node is None:
                draft.arguments = tool.arguments
                if type(requested.arguments) is str:
                    draft.arguments_text = requested.arguments
            request = of_reply(draft)
        events += announce(gate, tool, request)
        if tool.verdict is not None and tool.verdict.repeat_level == "abort":
            abort = tool.verdict
        elif abort is not None:  # The turn ends there, so the rest of the batch does not run.
            tool.verdict = abort
    book = gate.book
    row = row_for(gate, past and past.first, recorded and recorded.first) if book.holds_back else 0
    book.write(events, row)
    return reply_of(events[0], calls), list(announced.values())


def _describe(draft: Any, reply: Reply, duration: float | None) -> None:
    """Put all that is known of a reply as a whole on its first event."""
    draft.duration, draft.data = duration, reply.data and capture(reply.data)
    draft.model, draft.finish_reason = reply.model, reply.finish_reason
    draft.reasoning = reply.reasoning
    if (usage := reply.usage) is not None:
        draft.input_tokens, draft.output_tokens = usage.input_tokens, usage.output_tokens
        draft.cache_read_tokens = usage.cache_read_tokens
        draft.cache_write_tokens = usage.cache_write_tokens


def announce(gate: Gate, call: Call, request: Event) -> list[Event]:
    """The events to log for a tool call that has been asked for: `request`, and its repeats."""
    learn_fields(call.arguments)  # An error may repeat one of them.
    detections, past = detect(gate, request, call.scope), call.past
    if isinstance(past, ToolNode) and gate.past is not None and gate.past.gives(past):
        detections = past.detections  # The policy may have changed since.
        if past.output and origin(past.output) == "guard" and call.recorded is None:
            call.verdict = _gravest(detections)
    elif detections and call.recorded is None:  # In a replay, the guard only reports.
        call.verdict = _gravest([found for found in detections if gate.watcher.blocks(found)])
    if not detections:
        return [request]
    call.repeat = _gravest(detections)
    return [request, *detections]


def _gravest(detections: Sequence[Event]) -> Event | None:
    return max(detections, key=lambda found: _GRAVITY[found.repeat_level], default=None)


def log_decision(gate: Gate, call: Call, decision: Decision, source: Source) -> None:
    past, recorded = (getattr(node, "approval", None) for node in (call.past, call.recorded))
    draft = draft_for(gate, call, "approval", past or recorded if source == "replay" else None)
    if source != "replay":
        draft.output, draft.text, draft.time = decision.approved, decision.reason or None, time()
    draft.source, call.is_decided = "manual", True
    if recorded and gate.replay and (recorded.output, recorded.text) != (draft.output, draft.text):
        said = [Decision(event.output, event.text or "") for event in (recorded, draft)]
        gate.replay.leave(call.step, f"the approval of {call.tool}", *said)
    gate.book.write([freeze(draft)], row_for(gate, past, recorded))


# A tool's output


def log_output(
    gate: Gate,
    call: Call,
    result: ToolResult,
    plan: Plan | None = None,
    duration: float | None = None,
    state: dict[str, Any] | None = None,
    *,
    not_held: bool = False,
) -> None:
    learn_fields([result.output, state])
    unlogged = gate.book.unlogged
    if result.value is not result.output:
        unlogged.values[call.step] = _own_copy(result.value)
    if plan is not None and plan.used:
        unlogged.mocks[call.step] = plan.used
    draft = draft_for(gate, call, "function_call_output")
    draft.output, draft.is_error, draft.source = result.output, result.is_error, result.source
    draft.mock_scope, draft.time, draft.duration = plan and plan.scope, time(), duration
    draft.state, draft.data = state, result.data and capture(result.data)
    draft.ran_again = call.runs_again
    if not_held:
        draft.not_held, draft.text = True, _NOT_HELD
    if (error := result.error) is not None:
        unlogged.errors[call.step] = error
        draft.exception = exceptions.as_data(error)
        # A message that was written for the model needs no traceback, unless something caused it.
        if type(error) is not ToolError or error.__cause__ is not None:
            draft.traceback = format_traceback(error)
    _log_with_repeats(gate, call, freeze(draft))


def _log_with_repeats(gate: Gate, call: Call, output: Event) -> None:
    if detections := detect(gate, output, call.scope):
        gate.late_repeat = detections[0]
    if gate.past is None and gate.replay is None:
        gate.book.write([output, *detections])
        return
    past = call.past if isinstance(call.past, ToolNode) else None
    recorded = call.recorded if isinstance(call.recorded, ToolNode) else None
    if past is not None and gate.past is not None and gate.past.gives(past):
        detections = past.later_detections
        gate.past.settle(past)
    if recorded is not None and gate.replay is not None:
        gate.replay.settle(recorded)
        gate.replay.compare_output(recorded, output)
    row = row_for(gate, past and past.output, recorded and recorded.output)
    gate.book.write([output, *detections], row)


def _own_copy(value: Any) -> Any:
    with contextlib.suppress(Exception):
        return copy.deepcopy(value)
    return value


# From a playback


def _playback_of(gate: Gate, call: Call, node: Node) -> Playback:
    playback = gate.past if node is call.past and gate.past else gate.replay
    assert playback is not None
    return playback


def _reuse(gate: Gate, call: Call, node: Node) -> None:
    """Note that the call's outcome is `node`'s. A fork brings back its failures at its end."""
    playback = _playback_of(gate, call, node)
    if isinstance(node, ModelNode) and call.request is not None:
        playback.settle(node)
        call.request.recorded = playback.given_for(call.request, node)
        call.request.reused = True
        if gate.past is playback and gate.past.keeps_sources:
            call.request.reused = playback.script.requests[node.step].reused
    if node is call.recorded and gate.past is None:
        for failure in playback.script.failures.get(node.step, ()):
            event = freeze(draft_for(gate, call, "error", failure))
            gate.book.write([event], playback.script.row_of(failure))


def log_recorded_failure(gate: Gate, call: Call, node: ModelNode) -> BaseException | None:
    """End a model call that had no reply. Returns what it raised, if it did."""
    _reuse(gate, call, node)
    if isinstance(call.recorded, ModelNode) and gate.replay is not None:
        gate.replay.compare_failure(call.step, call.recorded, node.first.text)
    if node.first.exception is None:
        return None
    text = node.first.text or ""
    error = gate.book.unlogged.errors.get(call.step) or exceptions.revived(
        node.first.exception, text
    )
    return (error or ModelError(text)).with_traceback(None)


def log_recorded_output(gate: Gate, call: Call, node: ToolNode, entered: bool) -> ToolResult:
    """Answer `call` as `node` was. If its body was not entered, copy what happened inside too."""
    recorded, unlogged = node.output, gate.book.unlogged
    assert recorded is not None
    _reuse(gate, call, node)
    if node is call.past or node is call.recorded:
        if (made := node.approval) is not None and not call.is_decided:
            log_decision(gate, call, Decision(made.output), "replay")
        if not entered:
            _copy_printed(gate, call, node)
        if node.inside and not entered:
            _copy_inside(gate, call, node)
    value = (
        _own_copy(unlogged.values[call.step]) if call.step in unlogged.values else recorded.output
    )
    error = unlogged.errors.get(call.step)
    if error is None and recorded.exception is not None:
        error = exceptions.revived(recorded.exception, str(recorded.output))
    draft = draft_for(gate, call, "function_call_output", recorded)
    source: Source = "guard" if origin(recorded) == "guard" else "replay"
    if gate.past is not None and gate.past.keeps_sources:
        source = recorded.source or source
    else:
        draft.source, draft.recorded_source = source, origin(recorded)
    _log_with_repeats(gate, call, freeze(draft))
    data = recorded.data and capture(recorded.data)
    return ToolResult(value, recorded.output, source, recorded.is_error, error, data)


def _copy_printed(gate: Gate, call: Call, node: ToolNode) -> None:
    if printed := _playback_of(gate, call, node).script.printed:
        for inner in nodes_in([node]):
            for aside in printed.get(inner.step, ()):
                gate.book.write_aside(dataclasses.replace(aside))


def _copy_inside(gate: Gate, call: Call, node: ToolNode) -> None:
    playback, book = _playback_of(gate, call, node), gate.book
    entries = sorted(playback.script.all_inside(node), key=lambda entry: entry[0])
    shift = 0
    if playback is gate.replay and not gate.replay.following:  # Their steps may be taken by now.
        shift = max(0, book.last_step + 1 - min(_first_step(entry) for _, entry in entries))
    keeps_sources = gate.past is not None and gate.past.keeps_sources

    def moved(step: int | None) -> Any:
        return call.step if step == node.step else step and step + shift

    for row, entry in entries:
        place: Any = {"step": moved(entry.step), "turn": book.turn, "parent": moved(entry.parent)}
        if isinstance(entry, Request):
            reused = entry.reused or not keeps_sources
            book.write_request(dataclasses.replace(entry, **place, reused=reused), row)
        else:
            draft = redraft(entry)
            draft.step, draft.turn, draft.parent = place.values()
            draft.model_step = moved(entry.model_step)
            draft.repeat_steps = entry.repeat_steps and tuple(map(moved, entry.repeat_steps))
            if entry.kind == "function_call_output" and not keeps_sources:
                draft.recorded_source = origin(entry)
                draft.source = "guard" if origin(entry) == "guard" else "replay"
            book.write([freeze(draft)], row)
        if isinstance(entry, Request) or entry.kind == "function_call" or entry.model_step:
            book.give_out(place["step"])


def _first_step(entry: Event | Request) -> int:
    return entry.step if isinstance(entry, Request) else entry.model_step or entry.step
