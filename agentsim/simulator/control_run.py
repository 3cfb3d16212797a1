"""The control: before a program's run is forked, a replay of it has to come out the same.

A fork skips the tools of its past. If they changed the program's own state, the fork is another
program, and whatever is measured on it is wrong.

A replay ends at its first refused effect, such as a report. What the program returns after that is
checked on the forks themselves: on any that happens to make the very calls that the run made.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from agentsim.engine.playback.cut import Cut, Snapshot, before_step
from agentsim.engine.settings import Listeners, Settings
from agentsim.errors import DivergenceError, NotTheProgram, Refusal, explain, logger
from agentsim.log.asides import evidence_in
from agentsim.log.events import Event, origin
from agentsim.log.masking import masked
from agentsim.log.requests import asides_of
from agentsim.log.values import canonical
from agentsim.mocks.scopes import Caller
from agentsim.providers.stored import responses_in
from agentsim.runtime.adapter import Program, has_own_process
from agentsim.runtime.catch_up import catch_up
from agentsim.runtime.resources import Resources
from agentsim.runtime.session import Session, Subject
from agentsim.simulator.sameness import Difference, Source, Texts, first_difference, texts_of

_UNCHECKED = "A replay of this run cannot get to its end, so its forks are checked only in part."


class _Replayed(NamedTuple):
    texts: Texts
    divergence: str | None
    """How it has failed to make the logged calls, if it has."""
    met_a_refusal: bool


async def check_replays_alike(
    snapshot: Snapshot, subject: Subject, settings: Settings, caller: Caller, ends_live: bool
) -> Snapshot | None:
    """Raise NotTheProgram unless the program, given its log again, does what it did.

    Return the run whose end is still to be checked, if any. `ends_live` is as on a `Cut`.
    """
    if not _is_logged_for_a_control(snapshot, subject):
        return None
    checked, evidence = snapshot.checked, evidence_in(asides_of(snapshot.events))
    if evidence > checked.evidence or (ends_live and checked.is_cut_short):
        if _is_edited(snapshot, subject):
            return None
        cut = replace(before_step(snapshot, snapshot.next_step), changes=(), ends_live=ends_live)
        last = await _compare(cut, subject, settings, caller)
        checked.evidence, checked.fork_texts = evidence, None
        checked.is_cut_short = last.met_a_refusal and not ends_live and _skips_tools(cut, subject)
        if checked.is_cut_short:
            logger.warning("%s %s", _UNCHECKED, _cures(subject))
    return snapshot if checked.is_cut_short else checked.parent


def to_compare_with(recording: Snapshot, subject: Subject) -> Snapshot | None:
    """A replay has no control beforehand, as it is one itself. Return what it is compared with."""
    is_the_same = _is_logged_for_a_control(recording, subject) and not _is_edited(
        recording, subject
    )
    return recording if is_the_same else None


def _is_logged_for_a_control(snapshot: Snapshot, subject: Subject) -> bool:
    is_a_program = isinstance(subject.adapter, Program) and not subject.is_sandboxed
    return is_a_program and any(aside.kind == "program" for aside in asides_of(snapshot.events))


def _is_edited(snapshot: Snapshot, subject: Subject) -> bool:
    assert isinstance(subject.adapter, Program)
    parts = (aside.value for aside in asides_of(snapshot.events) if aside.kind == "program")
    return subject.adapter.is_edited({name: each for part in parts for name, each in part.items()})


def _cures(subject: Subject) -> str:
    assert isinstance(subject.adapter, Program)
    return subject.adapter.cures


async def _compare(cut: Cut, subject: Subject, settings: Settings, caller: Caller) -> _Replayed:
    was, first = texts_of(cut.source.events), await _replay(cut, subject, settings, caller)
    if first.divergence or first_difference(was, first.texts):
        second = await _replay(cut, subject, settings, caller)
        if difference := first_difference(was, first.texts, second.texts):
            raise NotTheProgram(_described(difference, subject))
        if first.divergence and first.divergence == second.divergence:
            raise NotTheProgram(f"{first.divergence}\n{_cures(subject)}")
    return first


async def _replay(cut: Cut, subject: Subject, settings: Settings, caller: Caller) -> _Replayed:
    resources, unseen = Resources(), replace(settings, listeners=Listeners(), user=None)
    session = Session(subject, unseen, resources, seed=0)
    gate, divergence, met_a_refusal = session.gate, None, False
    try:
        await catch_up(gate, session.turns, cut, None, caller, is_final=True)
    except Refusal:  # So far it can be checked, and a fork that goes further is refused itself.
        met_a_refusal = True
    except DivergenceError as error:
        divergence = str(error)
    finally:
        gate.book.flush()
        log, crash = gate.book.log(), session.turns.crash
        await session.close()
        await resources.release_all()
    last = Source(gate.book.turn, "result", "")
    if crash is not None and not divergence and last in texts_of(cut.source.events):
        divergence = f"Given its log again, the program raised {masked(explain(crash))}"
    return _Replayed(texts_of(log), divergence, met_a_refusal)


def _skips_tools(cut: Cut, subject: Subject) -> bool:
    assert isinstance(subject.adapter, Program)
    if subject.adapter.has_own_process:
        return any(map(cut.index.has_reached_outside, cut.index.tools.values()))
    outputs = (node.output for node in cut.index.tools.values() if node.output)
    return not subject.adapter.reruns_all and any(origin(output) == "real" for output in outputs)


def compare_with_parent(fork: Session) -> None:
    """Check a fork that has come as far as a parent whose control was cut short.

    One difference may be chance, and is a warning. The same one in a second fork is an error.
    """
    parent, gate = fork.checked.parent, fork.gate
    if parent is None or fork.status != "idle" or len(gate.book.events) < len(parent.events):
        return
    fork.checked.parent, events = None, gate.book.log()
    if _calls_in(events) != _calls_in(parent.events):
        return
    was, now, before = texts_of(parent.events), texts_of(events), parent.checked.fork_texts
    if (difference := first_difference(was, now)) is None:
        return
    parent.checked.fork_texts = now
    if before is not None and (again := first_difference(was, now, before)):
        raise NotTheProgram(_described(again, fork.subject))
    doubt = "This may be chance, and is refused if it happens again."
    gate.warnings["control"] = f"{_described(difference, fork.subject)} {doubt}"


def _calls_in(events: Sequence[Event]) -> list[str]:
    calls = [[e.kind, e.agent, e.tool, e.arguments, e.output, e.text, origin(e)] for e in events]
    answers = (a.value for a in asides_of(events) if a.kind == "response")
    bodies = [repr(response.body) for answer in answers for response in responses_in(answer)]
    return sorted([*map(canonical, calls), *bodies])


def _described(difference: Difference, subject: Subject) -> str:
    source = difference.source
    ended = "left other files" if has_own_process(subject.adapter) else "returned another result"
    did = ended if source.kind == "result" else "printed other text"
    return (
        f"A fork is not the same program: given the same answers, it {did} in turn {source.turn}.\n"
        f"- expected: {difference.expected}\n+ got: {difference.got}\n{_cures(subject)}"
    )
