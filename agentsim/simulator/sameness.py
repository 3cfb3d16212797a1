"""Whether a replay of a program has printed and returned what the program did."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from agentsim.log.asides import compared
from agentsim.log.events import Event, starts_turn
from agentsim.log.masking import masked
from agentsim.log.requests import asides_of
from agentsim.log.values import shared_start
from agentsim.secrets import hide

_TOKEN = re.compile(r"\s*(?:-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w)|\w+|[^\w\s])")
_AROUND = 12


class Source(NamedTuple):
    turn: int
    kind: str
    path: str
    """That of the thread or task which printed. The program's own is ""."""


Texts = dict[Source, list[str]]


class Difference(NamedTuple):
    source: Source
    expected: str
    got: str


def texts_of(events: Sequence[Event]) -> Texts:
    """Return what a run has printed and returned, masked and split into tokens."""
    starts = [row for row, event in enumerate(events) if starts_turn(event)]
    pieces = defaultdict(list)
    for aside in compared(asides_of(events)):
        turn = bisect.bisect_left(starts, aside.row)
        pieces[Source(turn, aside.kind, aside.node or "")].append(aside.value)
    return {source: _TOKEN.findall(masked(hide("".join(text)))) for source, text in pieces.items()}


def first_difference(was: Texts, now: Texts, again: Texts | None = None) -> Difference | None:
    """Return where `now` differs from `was`, except where it also differs from `again`."""
    for source in sorted(was.keys() | now.keys()):
        old, new = was.get(source, []), now.get(source, [])
        if old == new:
            continue
        other = new if again is None else again.get(source, [])
        varying = {at for _, span in _changes(other, new) for at in _at_least_one(span)}
        has_ended = all(Source(source.turn, "result", "") in texts for texts in (was, now))
        for before, after in _changes(old, new):
            # A turn that was cut off has got further in one run, and a thread may tick at any rate.
            is_at_the_end = before.stop == len(old) and after.stop == len(new)
            is_longer = is_at_the_end and not (before and after)
            if is_longer and (source.path or not has_ended):
                continue
            if source.path and set(new[after.start : after.stop]) <= _beside(was, source):
                continue
            # What varies by chance must not hide a word beside it that has changed or gone.
            steady = (new[at] for at in after if at not in varying)
            lacks_words = len(other) == len(new) and _words(old, before) > _words(new, after)
            is_chance = not varying.isdisjoint(_at_least_one(after))
            if not is_chance or lacks_words or any(token[-1].isalnum() for token in steady):
                return Difference(source, _quoted(old, before), _quoted(new, after))
    return None


def _words(tokens: list[str], span: range) -> int:
    """Count the tokens there that come after a space."""
    return sum(tokens[at][0].isspace() for at in span)


def _beside(texts: Texts, source: Source) -> set[str]:
    """Threads that take their work from one queue may share it out otherwise."""
    return set(
        itertools.chain(*(text for other, text in texts.items() if other.turn == source.turn))
    )


def _changes(old: list[str], new: list[str]) -> Iterator[tuple[range, range]]:
    """Yield each span of `old` with the span of `new` that stands in its place."""
    if len(old) == len(new):  # This is the usual case, and takes linear time.
        pairs = enumerate(zip(old, new, strict=True))
        yield from ((range(at, at + 1),) * 2 for at, (one, other) in pairs if one != other)
        return
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    matcher = SequenceMatcher(None, old[start : len(old) - end], new[start : len(new) - end])
    for tag, a, b, c, d in matcher.get_opcodes():
        if tag != "equal":
            yield range(start + a, start + b), range(start + c, start + d)


def _at_least_one(span: range) -> range:
    return span or range(span.start, span.start + 1)


def _quoted(tokens: list[str], span: range) -> str:
    start, end = max(0, span.start - _AROUND), min(span.stop, span.start + 3 * _AROUND) + _AROUND
    return "".join(tokens[start:end]).strip() or "(nothing)"
