"""Whether a tool's result has really changed, and where."""

import json
from typing import Any, NamedTuple

from agentsim.log.values import canonical, parse_or_text
from agentsim.secrets import filled, has_placeholder

_MISSING = "(nothing)"


class Drift(NamedTuple):
    path: str
    """As in `.flights[0].price`. It is empty if the results differ as a whole."""
    was: Any
    now: Any


def drift(was: Any, now: Any) -> Drift | None:
    """The first difference. A log may have parsed what a tool returns as JSON text."""
    if was is now or canonical(was) == canonical(now):
        return None
    was, now = (parse_or_text(value) if isinstance(value, str) else value for value in (was, now))
    return _first_difference(filled(was, now) if has_placeholder(was) else was, now, "")


def _first_difference(was: Any, now: Any, path: str) -> Drift | None:
    if canonical(was) == canonical(now):
        return None
    if isinstance(was, dict) and isinstance(now, dict):
        parts = [(_step(key), was.get(key, _MISSING), now.get(key, _MISSING)) for key in was | now]
    elif isinstance(was, list) and isinstance(now, list):
        pairs = enumerate(zip([*was, _MISSING], [*now, _MISSING], strict=False))
        parts = [(f"[{index}]", *pair) for index, pair in pairs]
    else:
        parts = []
    found = (_first_difference(old, new, path + step) for step, old, new in parts)
    return next(filter(None, found), Drift(path, was, now))


def _step(key: str) -> str:
    return f".{key}" if key.isidentifier() else f"[{json.dumps(key, ensure_ascii=False)}]"
