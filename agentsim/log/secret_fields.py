"""The fields of settings and of exceptions that could hold a key, and so are not logged."""

import functools
import re
from typing import Any

from agentsim.secrets import learn_fields

_SECRET = re.compile(
    r"header|cookie|secret|passw|credential|authoriz|client|(^|[_-])(auth|url|query|proxy)$"
    r"|(^|api|access|private|subscription)[_-]?key$|(^|[_-]|access|auth|bearer)token$",
    re.IGNORECASE,
)
_SCHEMA_PARTS = ("properties", "$defs")


@functools.lru_cache(1024)
def is_secret(name: str) -> bool:
    return _SECRET.search(name) is not None


def without_secrets(data: Any) -> Any:
    """Settings, less the fields that could hold a key or a header. A schema stays whole."""
    learn_fields(data)  # A server may repeat what is left out here.
    return _without(data)


def _without(data: Any) -> Any:
    if isinstance(data, list):
        return [_without(item) for item in data]
    if not isinstance(data, dict):
        return data
    return {
        name: value if name in _SCHEMA_PARTS else _without(value)
        for name, value in data.items()
        if not is_secret(name)
    }
