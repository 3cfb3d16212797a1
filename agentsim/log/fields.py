"""The fields of a text that is JSON, or Python's way of writing such data.

They are found where they stand, so that a change to one leaves every other character as it is.
"""

import ast
import json
import re
from collections.abc import Iterable
from typing import NamedTuple

_STRING = r"""(?:"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')"""
_SCALAR = rf"(?:{_STRING}|-?\d[\d.eE+-]*+|true|false|null|True|False|None|NaN|-?Infinity)"
_TOKEN = re.compile(
    rf"(?:(?P<key>{_SCALAR})\s*+:\s*+)?(?:(?P<value>{_SCALAR})|[\[{{(])|[\]}}),\s]++"
)
_COMMA = re.compile(r"\s*+,\s*+")


class Field(NamedTuple):
    """A value with its key, or an item of a list, that holds no further data."""

    start: int
    value_start: int
    end: int
    key: str | None
    words: str | None
    """The value without its quotes and escapes, if it is text."""


class Splice(NamedTuple):
    start: int
    end: int
    new: str | None
    """None takes a whole field out, with its comma."""


def fields_in(text: str) -> list[Field] | None:
    """Return None if `text` is not data."""
    bare = text.strip()
    if bare[:1] + bare[-1:] not in ("{}", "[]"):
        return None
    fields, at = [], 0
    while at < len(text):
        if (token := _TOKEN.match(text, at)) is None:
            return None
        if (value := token["value"]) is not None:
            key = token["key"] and token["key"].strip("\"'")
            fields.append(Field(at, token.start("value"), token.end(), key, _words_in(value)))
        at = token.end()
    return fields


def _words_in(value: str) -> str | None:
    if value[0] not in "\"'":
        return None
    try:
        words: str = json.loads(value) if value[0] == '"' else ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return None
    return words


def with_words(text: str, field: Field, words: str) -> Splice:
    """Return the splice that gives a field other words, written as its own are."""
    old = text[field.value_start : field.end]
    new = repr(words) if old[0] == "'" else json.dumps(words, ensure_ascii="\\u" in old)
    return Splice(field.value_start, field.end, new)


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """No two of `splices` may overlap."""
    parts, at = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice.start):
        if start > at:
            parts.append(text[at:start])
        at = end
        if new is not None:
            parts.append(new)
        elif comma := _COMMA.match(text, end):
            at = comma.end()
        elif (before := parts[-1].rstrip()).endswith(","):
            parts[-1] = before[:-1]
    return "".join([*parts, text[at:]])
