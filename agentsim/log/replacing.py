"""What `replace={old: new}` does to one text of a request."""

import bisect
import re
from collections.abc import Mapping

from agentsim.log.fields import Field, Splice, fields_in, spliced, with_words


class Replacement:
    """All the pairs apply at once, and where two begin at one place, the longer does.

    Data stays data: words inside a value are found and written with their escapes, and a field
    that is replaced by nothing takes its comma along.
    """

    def __init__(self, pairs: Mapping[str, str]) -> None:
        self._pairs = pairs
        self._pattern = re.compile("|".join(map(re.escape, sorted(pairs, key=len, reverse=True))))

    def __call__(self, text: str) -> str:
        if not (fields := fields_in(text)):
            return self._pattern.sub(lambda found: self._pairs[found[0]], text)
        starts = [field.start for field in fields]
        splices, done = [], set[int]()
        for found in self._pattern.finditer(text):
            first = bisect.bisect_right(starts, found.start()) - 1
            if first >= 0 and _is_in_the_words(found, fields[first]):
                continue
            new: str | None = self._pairs[found[0]]
            if not new and first >= 0 and found.span() == (starts[first], fields[first].end):
                new = None
            splices.append(Splice(*found.span(), new))
            touched = range(max(first, 0), bisect.bisect_left(starts, found.end()))
            done.update(n for n in touched if _overlaps_the_value(found, fields[n]))
        for number, field in enumerate(fields):
            if field.words and number not in done and (words := self(field.words)) != field.words:
                splices.append(with_words(text, field, words))
        return spliced(text, splices)


def _is_in_the_words(found: re.Match[str], field: Field) -> bool:
    """Text with an escape in it was copied from the data as that is written."""
    is_inside = field.value_start < found.start() and found.end() < field.end
    return (
        is_inside and field.words is not None and ("\\" not in found[0] or found[0] in field.words)
    )


def _overlaps_the_value(found: re.Match[str], field: Field) -> bool:
    return found.start() < field.end and found.end() > field.value_start


def stands_in(old: str, text: str) -> bool:
    """Return whether a `Replacement` would find `old` there."""
    words = (field.words for field in ("\\" in text and fields_in(text)) or () if field.words)
    return old in text or any(stands_in(old, each) for each in words)
