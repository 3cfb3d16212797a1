"""How one request differs from another, for a person to read."""

import os
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from agentsim.log.requests import Request, tools_as_data
from agentsim.log.values import as_text, shorten
from agentsim.secrets import filled, hide

_LEAD_IN = 30
_COMPARED = 2000


def differences(new: Request, old: Request) -> dict[str, tuple[Any, Any]]:
    """The parts that differ, each as it was and as it is. Of the messages, the first that does."""
    ours, theirs = (r.messages[bool(r.messages.instructions) :] for r in (new, old))
    unlike = (pair for pair in zip_longest(theirs, ours) if filled(*pair) != pair[1])
    parts = {
        "instructions": (old.messages.instructions, new.messages.instructions),
        "messages": next(unlike, (None, None)),
        "tools": (tools_as_data(old), tools_as_data(new)),
        "model": (old.model, new.model),
        "settings": (old.settings, new.settings),
    }
    return {part: (was, now) for part, (was, now) in parts.items() if filled(was, now) != now}


def describe_nearest(new: Request, logged: Iterable[Request]) -> str:
    """The request of `logged` that is most like `new`, and where they part."""
    found = {old: unlike_texts(new, old) for old in logged}
    if (old := min(found, key=lambda old: _distance(found[old]), default=None)) is None:
        return ""
    head = f"The nearest logged request is that of step {old.step}, by {old.agent!r}."
    return "\n".join([head, *as_diff(found[old])])


def as_diff(texts: dict[str, tuple[str, str]]) -> list[str]:
    return [
        f"{sign} {part}: {shorten(text, 200)}"
        for part, pair in texts.items()
        for sign, text in zip("-+", pair, strict=True)
    ]


def unlike_texts(new: Request, old: Request) -> dict[str, tuple[str, str]]:
    pairs = differences(new, old).items()
    return {part: from_where_they_part(filled(was, now), now) for part, (was, now) in pairs}


def from_where_they_part(old: Any, new: Any) -> tuple[str, str]:
    """Return two values as text, each from just before the first difference."""
    was, now = map(as_text, hide([old, new]))
    start = max(0, len(os.path.commonprefix([was, now])) - _LEAD_IN)  # noqa: RUF071
    lead = "…" if start else ""
    return lead + was[start : start + _COMPARED], lead + now[start : start + _COMPARED]


def _distance(texts: dict[str, tuple[str, str]]) -> float:
    return sum(2 - SequenceMatcher(None, *pair).quick_ratio() for pair in texts.values())
