"""The difference between two texts of a file, as the log keeps it and the panel shows it."""

import difflib
import re

from agentsim.log.values import shared_start
from agentsim.secrets import hide

_CONTEXT, _MOST_LINES, _MOST_PAIRS = 3, 400, 2000**2


def difference(old: str, new: str) -> str:
    # A secret of several lines could not be found again once each line has its sign.
    lines = _unified(hide(old).splitlines(), hide(new).splitlines())
    more = [f"… and {len(lines) - _MOST_LINES:,} more lines"] if lines[_MOST_LINES:] else []
    return "\n".join([*lines[:_MOST_LINES], *more])


def _unified(old: list[str], new: list[str]) -> list[str]:
    """To match lines takes quadratic time, so that is done only for a short stretch."""
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    start, end = max(0, start - _CONTEXT), max(0, end - _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) * len(new) > _MOST_PAIRS:
        head = f"@@ -{start + 1},{len(old)} +{start + 1},{len(new)} @@"
        return [head, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    lines = list(difflib.unified_diff(old, new, n=_CONTEXT, lineterm=""))[2:]
    return [
        re.sub(r"(?<=[-+])\d+", lambda n: str(int(n[0]) + start), line) if line[0] == "@" else line
        for line in lines
    ]
