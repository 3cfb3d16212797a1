"""Putting a fork's settings among those of a request."""

from collections.abc import Mapping
from typing import Any

Paths = Mapping[str, tuple[str, ...]]
"""Where a provider or a framework has the settings that it does not know by their usual names."""


def with_settings(
    old: Mapping[str, Any], new: Mapping[str, Any], paths: Paths | None = None
) -> dict[str, Any]:
    """Return `old` with `new` on top. None takes a setting out."""
    merged = dict(old)
    for name, value in new.items():
        first, *inner = (paths or {}).get(name, (name,))
        if inner:
            value = with_settings(merged.get(first) or {}, {inner[0]: value})
        if value is None:
            merged.pop(first, None)
        else:
            merged[first] = value
    return merged
