"""Turning any Python value into JSON data that later mutation cannot change."""

import dataclasses
import datetime
import enum
import json
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

MAX_DEPTH = 200
_MAX_INT_BITS = 14_000  # Python refuses to write much longer integers as decimals.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


class NotPlainError(Exception):
    """The value is more than JSON data."""


def copy_plain(value: Any, depth: int = 0) -> Any:
    """A deep copy of JSON data. Raises NotPlainError for anything else."""
    kind = type(value)
    if kind is str or value is None or kind is bool:
        return value
    if depth < MAX_DEPTH:
        if kind is dict:
            copy = {}
            for key, item in value.items():
                if type(key) is not str:
                    raise NotPlainError
                copy[key] = item if type(item) is str else copy_plain(item, depth + 1)
            return copy
        if kind is list:
            return [copy_plain(item, depth + 1) for item in value]
    if (kind is int and value.bit_length() < _MAX_INT_BITS) or (
        kind is float and math.isfinite(value)
    ):
        return value
    raise NotPlainError


def capture(value: Any) -> Any:
    """A copy of `value` as JSON data. What JSON cannot hold becomes text. Never raises."""
    try:
        return copy_plain(value)
    except (NotPlainError, RuntimeError):  # RuntimeError: another thread is changing it
        return _convert(value, ())


def _convert(value: Any, outer: tuple[int, ...]) -> Any:
    if id(value) in outer:
        return "<cycle>"
    try:
        simpler = _simplify(value)
        if not isinstance(simpler, dict | list):
            return simpler
        if len(outer) >= MAX_DEPTH:
            return "<nested too deeply>"
        inner = (*outer, id(value))
        if isinstance(simpler, list):
            return [_convert(item, inner) for item in simpler]
        converted: dict[str, Any] = {}
        for key, item in simpler.items():
            name = as_text(_convert(key, inner))
            while name in converted:  # 1 and "1" are two keys
                name += "'"
            converted[name] = _convert(item, inner)
        return converted
    except Exception:
        return f"<{type(value).__name__}>"


def _simplify(value: Any) -> Any:
    """One level of `value`: a JSON scalar, or a dict or list of values still to convert."""
    if isinstance(value, enum.Enum):
        return _simplify(value.value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value) if value.bit_length() < _MAX_INT_BITS else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(float(value))
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if _is_a(value, "pydantic", "BaseModel"):
        return _simplify(value.model_dump())
    if _is_a(value, "pandas", "DataFrame"):
        labelled = not _is_a(value.index, "pandas", "RangeIndex")
        return (value.reset_index() if labelled else value).to_dict("records")
    if _is_a(value, "pandas", "Series"):
        return value.to_dict()
    if _is_a(value, "numpy", "ndarray") or _is_a(value, "numpy", "generic"):
        return _simplify(value.tolist())
    if isinstance(value, bytes | bytearray):
        return repr(bytes(value))
    # An address would make the same result differ from run to run.
    return _ADDRESS.sub("", str(value))


def _is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the program has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def canonical(data: Any) -> str:
    """Text that is equal for equal JSON data, whatever the order of its keys."""
    return _canonical(data)


def as_text(data: Any) -> str:
    """JSON data as a model reads it: text as it is, anything else as JSON."""
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def parse_or_text(text: str) -> Any:
    """The JSON data that `text` spells, or else the text itself."""
    try:
        return capture(json.loads(text))
    except (ValueError, RecursionError):
        return text


def parse_arguments(arguments: Any) -> Any:
    """A call's arguments for the log: a dict, or the raw text when it is no JSON object."""
    if arguments is None:
        return {}
    if not isinstance(arguments, str):
        data = capture(arguments)
        return data if isinstance(data, dict) else as_text(data)
    if not arguments.strip():
        return {}
    data = parse_or_text(arguments)
    return data if isinstance(data, dict) else arguments


def shorten(data: Any, limit: int = 80) -> str:
    """JSON data on one line of at most `limit` characters, safe to print in a terminal."""
    text = as_text(data)
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit + 1])
    return line if len(line) <= limit else line[: limit - 1] + "…"
