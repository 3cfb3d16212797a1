"""What the words of arguments and results say. Only the start of a large value is read."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

_WORD = re.compile(r"\w+")
_CONFIRMATION = re.compile(
    r"(?<!not )(?<!no )\b(ok|done|success\w*|succeeded|completed?|saved|stored|written|wrote|sent"
    r"|created|added|inserted|updated|edited|applied|deleted|removed|recorded|logged|queued)\b",
    re.IGNORECASE,
)
_MOST_VALUES, _MOST_CHARACTERS, _OPENING = 50, 500, 100
_FEWEST_SHARED, _LEAST_SHARE = 2, 0.6


def words_of(arguments: Any) -> set[str]:
    texts = (str(value)[:_MOST_CHARACTERS] for value in _values(arguments))
    return {word for text in texts for word in _WORD.findall(text.lower())}


def are_close(ours: set[str], theirs: set[str]) -> bool:
    """Return whether most words are shared. Calls that have only an id each are not close."""
    return len(ours & theirs) >= max(_FEWEST_SHARED, _LEAST_SHARE * min(len(ours), len(theirs)))


def tells_something(output: Any) -> bool:
    """Return whether a result is more than the one word, or the confirmation, that a write gets."""
    longest = max((value for value in _values(output) if type(value) is str), key=len, default="")
    opening = longest[:_MOST_CHARACTERS].strip()[:_OPENING]
    return len(opening.split()) > 1 and not _CONFIRMATION.search(opening)


def _values(data: Any) -> Iterator[Any]:
    """Yield the first texts and numbers in some data, those near the top first."""
    found = [data]
    for value in found:
        if isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            found += itertools.islice(items, _MOST_VALUES - len(found))
        else:
            yield value
