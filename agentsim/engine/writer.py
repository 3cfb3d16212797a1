"""Writing what becomes of a call into the log: as it happens, or as a playback has it."""

from collections.abc import Sequence
from dataclasses import replace
from time import time
from typing import Any

from agentsim.engine.call import Actor, Call, FunctionCall, ModelCall, Plan
from agentsim.engine.gate import Gate
from agentsim.engine.logged_results import result_from
from agentsim.engine.playback.index import Node
from agentsim.engine.targets import Decision, ToolResult
from agentsim.errors import ModelError, ToolError, format_traceback
from agentsim.log import exceptions
from agentsim.log.events import (
    USER,
    ConversationKey,
    Event,
    Kind,
    Source,
    event_of,
    origin,
    unedited_origin,
)
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.requests import Request, renumbered
from agentsim.log.tree import ModelNode, ToolNode, Turn, nodes_in, reply_of
from agentsim.log.values import capture, parse_arguments
from agentsim.secrets import learn_fields

_NOT_HELD = "Not held: the program answered this call itself. To hold it, list it in tools=."
_TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_GRAVITY = {"notice": 0, "warn": 1, "abort": 2, None: 0}


def number(gate: Gate, node: Node | None) -> int:
    """Give out the step of a new call. One that a playback has keeps the step that it had."""
    playback, step = gate.playback, gate.book.last_step + 1
    if playback.is_matching:  # A new call must take no step that is still to come up again.
        step = max(step, playback.index.last_step + 1) if node is None else node.step
    if node is not None and step == node.step:
        playback.came_up.add(step)
    gate.book.give_out(step)
    return step


def _event(
    gate: Gate, call: Call, kind: Kind, fields: dict[str, Any], like: Event | None = None
) -> Event:
    """Return an event of `call` with these fields: a new one, or a copy of `like`."""
    made: dict[str, Any] = {
        "turn": gate.book.turn,
        "step": call.step,
        "agent": call.agent,
        "parent": call.parent and call.parent.step,
        "depth": call.depth,
        "kind": kind,
        "time": time() if like is None else like.time,
        **fields,
    }
    if isinstance(call, FunctionCall):
        made["tool"], made["call_id"] = call.tool, call.call_id
    if like is not None and "reply_source" in fields:
        made["recorded_reply_source"] = unedited_origin(like)
    return event_of(made if like is None else vars(like) | made)


def detect(gate: Gate, event: Event, scope: object = "") -> Sequence[Event]:
    """Return the repeats that `event` makes."""
    gate.watcher.policy = gate.settings.repeats
    try:
        return gate.watcher.observe(event, scope)
    except Exception as error:  # A rule of the user's own has raised it.
        gate.fail(error)
        return ()


# What is no call


def log_message(gate: Gate, message: Event, turn: Turn | None) -> None:
    """Log the user's message that starts a turn. `turn` is its counterpart in the playback."""
    book, playback = gate.book, gate.playback
    before = turn.message if turn and playback.is_matching else None
    book.turn += 1
    gate.opening = gate.opening or message.text
    step, row = before.step if before else book.last_step + 1, playback.row_of(before)
    logged = replace(message, step=step, turn=book.turn)
    if logged.model_step is not None:  # A model wrote it, at a step of its own.
        logged = replace(logged, model_step=step)
        book.give_out(step)
        if before and (asked := playback.index.requests.get(step)):
            book.write([replace(asked, reused=asked.reused or not playback.keeps_sources)], row)
    book.write([logged, *detect(gate, logged)], row)
    if turn and turn.message and message.text != turn.message.text:
        playback.leave(step, "message", "the user's message", turn.message.text, message.text)


def log_note(gate: Gate, actor: Actor, note: Event) -> None:
    """Log an event that is no call, as having happened here and now."""
    book, playback, before = gate.book, gate.playback, None
    if actor.place is not None and playback.is_matching:
        before = playback.matcher.take_note(actor.place, note)
    placed = replace(
        note,
        step=before.step if before else book.last_step + 1,
        time=before.time if before else note.time,
        turn=book.turn,
        depth=actor.parent.depth + 1 if actor.parent else 0,
        parent=actor.parent.step if actor.parent else None,
    )
    book.write([placed], playback.row_of(before))
    gate.changed()


def log_error(
    gate: Gate, call: Call, text: str, error: BaseException | None = None, raised: bool = False
) -> None:
    """Log a failed attempt. If it is `raised`, it is the call's outcome, which forks give again."""
    fields: dict[str, Any] = {"text": text, "is_error": True}
    if error is not None:
        fields["traceback"] = format_traceback(error)
        if call.kind == "model" and call.plan is not None:
            fields["reply_source"] = call.plan.source
        if raised:
            fields["exception"] = exceptions.as_data(error)
            fields["data"] = call.failure_data if isinstance(call, ModelCall) else None
            gate.book.objects.errors[call.step] = error
    gate.book.write([_event(gate, call, "error", fields)])


# A model's reply


def log_reply(
    gate: Gate, call: ModelCall, reply: Reply, plan: Plan, duration: float | None = None
) -> Reply:
    """Log a reply, new or from `plan.node`, and announce its calls. Return it with their ids."""
    playback = gate.playback
    node = plan.node if isinstance(plan.node, ModelNode) else None
    if node is not None:
        _reuse(gate, call, node)
    # A reply by hand that says what the recording does leads to the recorded calls too.
    logged = node
    if node is None and (recorded := playback.recorded(call.logged)):
        logged = playback.compare_reply(call.step, recorded, reply)
    fields: dict[str, Any] = {"model_step": call.step}
    if node is None or not playback.is_past(node):
        fields["reply_source"] = plan.source
    of_the_whole = {} if node else _facts_of(reply, call, duration)
    events: list[Event] = []
    if node and node.first.kind == "message":
        events.append(_event(gate, call, "message", fields, node.first))
    elif not node and (reply.text or not reply.calls):
        turn = gate.book.turn + (call.agent == USER)  # The user's reply starts the next turn.
        said = {"text": reply.text or "", "turn": turn, **fields, **of_the_whole}
        events.append(_event(gate, call, "message", said))

    announced: dict[str, ToolCall] = {}
    abort = None
    for index, asked in enumerate(reply.calls):
        counterpart = logged.calls[index] if logged else None
        tool = FunctionCall(
            actor=call.actor,
            agent=call.agent,
            conversation=call.conversation,
            step=number(gate, counterpart),
            logged=counterpart,
            tool=asked.name,
            arguments=asked.arguments if node else parse_arguments(asked.arguments),
            model_step=call.step,
            place_in_chat=(call.request.messages.size, index),
            repeat_scope=call.actor.repeat_scopes.get(path := call.conversation.path, path),
        )
        tool.call_id = str(asked.id or f"call_{tool.step}")
        while tool.call_id in announced:
            tool.call_id += f"_{tool.step}"
        announced[tool.call_id] = tool.as_asked = ToolCall(tool.tool, tool.arguments, tool.call_id)
        call.actor.announced[tool.step] = tool
        if node is not None:
            event = _event(gate, tool, "function_call", fields, node.calls[index].request)
        else:
            given = {"arguments": tool.arguments, **fields, **({} if events else of_the_whole)}
            if type(asked.arguments) is str:
                given["arguments_text"] = asked.arguments
            event = _event(gate, tool, "function_call", given)
        events += [event, *_repeats_of(gate, tool, event)]
        if tool.blocked_by is not None and tool.blocked_by.repeat_level == "abort":
            abort = tool.blocked_by
        elif abort is not None:  # The turn ends there, so the rest of the batch does not run.
            tool.blocked_by = abort
        gate.asked.add(tool)
    gate.book.write(events, logged and playback.row_of(logged.first))
    return reply_of(events[0], list(announced.values()))


def _facts_of(reply: Reply, call: ModelCall, duration: float | None) -> dict[str, Any]:
    """Return all that is known of a reply as a whole, for its first event."""
    facts: dict[str, Any] = {"duration": duration}
    if call.retries:
        facts["retries"] = call.retries
    if reply.data is not None:
        facts["data"] = capture(reply.data)
    if call.bills:
        facts["data"] = facts.get("data", {}) | {"bills": call.bills}
    if (reply.model, reply.finish_reason, reply.reasoning) != (None, None, None):
        facts.update(
            model=reply.model, finish_reason=reply.finish_reason, reasoning=reply.reasoning
        )
    if reply.usage:
        facts |= {name: getattr(reply.usage, name) for name in _TOKEN_COUNTS}
    return facts


def log_recorded_failure(gate: Gate, call: ModelCall, node: ModelNode) -> BaseException | None:
    """End a model call that had no reply. Return what it raised, if it did."""
    _reuse(gate, call, node)
    if node.first.exception is None:
        return None
    text, call.failure_data = node.first.text or "", node.first.data
    error = gate.book.objects.errors.get(call.step) or exceptions.revived(
        node.first.exception, text
    )
    return (error or ModelError(text)).with_traceback(None)


# A tool call


def log_unasked_call(gate: Gate, call: FunctionCall) -> None:
    before = call.logged.request if isinstance(call.logged, ToolNode) else None
    fields = {} if before else {"arguments": call.arguments}
    event = _event(gate, call, "function_call", fields | _made_by(call), before)
    gate.book.write([event, *_repeats_of(gate, call, event)], gate.playback.row_of(before))
    gate.asked.add(call)


def _made_by(call: FunctionCall) -> dict[str, Any]:
    """A program passes no ids, so a fork tells calls that look alike by who makes them."""
    return {"conversation": ConversationKey(call.made_at)} if call.made_at else {}


def _repeats_of(gate: Gate, call: FunctionCall, request: Event) -> Sequence[Event]:
    """Return the detections to log for a call that has been asked for, and note the verdict."""
    learn_fields(call.arguments)  # An error may repeat one of them.
    detections, node = detect(gate, request, call.repeat_scope), call.logged
    if not detections and node is None:
        return ()
    only_reports = gate.playback.recorded(node) is not None
    if isinstance(node, ToolNode) and gate.playback.is_past(node):
        detections = node.detections  # The policy may have changed since.
        if node.output and origin(node.output) == "guard" and not only_reports:
            call.blocked_by = _gravest(detections)
    elif not only_reports:
        call.blocked_by = _gravest([found for found in detections if gate.watcher.blocks(found)])
    call.repeat = _gravest(detections)
    return detections


def _gravest(detections: Sequence[Event]) -> Event | None:
    return max(detections, key=lambda found: _GRAVITY[found.repeat_level], default=None)


def log_decision(gate: Gate, call: FunctionCall, decision: Decision, source: Source) -> None:
    before = call.logged.approval if isinstance(call.logged, ToolNode) else None
    if source == "replay":
        event = _event(gate, call, "approval", {}, before)
    else:
        given = {"source": "manual", "output": decision.approved, "text": decision.reason or None}
        event = _event(gate, call, "approval", given)
        gate.playback.compare_approval(gate.playback.recorded(call.logged), event)
    call.is_decided = True
    gate.book.write([event], gate.playback.row_of(before))


def log_output(
    gate: Gate,
    call: FunctionCall,
    result: ToolResult,
    duration: float | None = None,
    state: dict[str, Any] | None = None,
    *,
    not_held: bool = False,
) -> None:
    output = result.as_logged["output"] if result.as_logged else result.output
    learn_fields([output, state] if state else output)
    objects = gate.book.objects
    fields: dict[str, Any] = {
        "output": result.output,
        "value_type": result.value_type,
        "is_error": result.is_error,
        "source": result.source,
        "duration": duration,
        "state": state,
        "data": result.data and capture(result.data),
        **_made_by(call),
        **(result.as_logged or {}),
    }
    if (plan := call.plan) is not None:
        if plan.mock_scope or plan.runs_again:
            fields |= {"mock_scope": plan.mock_scope, "mock_name": plan.mock_name}
            fields["ran_again"] = plan.runs_again
        if plan.counted_mocks:
            objects.mocks[call.step] = plan.counted_mocks
    if not_held:
        fields |= {"not_held": True, "text": _NOT_HELD}
    if (error := result.error) is not None:
        objects.errors[call.step], fields["exception"] = error, exceptions.as_data(error)
        if gate.failures.include(error):
            gate.note_let_out(call, error)
        # A message that was written for the model needs no traceback, unless something caused it.
        if type(error) is not ToolError or error.__cause__ is not None:
            fields["traceback"] = format_traceback(error)
    _write_output(gate, call, _event(gate, call, "function_call_output", fields))


def log_reported_output(gate: Gate, call: FunctionCall, result: ToolResult, not_held: bool) -> None:
    """Log the output of a call that the agent's loop has answered itself."""
    if call.blocked_by is not None and call.blocked_by.repeat_level == "abort":
        result = guard_result(call.blocked_by)
    node = (
        call.logged if gate.playback.is_past(call.logged) else gate.playback.recorded(call.logged)
    )
    if isinstance(node, ToolNode) and node.output and origin(node.output) == "guard":
        result = ToolResult(node.output.output, node.output.output, "guard", True)
    gate.pass_over([call])
    log_output(gate, call, result, not_held=not_held)
    gate.retire(call)


def guard_result(detection: Event) -> ToolResult:
    aborts = detection.repeat_level == "abort"
    text = (
        f"Stopped: {detection.text} The turn ends here."
        if aborts
        else f"This call was not run, because you are repeating yourself: {detection.text} "
        "Try something else: other arguments, another tool, or an answer to the user."
    )
    return ToolResult(text, text, "guard", aborts)


def _write_output(gate: Gate, call: FunctionCall, output: Event) -> None:
    playback, node = gate.playback, call.logged if isinstance(call.logged, ToolNode) else None
    if detections := detect(gate, output, call.repeat_scope):
        gate.late_repeat = detections[0]
    if node is not None:
        playback.settle(node)
        if playback.is_past(node):
            detections = node.later_detections
        elif playback.recorded(node) is not None:
            playback.compare_output(node, output)
    call.actor.new_outputs.append(output)
    call.actor.aborted |= output.is_error and origin(output) == "guard"
    gate.book.write([output, *detections], node and playback.row_of(node.output))


# From a playback


def _reuse(gate: Gate, call: Call, node: Node) -> None:
    """Note that the call's outcome is `node`'s, and log the attempts that failed before it."""
    playback = gate.playback
    if isinstance(node, ModelNode) and isinstance(call, ModelCall):
        playback.settle(node)
        call.request.recorded = playback.given_for(call.request, node)
        logged = playback.index.requests.get(node.step)
        call.request.reused = logged is None or logged.reused or not playback.keeps_sources
    for failure in playback.unwritten(playback.index.failures.get(node.step, ())):
        gate.book.write([_event(gate, call, "error", {}, failure)], playback.row_of(failure))


def log_recorded_output(gate: Gate, call: FunctionCall, node: ToolNode, value: Any) -> ToolResult:
    """Answer `call` as `node` was. If its body was not entered, copy what happened inside too."""
    recorded = node.output
    assert recorded is not None
    if node is call.logged:  # Otherwise it is the same call from elsewhere in the recording.
        _reuse(gate, call, node)
        if node.approval is not None and not call.is_decided:
            log_decision(gate, call, Decision(node.approval.output), "replay")
        _copy_inside(gate, call, node)
    error = gate.book.objects.errors.get(call.step)
    if error is None and recorded.exception is not None:
        error = exceptions.revived(recorded.exception, str(recorded.output))
    if error is not None and node.step in gate.playback.index.marked("model_failed"):
        gate.note_let_out(call, error)
    event = _event(gate, call, "function_call_output", _as_replayed(gate, recorded), recorded)
    _write_output(gate, call, event)
    return result_from(gate, call, recorded, value, event.source or "replay", error)


def _as_replayed(gate: Gate, output: Event) -> dict[str, Any]:
    if gate.playback.keeps_sources or output.kind != "function_call_output":
        return {}
    first = origin(output)
    return {"source": "guard" if first == "guard" else "replay", "recorded_source": first}


def _copy_inside(gate: Gate, call: FunctionCall, node: ToolNode) -> None:
    playback, book = gate.playback, gate.book
    steps, has_run = {node.step: call.step}, call.plan is not None and call.plan.runs_body
    if not call.had_sub_agent:
        for inner in sorted(nodes_in(node.inside), key=lambda inner: inner.step):
            steps[inner.step] = number(gate, inner)
        for row, entry in playback.index.all_inside(node):
            copy = renumbered(entry, steps)
            if isinstance(copy, Request):
                reused = copy.reused or not playback.keeps_sources
                book.write([replace(copy, turn=book.turn, reused=reused)], row)
            elif playback.unwritten([copy]):
                book.write([replace(copy, turn=book.turn, **_as_replayed(gate, copy))], row)
    for logged_step, step in steps.items():
        for aside in playback.index.asides.get(logged_step, ()):
            if aside.kind == "mark":
                book.mark(step, aside.value)
            elif not (call.had_sub_agent or (step == call.step and has_run)):
                book.write([replace(aside, step=step)])
