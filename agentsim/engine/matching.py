"""Giving what an agent does its place in the log: the one that it had, if a playback has it."""

import dataclasses
from time import time
from typing import NamedTuple

from agentsim.engine import recorder
from agentsim.engine.calls import NoOutput
from agentsim.engine.gate import Gate
from agentsim.engine.playback import Match, describe_request, describe_rivals
from agentsim.engine.script import Place, items_of
from agentsim.engine.state import Call
from agentsim.errors import DivergenceError
from agentsim.log.events import Event, freeze
from agentsim.log.likeness import describe_nearest
from agentsim.log.replies import ToolCall
from agentsim.log.requests import Request
from agentsim.log.tree import ModelNode, describe_reply
from agentsim.log.values import parse_arguments

_BY_ORDER = (
    "The recording holds no requests, so the runs of {!r} that share a tool call were matched by "
    "their order alone. If they ran side by side, one may have been given another's reply."
)


class Places(NamedTuple):
    """Where a branch's calls are looked up: in the run that a fork follows, and in a recording."""

    past: Place | None = None
    recorded: Place | None = None
    alone: bool = True
    """False in a task that a tool has started, which may be one of several."""


def place_model_call(
    gate: Gate, places: Places, call: Call, request: Request, node: ModelNode | None
) -> None:
    past, replay, row = gate.past, gate.replay, None
    if replay is not None and replay.following and places.recorded is not None:
        if node is not None:
            replay.take(places.recorded, node)
        call.recorded = node or _in_the_recording(gate, places.recorded, request, places.alone)
        if call.recorded is not None and past is None:
            row = replay.script.asked_at(call.recorded) - 0.5
    if past is not None and places.past is not None:
        if call.recorded is not None and node is not None:  # It has its recorded step there too.
            call.past = past.script.models.get(node.step)
            if call.past is not None:
                past.take(places.past, call.past)
        else:
            call.past = _in_the_past(gate, places.past, request, places.alone)
        if call.past is not None:
            row = past.script.asked_at(call.past) - 0.5
    call.step = request.step = recorder.number(gate, call.past, call.recorded)
    gate.book.write_request(request, row)


def _in_the_past(gate: Gate, place: Place, request: Request, alone: bool) -> ModelNode | None:
    past = gate.past
    assert past is not None
    match = _checked(gate, past.take_model(place, request, request.agent, alone), request)
    if any(map(past.gives, match.rivals)):
        gate.fail(
            DivergenceError(
                f"A model call by {request.agent!r} is none of those that were logged, and there "
                "is no telling which reply is its own. Nothing was called for real.\n"
                f"- expected: {describe_rivals(past.script, match.rivals)}\n"
                f"+ got: a request {describe_request(request)}\n"
                + describe_nearest(request, (past.script.requests[n.step] for n in match.rivals))
            )
        )
    elif not (match.node or match.rivals or match.may_be_new) and past.next_model(place):
        past.has_strayed = True
    return match.node


def _in_the_recording(gate: Gate, place: Place, request: Request, alone: bool) -> ModelNode | None:
    replay = gate.replay
    assert replay is not None
    name = replay.recorded_name(request.agent)
    match = _checked(gate, replay.take_model(place, request, name, alone), request)
    if match.rivals:
        expected = describe_rivals(replay.script, match.rivals)
        _leave(gate, "the model's request", expected, f"a request {describe_request(request)}")
    elif match.node is None and (replay.next_model(place) or replay.more_turns):
        replies = [item for item in items_of(place) if isinstance(item, ModelNode) and item.replied]
        # The recording stops here before a final reply, as after a model's failure.
        if not replay.next_model(place) and (not replies or replies[-1].calls):
            raise NoOutput
        leave_recording(gate, place, f"a model call by {request.agent}")
    return match.node


def _checked(gate: Gate, match: Match, request: Request) -> Match:
    if match.by_order:
        gate.warnings[_BY_ORDER.format(request.agent)] = None
    return match


def leave_recording(gate: Gate, place: Place, got: str, *, at_a_call: bool = True) -> None:
    expected = "the end of the turn"
    if gate.replay is not None and (left := gate.replay.next_model(place)) is not None:
        expected = f"a model call by {left.first.agent} ({describe_reply(left.reply)})"
    _leave(gate, "what the agent does", expected, got, at_a_call)


def _leave(gate: Gate, what: str, expected: str, got: str, at_a_call: bool = True) -> None:
    """The agent has done something else. Stop first: nothing may go live unnoticed."""
    assert gate.replay is not None
    divergence = gate.replay.leave(gate.book.last_step + at_a_call, what, expected, got)
    if gate.past is None:
        gate.fail(DivergenceError(f"{divergence} Step again to carry on live."))


def place_tool_call(gate: Gate, places: Places, call: Call, asked: ToolCall) -> None:
    """Log a call that no model asked for."""
    arguments, past, recorded = parse_arguments(asked.arguments), None, None
    if gate.past is not None and places.past is not None:
        past = gate.past.take_tool(places.past, asked.name, arguments)
    if gate.replay is not None and gate.replay.following and places.recorded is not None:
        recorded = gate.replay.take_tool(places.recorded, asked.name, arguments)
    call.step, call.past, call.recorded = recorder.number(gate, past, recorded), past, recorded
    call.tool, call.arguments, call.call_id = asked.name, arguments, asked.id or f"call_{call.step}"
    before = past or recorded
    draft = recorder.draft_for(gate, call, "function_call", before and before.request)
    if before is None:
        draft.arguments, draft.time = arguments, time()
    row = recorder.row_for(gate, past and past.request, recorded and recorded.request)
    gate.book.write(recorder.announce(gate, call, freeze(draft)), row)


def place_note(gate: Gate, places: Places, parent: Call | None, note: Event) -> None:
    """Log an event that is no call, as having happened here and now."""
    book, past, recorded = gate.book, None, None
    if gate.past is not None and places.past is not None:
        past = gate.past.take_note(places.past, note)
    if gate.replay is not None and gate.replay.following and places.recorded is not None:
        recorded = gate.replay.take_note(places.recorded, note)
    before = past or recorded
    placed = dataclasses.replace(
        note,
        step=before.step if before else book.last_step + 1,
        time=before.time if before else note.time,
        turn=book.turn,
        depth=parent.depth + 1 if parent else 0,
        parent=parent.step if parent else None,
    )
    book.write([placed], recorder.row_for(gate, past, recorded))
    gate.changed()
