"""Reading the lines of earlier format versions as today's. Nothing else knows of those versions."""

from collections.abc import Callable, Iterator
from typing import Any

Line = dict[str, Any]


def migrated(line: Any, version: int) -> list[Any]:
    """Return the lines of today's version that stand for one line of `version`."""
    lines = [line]
    if isinstance(line, dict):
        for migrate in _MIGRATIONS[version - 1 :]:
            lines = [new for old in lines for new in migrate(old)]
    return lines


def _from_version_1(line: Line) -> Iterator[Line]:
    """Version 1 has no requests, no branches, and no field of an event after `data`.

    It has the lane of a model call in the reply's data.
    """
    lane = data.get("lane") if isinstance(data := line.get("data"), dict) else None
    yield line | {"conversation": ["", lane]} if isinstance(lane, str) else line


def _from_version_2(line: Line) -> Iterator[Line]:
    """Version 2 has no marks and no types of results.

    In place of a `path`, a request has a `strand`, which numbers parallel runs as they came.
    """
    if line.get("kind") == "request" and "strand" in line:
        line = {"path" if name == "strand" else name: value for name, value in line.items()}
    yield line
    if line.get("kind") == "function_call_output":
        if line.get("not_held"):
            yield {"kind": "mark", "step": line.get("step"), "value": "passed_over"}
        elif not line.get("is_error"):
            yield {"kind": "mark", "step": line.get("step"), "value": "untyped"}


_MIGRATIONS: list[Callable[[Line], Iterator[Line]]] = [_from_version_1, _from_version_2]
