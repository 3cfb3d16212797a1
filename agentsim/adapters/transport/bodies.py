"""Parsing a program's requests at a cost that does not grow with its conversations.

Each request of a loop is the last one with a few more messages, so only those are parsed.
"""

import json
import re
from collections import deque
from typing import Any, NamedTuple

from agentsim.providers.codec import Data

_RECENT = 16
_decode = json.JSONDecoder().raw_decode
_FIELD = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_END = re.compile(r"\s*}\s*")


class _Parsed(NamedTuple):
    start: bytes
    """The body up to the end of its last message."""
    before: Data
    """The fields up to there, the last of which has the messages."""


class BodyParser:
    """What it returns is shared with later results, and must not be changed."""

    def __init__(self) -> None:
        self._recent: deque[_Parsed] = deque(maxlen=_RECENT)

    def parse(self, body: bytes, field: str) -> Any:
        """Return the JSON data in `body`, or None. `field` is the one that grows."""
        try:
            return self._parse(body, field)
        except (ValueError, RecursionError):
            return None

    def _parse(self, body: bytes, field: str) -> Data:
        known = next((each for each in self._recent.copy() if _goes_on(body, each, field)), None)
        rest = (
            body if known is None else b'{"%s":[%s' % (field.encode(), body[len(known.start) + 1 :])
        )
        text = rest.decode()
        fields: Data = dict(known.before) if known else {}
        at, parsed = 0, None
        while found := _FIELD.match(text, at):
            value, at = _decode(text, found.end())
            if (name := json.loads(found[1])) == field and isinstance(value, list) and value:
                fields[name] = known.before[field] + value if known else value
                after = len(text[at - 1 :].encode())
                parsed = _Parsed(body[: len(body) - after], dict(fields))
            else:
                fields[name] = value
        if not _END.fullmatch(text, at):
            raise ValueError("It is no JSON object.")
        if parsed is not None:
            if known is not None and self._recent[0] is known:
                self._recent[0] = parsed
            else:
                self._recent.appendleft(parsed)
        return fields


def _goes_on(body: bytes, earlier: _Parsed, field: str) -> bool:
    size = len(earlier.start)
    return (
        body[size : size + 1] == b"," and field in earlier.before and body.startswith(earlier.start)
    )
