"""Bringing a new conversation to a point of an earlier run, by playing that run's past to it."""

from dataclasses import replace

from agentsim.engine.changes import Changes
from agentsim.engine.playback.cursor import Playback, Replay
from agentsim.engine.playback.cut import Cut
from agentsim.engine.playback.effects import PastEffects
from agentsim.engine.playback.index import Place
from agentsim.engine.playback.match import describe_node
from agentsim.engine.playback.splice import spliced
from agentsim.engine.releaser import Releaser
from agentsim.engine.resolve import check_rerun
from agentsim.errors import DivergenceError, explain
from agentsim.log.events import Event
from agentsim.log.likeness import describe_nearest
from agentsim.log.requests import Entry, Request
from agentsim.log.tree import Turn, nodes_in
from agentsim.mocks.scopes import Caller
from agentsim.runtime.execute import rerun_notice
from agentsim.runtime.playing import made_up_in
from agentsim.runtime.turns import Turns
from agentsim.runtime.waiting import PATIENCE, AsyncGate


async def catch_up(
    gate: AsyncGate,
    turns: Turns,
    cut: Cut,
    replay: Replay | None,
    caller: Caller,
    is_final: bool = False,
) -> None:
    """With `is_final`, the run is never to go on, so that its code cannot reach outside later."""
    _check_reruns(gate, cut, caller)
    gate.past = PastEffects(cut, replay, gate.is_sandboxed)
    gate.past.is_final = is_final
    playback = gate.playback = Playback(cut) if replay is None else spliced(cut, replay)
    assert playback.cut is not None
    book, cut = gate.book, playback.cut
    book.objects, gate.changes = cut.source.objects.copy(cut.kept), Changes(cut.changes)
    gate.ancestors = cut.source.ancestors
    gate.made_up = made_up_in(cut.source)
    for step, mocks in book.objects.mocks.items():
        for mock in mocks:
            gate.count_use(mock, cut.index.tools[step].request.tool or "")
    gate.drivers.append(releaser := Releaser(gate, caller))
    book.holds_back = True
    try:
        for turn in cut.turns:
            await _end_turn(gate, turns, cut)
            turns.begin(turn.message, caller, turn)
            await _play(gate, turns, cut, turn, releaser)
        _bring_back_errors(gate, cut)
        _mark_reruns(gate)
        if any(call.kind == "tool" for call in gate.open_calls("pending")):
            gate.changes.check_against(e for e in book.held() if isinstance(e, Request))
    except BaseException:
        gate.past.is_final = True  # Its code must not go on as if the past were over.
        raise
    finally:
        playback.cut, book.holds_back = None, False
        gate.drivers.remove(releaser)
    if replay is None:
        gate.playback = Playback()
    else:
        turns.upcoming.extend(cut.index.turns[len(cut.turns) :])
    book.flush()


def _check_reruns(gate: AsyncGate, cut: Cut, caller: Caller) -> None:
    """Refuse a tool that must not run again now, before anything at all has run."""
    steps = set() if gate.is_sandboxed else cut.index.marked("own_code") & cut.index.tools.keys()
    for node in (cut.index.tools[step] for step in sorted(steps)):
        if cut.enters(node, is_free=False):
            check_rerun(gate, caller, node, None)


async def _end_turn(gate: AsyncGate, turns: Turns, cut: Cut) -> None:
    """A turn that failed to open a toolset gets further in a fork, and must leave no trace."""
    new = {step for step, call in gate.calls.items() if call.kind == "model"}
    await turns.abandon()
    if new := new - cut.index.models.keys():
        gate.book.take_back(new)


async def _play(gate: AsyncGate, turns: Turns, cut: Cut, turn: Turn, releaser: Releaser) -> None:
    """Give all of the turn's past, and wait until the calls that were then pending are so again."""
    playback = gate.playback
    while True:
        await gate.drive(releaser)
        if fault := gate.refusal or gate.fault:
            raise fault
        awaited = [n for n in nodes_in(turn.items) if n.step in cut.asked and gate.may_yet_come(n)]
        if not awaited or not turns.in_progress or releaser.halted:
            break

        # Code between the calls, such as one branch of a gather, may take its time.
        def has_news() -> bool:
            return not (turns.in_progress and all(map(gate.may_yet_come, awaited)))  # noqa: B023

        await gate.until(lambda: has_news() or releaser.has_queued, PATIENCE)
        if not has_news() and not releaser.has_queued and gate.quiet:
            break
    left = [n for n in nodes_in(turn.items) if n.step in cut.kept and not playback.is_settled(n)]
    if (missing := min(filter(cut.owes, left), key=lambda n: n.ended, default=None)) is not None:
        came = ", ".join(repr(call.view()) for call in gate.open_calls("pending"))
        instead = came or (explain(turns.crash) if turns.crash else "the end of the turn")
        raise DivergenceError(
            f"The agent did not do again what it did at step {missing.step}, so this point cannot "
            "be reached. Nothing was called for real.\n"
            f"- expected: {describe_node(missing)}\n+ got: {instead}{_nearest(gate)}"
        )


def _nearest(gate: AsyncGate) -> str:
    """Describe the first request that was none of the logged ones, or was given a stale reply."""
    logged = gate.playback.index.requests
    for request in (entry for entry in gate.book.held() if isinstance(entry, Request)):
        if request.recorded is not None:
            return "\n" + describe_nearest(request, [request.recorded])
        if request.step not in logged and (left := logged.keys() - gate.playback.came_up):
            return "\n" + describe_nearest(request, (logged[step] for step in sorted(left)[:20]))
    return ""


def _bring_back_errors(gate: AsyncGate, cut: Cut) -> None:
    """Failed attempts, and faults that did not recur, are part of the past all the same."""
    playback, index = gate.playback, cut.index
    came_up = cut.asked & playback.came_up
    own = set(map(id, cut.source.events))
    errors = [
        event if step in cut.kept else _as_an_attempt(event)
        for step in sorted(index.failures.keys() & came_up)
        for event in index.failures[step]
        if playback.replay is None or id(event) in own
    ]
    places: list[Place] = [*cut.turns, *(index.tools[s] for s in index.tools.keys() & came_up)]
    if any(event.kind == "error" for event in index.events):
        notes = (note for place in places for note in playback.matcher.notes_left(place))
        errors += [note for note in notes if note.kind == "error" and cut.had(note)]
    rows = {(e.step, e.time): row for row, e in enumerate(index.events) if e.kind == "error"}
    for error in playback.unwritten(errors):
        gate.book.write([error], rows[error.step, error.time])


def _as_an_attempt(failure: Event) -> Event:
    """A failure is no longer the call's outcome once the call is pending again."""
    return replace(failure, exception=None)


def _mark_reruns(gate: AsyncGate) -> None:
    steps = {step for step, call in gate.calls.items() if call.plan and call.plan.runs_again}

    def marked(entry: Entry) -> Entry:
        if isinstance(entry, Event) and entry.kind == "function_call" and entry.step in steps:
            return replace(entry, ran_again=True, text=rerun_notice(entry.tool, entry.step))
        return entry

    if steps:
        gate.book.revise_held(marked)
