"""The placeholders that replace secrets, and how they are turned back."""

import re
from collections.abc import Callable
from typing import Any

from agentsim.secrets.known import KNOWN

START = "[hidden:"
SHORT = f"{START}short]"
"""It has no fingerprint, as a short secret could be guessed from one."""
_PLACEHOLDER = re.compile(r"\[hidden:(?:short|[0-9a-f]{12})\]")


def placeholder(secret: str) -> str:
    return f"{START}{KNOWN.fingerprint(secret)}]"


def map_text(data: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to each text in JSON data, keys too. What stays the same is not copied."""
    if isinstance(data, str):
        return change(data)
    if isinstance(data, dict):
        made: Any = {map_text(key, change): map_text(item, change) for key, item in data.items()}
    elif isinstance(data, list):
        made = [map_text(item, change) for item in data]
    else:
        return data
    return data if made == data else made


def has_placeholder(data: Any) -> bool:
    if isinstance(data, str):
        return _PLACEHOLDER.search(data) is not None
    if isinstance(data, dict):
        return any(map(has_placeholder, data.values())) or any(map(has_placeholder, data))
    return isinstance(data, list) and any(map(has_placeholder, data))


def reveal(data: Any) -> Any:
    """Put back the secrets that this process knows. Other placeholders stay."""
    if not has_placeholder(data):
        return data
    KNOWN.read_environment()
    return map_text(data, lambda text: _PLACEHOLDER.sub(_original, text))


def _original(match: re.Match[str]) -> str:
    return KNOWN.with_fingerprint(match[0][len(START) : -1]) or match[0]


def filled(saved: Any, live: Any) -> Any:
    """Return `saved`, with the parts of `live` that differ from it only at its placeholders.

    So the two are equal afterwards if a key has been replaced by another, and nothing else has.
    """
    if isinstance(saved, str):
        return live if START in saved and _fits(saved, live) else saved
    if isinstance(saved, dict) and isinstance(live, dict):
        return {key: filled(item, live.get(key, item)) for key, item in reveal(saved).items()}
    if isinstance(saved, list) and isinstance(live, list):
        return [*map(filled, saved, live), *saved[len(live) :]]
    return saved


def _fits(saved: str, live: Any) -> bool:
    if _PLACEHOLDER.fullmatch(saved):
        return not isinstance(live, dict | list)
    if not isinstance(live, str):
        return False
    if (revealed := reveal(saved)) == live:
        return True
    first, *others = _PLACEHOLDER.split(saved)
    if not others or not live.startswith(first):
        return False
    at = len(first)
    for index, part in enumerate(others, 1):
        found = live.find(part, at if index < len(others) else max(at, len(live) - len(part)))
        if found < 0 or len(live[at:found].split()) > 1:  # More than a key has changed.
            return revealed != saved and _fits(revealed, live)
        at = found + len(part)
    return True
