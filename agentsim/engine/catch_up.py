"""Bringing a new conversation to a point of an earlier run, by playing that run's past to it."""

import dataclasses

from agentsim.engine.answering import rerun_notice
from agentsim.engine.changes import Changes
from agentsim.engine.drivers import Releaser
from agentsim.engine.gate import Gate
from agentsim.engine.logbook import Entry
from agentsim.engine.past import Past
from agentsim.engine.playback import describe_node
from agentsim.engine.responders import check_rerun
from agentsim.engine.script import Node, Place
from agentsim.engine.turns import Turns
from agentsim.errors import DivergenceError, explain
from agentsim.log.events import Event
from agentsim.log.likeness import describe_nearest
from agentsim.log.requests import Request
from agentsim.log.tree import ToolNode, Turn, nodes_in
from agentsim.mocks.scopes import Caller

_PATIENCE = 15.0  # A logged call that has not come by then is taken for one that never will.


async def catch_up(gate: Gate, turns: Turns, past: Past, caller: Caller) -> None:
    book, tools = gate.book, past.script.tree.tools
    for step, owner in past.unlogged.effectful.items():  # before anything at all has run
        if step in tools and past.enters(tools[step], delegates=False) and not gate.is_sandboxed:
            check_rerun(gate, caller, tools[step], owner)
    book.unlogged = past.unlogged.copy(past.kept)
    for step, mocks in book.unlogged.mocks.items():
        for mock in mocks:
            gate.count_use(mock, tools[step].request.tool)
    gate.past, gate.changes, book.holds_back = past, Changes(past.changes), True
    releaser = Releaser(gate, caller)
    gate.drivers.append(releaser)
    try:
        for turn in past.turns:
            await _end_turn(gate, turns, past)
            past.begin(turn)
            turns.begin(turn.message, caller, turn)
            await _play(gate, turns, past, turn, releaser)
        _bring_back_errors(gate, past)
        _mark_reruns(gate)
    finally:
        gate.past, book.holds_back = None, False
        gate.drivers.remove(releaser)
    for call in gate.calls.values():
        call.past = None
    book.flush()


async def _end_turn(gate: Gate, turns: Turns, past: Past) -> None:
    """A turn that failed to open a toolset gets further in a fork, and must leave no trace."""
    book = gate.book
    new = {step for step, call in gate.calls.items() if call.past is None and call.tool is None}
    await turns.abandon()
    if new := new - past.script.models.keys():
        book.revise_held(lambda e: None if isinstance(e, Request) and e.step in new else e)
        calls = (e for e in book.held() if isinstance(e, Request) or e.kind == "function_call")
        book.take_back_after(max((entry.step for entry in calls), default=0))


async def _play(gate: Gate, turns: Turns, past: Past, turn: Turn, releaser: Releaser) -> None:
    """Until all of the turn's past is given, and the calls that were then pending are so again."""
    while True:
        await releaser.drive()
        if (fault := gate.fault) is not None:
            raise fault
        awaited = [node for node in nodes_in(turn.items) if _may_yet_come(gate, past, node)]
        if not awaited or not turns.in_progress or past.has_strayed or releaser.halted:
            break
        # Code between the calls, such as one branch of a gather, may take its time.
        count = len(past.taken)
        await gate.until(lambda: len(past.taken) > count or not turns.in_progress, _PATIENCE)  # noqa: B023
        if len(past.taken) == count and gate.quiet:
            break
    if (missing := next(filter(past.owes, past.left()), None)) is not None:
        came = ", ".join(repr(call.view()) for call in gate.open_calls("pending"))
        instead = came or (explain(turns.crash) if turns.crash else "the end of the turn")
        raise DivergenceError(
            f"The agent did not do again what it did at step {missing.step}, so this point cannot "
            "be reached. Nothing was called for real.\n"
            f"- expected: {describe_node(missing)}\n+ got: {instead}{_nearest(gate, past)}"
        )


def _nearest(gate: Gate, past: Past) -> str:
    """For the first request that was none of the logged ones, or was given a stale reply."""
    requests = (entry for entry in gate.book.held() if isinstance(entry, Request))
    logged = past.script.requests
    for request in requests:
        if request.recorded is not None:
            return "\n" + describe_nearest(request, [request.recorded])
        if request.step not in logged and (left := logged.keys() - past.taken):
            return "\n" + describe_nearest(request, map(logged.__getitem__, sorted(left)[:20]))
    return ""


def _may_yet_come(gate: Gate, past: Past, node: Node) -> bool:
    if node.step in past.taken or node.step not in past.asked or past.is_settled(node):
        return False
    if isinstance(node, ToolNode):
        if node.request.model_step is not None:  # It comes with its reply.
            return False
        parent = node.request.parent
    else:
        request = past.script.requests.get(node.step)
        parent = request.parent if request else node.first.parent
    is_open = parent is None or (parent in gate.calls and gate.calls[parent].state == "running")
    return is_open and past.owes(node)


def _bring_back_errors(gate: Gate, past: Past) -> None:
    """Failed attempts, and faults that did not recur, are part of the past all the same."""
    book, script = gate.book, past.script
    if not script.has_errors:
        return
    logged = {e.step for e in book.held() if isinstance(e, Request) or e.kind == "function_call"}
    copied = {(e.step, e.time) for e in book.held() if isinstance(e, Event) and e.kind == "error"}
    for step in script.failures.keys() & past.asked & logged:
        for failure in script.failures[step]:
            # It is no longer the call's outcome if that is pending again.
            kept = failure if step in past.kept else dataclasses.replace(failure, exception=None)
            if (step, failure.time) not in copied:
                book.write([kept], script.row_of(failure))
    tools = script.tree.tools
    places: list[Place] = [*past.turns, *(tools[step] for step in tools.keys() & logged)]
    for note in (note for place in places for note in past.notes_left(place)):
        if note.kind == "error" and past.had(note) and (note.step, note.time) not in copied:
            book.write([note], script.row_of(note))


def _mark_reruns(gate: Gate) -> None:
    def marked(entry: Entry) -> Entry:
        if isinstance(entry, Event) and entry.kind == "function_call" and entry.step in steps:
            notice = rerun_notice(entry.tool, entry.step)
            return dataclasses.replace(entry, ran_again=True, text=notice)
        return entry

    if steps := gate.reruns:
        gate.book.revise_held(marked)
