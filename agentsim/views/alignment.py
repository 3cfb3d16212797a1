"""Lining up two sequences, in time that grows in step with their length."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher

Keys = Sequence[Hashable]

_SMALL = 2500  # pairs of items: difflib's matcher looks at every pair
_MOST_LEVELS = 8


def matches(left: Keys, right: Keys) -> list[tuple[int, int]]:
    """Return the positions of equal items, rising on both sides."""
    return list(_between(left, right, range(len(left)), range(len(right)), _MOST_LEVELS))


def _between(
    left: Keys, right: Keys, ours: range, theirs: range, levels: int
) -> Iterator[tuple[int, int]]:
    # Matching the common start first keeps a fork's past aligned.
    start = 0
    for i, j in zip(ours, theirs, strict=False):
        if left[i] != right[j]:
            break
        start += 1
        yield i, j
    ours, theirs = ours[start:], theirs[start:]
    if not (ours and theirs):
        return
    a, b = left[ours.start : ours.stop], right[theirs.start : theirs.stop]
    if len(a) * len(b) <= _SMALL:
        for i, j, size in SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks():
            yield from zip(ours[i : i + size], theirs[j : j + size], strict=True)
    elif levels and (anchors := _longest_rise(_unique_pairs(a, b) or _pairs_in_turn(a, b))):
        after = (-1, -1)
        for i, j in [*anchors, (len(a), len(b))]:
            gaps = ours[after[0] + 1 : i], theirs[after[1] + 1 : j]
            yield from _between(left, right, *gaps, levels - 1)
            if i < len(a):
                yield ours[i], theirs[j]
            after = (i, j)


def _unique_pairs(a: Keys, b: Keys) -> list[tuple[int, int]]:
    in_a, in_b = Counter(a), Counter(b)
    places = {key: j for j, key in enumerate(b) if in_a[key] == in_b[key] == 1}
    return [(i, places[key]) for i, key in enumerate(a) if key in places]


def _pairs_in_turn(a: Keys, b: Keys) -> list[tuple[int, int]]:
    """Pair the nth occurrence of each key in `a` with its nth occurrence in `b`."""
    places: dict[Hashable, list[int]] = {}
    for j in reversed(range(len(b))):
        places.setdefault(b[j], []).append(j)
    return [(i, places[key].pop()) for i, key in enumerate(a) if places.get(key)]


def _longest_rise(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the most pairs that do not cross, by patience sorting."""
    tops: list[int] = []
    before: list[int | None] = []
    for index, (_, j) in enumerate(pairs):
        pile = bisect_left(tops, j, key=lambda top: pairs[top][1])
        before.append(tops[pile - 1] if pile else None)
        tops[pile : pile + 1] = [index]
    rise, at = [], tops[-1] if tops else None
    while at is not None:
        rise.append(pairs[at])
        at = before[at]
    return rise[::-1]
