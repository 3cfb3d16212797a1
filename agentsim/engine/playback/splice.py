"""One log for a fork of a replay: the replay's own past, and then the rest of the recording."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from agentsim.engine.playback.cursor import Playback, Replay
from agentsim.engine.playback.cut import Cut
from agentsim.engine.playback.divergence import Divergence
from agentsim.engine.playback.index import LogIndex
from agentsim.log.asides import Aside
from agentsim.log.events import USER, Event, starts_turn
from agentsim.log.requests import Entry, Request, entries_of, log_of, renumbered
from agentsim.log.tree import nodes_in


def spliced(cut: Cut, replay: Replay) -> Playback:
    recording = replay.recording
    past = [entry for entry in entries_of(cut.index.events) if _is_in(cut, entry)]
    calls = cut.asked | {e.step for e in past if isinstance(e, Event) and e.kind == "function_call"}
    recorded = calls & cut.source.recorded
    judge = Playback(replay=replay)
    for divergence in cut.source.divergences:
        if _has_happened(cut, divergence):
            judge.note(divergence)
    recorded -= _compare_edit(cut, judge)
    pending = recorded - cut.kept
    rest = list(_rest_of(recording, cut, past, calls))
    if not judge.following:
        rest = list(_still_of_use(recording, rest, pending, cut, max(calls, default=0) + 1))
    for position, entry in enumerate(past):
        if isinstance(entry, Request) and entry.step in pending & recording.requests.keys():
            original = recording.requests[entry.step]
            past[position] = replace(entry, recorded=original.recorded or original)
    playback = Playback(replace(cut, index=LogIndex(log_of([*past, *rest]))), replay)
    playback.following, playback.divergences = judge.following, judge.divergences
    playback.unrecorded = calls - recorded
    return playback


def _is_in(cut: Cut, entry: Entry) -> bool:
    if isinstance(entry, Event):
        return cut.shows(entry)
    if isinstance(entry, Request) and entry.agent == USER:
        return entry.turn < _last_turn(cut)
    return entry.step in cut.asked


def _last_turn(cut: Cut) -> int:
    return sum(turn.message is not None for turn in cut.turns)


def _has_happened(cut: Cut, divergence: Divergence) -> bool:
    step = divergence.step
    match divergence.cause:
        case "message":
            said = (turn.message for turn in cut.turns if turn.message is not cut.edited)
            return any(message and message.step == step for message in said)
        case "request":
            return step in cut.asked
        case "approval":
            made = cut.index.tools[step].approval if step in cut.index.tools else None
            return made is not None and cut.had(made)
    return step in cut.kept


def _compare_edit(cut: Cut, judge: Playback) -> set[int]:
    """Note where the fork's edit leaves the recording. Return the calls that are no longer its."""
    edited, recording = cut.edited, judge.index
    if edited is None or not judge.following:
        return set()
    if starts_turn(edited):
        said = (turn.message for turn in recording.turns if turn.message)
        was = next((message.text for message in said if message.turn == edited.turn), edited.text)
        if was != edited.text:
            judge.leave(edited.step, "message", "the user's message", was, edited.text)
        return set()
    node = cut.index.models.get(edited.model_step or 0)
    if node is None or judge.compare_reply(node.step, recording.models.get(node.step), node.reply):
        return set()
    return {call.step for call in node.calls}


def _rest_of(recording: LogIndex, cut: Cut, past: list[Entry], calls: set[int]) -> Iterator[Entry]:
    """Yield the entries of the recording that the past has nothing in place of."""
    turn = _last_turn(cut)
    recorded = cut.kept & cut.source.recorded & recording.tools.keys()
    ended = cut.kept | {n.step for n in nodes_in(recording.tools[step] for step in recorded)}
    own = {(entry.kind, entry.step) for entry in past if isinstance(entry, Event)}
    notes = {id(event) for event in recording.events if (event.kind, event.step) in own}
    # A past that has left the recording gives its steps to other calls.
    shared = calls & cut.source.recorded
    covered = Cut(cut.source, recording, ended & (shared | ended - calls), shared, notes)
    for entry in entries_of(recording.events):
        if isinstance(entry, Aside):
            is_ahead = entry.step not in covered.kept and (entry.inside or entry.kind == "mark")
        elif isinstance(entry, Request):
            is_new = entry.agent == USER or (entry.step not in shared and entry.parent not in ended)
            is_ahead = entry.turn >= turn and is_new
        elif starts_turn(entry):
            is_ahead = entry.turn > turn
        else:
            is_an_attempt = entry in recording.failures.get(entry.step, ())
            is_covered = entry.step in ended if is_an_attempt else covered.shows(entry)
            is_ahead = entry.turn >= turn and entry.parent not in ended and not is_covered
        if is_ahead:
            yield entry


def _still_of_use(
    recording: LogIndex, rest: list[Entry], pending: set[int], cut: Cut, next_step: int
) -> Iterator[Entry]:
    """After a divergence, these are the user's messages and the outcomes of the pending calls."""
    entered = {step for step, node in cut.index.tools.items() if cut.enters(node, is_free=False)}
    nodes = [node for node in recording.nodes if node.step in pending - entered]
    later = sorted({node.step for node in nodes_in(nodes)} - pending)
    steps = {step: step for step in pending} | dict(zip(later, count(next_step)))
    for entry in rest:
        if isinstance(entry, Event) and starts_turn(entry):
            yield entry
        elif _owner_of(recording, entry) in steps:
            yield renumbered(entry, steps)


def _owner_of(recording: LogIndex, entry: Entry) -> int | None:
    """Return the step of the call that the entry belongs to."""
    if (
        not isinstance(entry, Event)
        or entry.tool
        or entry in recording.failures.get(entry.step, ())
    ):
        return entry.step
    return entry.model_step or entry.parent
