"""What changed between two screens, as a JSON merge patch (RFC 7386): None removes a key."""

from typing import Any

Data = dict[str, Any]


def changes(old: Data, new: Data) -> Data:
    patch: Data = {key: None for key in old if key not in new and old[key] is not None}
    for key, value in new.items():
        before = old.get(key)
        if value is before:
            continue
        if isinstance(value, dict) and isinstance(before, dict):
            if inner := changes(before, value):
                patch[key] = inner
        elif value != before:
            patch[key] = value
    return patch
