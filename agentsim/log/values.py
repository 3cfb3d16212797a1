"""Turning any Python value into JSON data that later mutation cannot change."""

import dataclasses
import datetime
import enum
import itertools
import json
import math
import re
import unicodedata
from collections import deque
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from agentsim.log.tables import is_a, unpacked
from agentsim.secrets import hide, hide_start

MAX_DEPTH = 200
_MAX_INT_BITS = 14_000  # Python refuses to write much longer integers as decimals.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


class NotPlainError(Exception):
    """The value is more than JSON data."""


def copy_plain(value: Any, depth: int = 0) -> Any:
    """A deep copy of JSON data. Raises NotPlainError for anything else."""
    kind = type(value)
    if kind is dict and depth < MAX_DEPTH:
        copy = {}
        for key, item in value.items():
            if type(key) is not str:
                raise NotPlainError
            copy[key] = item if type(item) is str else copy_plain(item, depth + 1)
        return copy
    if kind is list and depth < MAX_DEPTH:
        return [copy_plain(item, depth + 1) for item in value]
    if kind is str or value is None or kind is bool:
        return value
    if kind is int and value.bit_length() < _MAX_INT_BITS:
        return value
    if kind is float and math.isfinite(value):
        return value
    raise NotPlainError


def capture(value: Any) -> Any:
    """A copy of `value` as JSON data. What JSON cannot hold becomes text. Never raises."""
    try:
        return copy_plain(value)
    except (NotPlainError, RuntimeError):  # RuntimeError: another thread is changing it
        return _Conversion().convert(value)


class _Conversion:
    """A value that leads back to one round it is written out once, and is a mark after that.

    To write it out along every path would take factorial time. One that is merely shared is copied.
    """

    def __init__(self) -> None:
        self._marked: dict[int, object] = {}
        self._cuts = 0

    def convert(self, value: Any, depth: int = 0) -> Any:
        if id(value) in self._marked:
            self._cuts += 1
            return "<cycle>"
        cuts = self._cuts
        try:
            simpler = one_level_of(value)
            if not isinstance(simpler, dict | list):
                return simpler
            if depth >= MAX_DEPTH:
                return "<nested too deeply>"
            self._marked[id(value)] = value
            converted = self._items(simpler, depth + 1)
            # Python's own text for these follows every path too.
            return _text(value) if cuts == self._cuts and _lists_its_parts(value) else converted
        except Exception:
            return f"<{type(value).__name__}>"
        finally:
            if cuts == self._cuts:
                self._marked.pop(id(value), None)

    def _items(self, items: dict[Any, Any] | list[Any], depth: int) -> Any:
        if isinstance(items, list):
            return [self.convert(item, depth) for item in items]
        converted: dict[str, Any] = {}
        for key, item in items.items():
            name = as_text(self.convert(key, depth))
            while name in converted:  # 1 and "1" are two keys
                name += "'"
            converted[name] = self.convert(item, depth)
        return converted


def one_level_of(value: Any) -> Any:
    """Return a JSON scalar, or a dict or list of values still to convert."""
    if isinstance(value, enum.Enum):
        return one_level_of(value.value)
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
        return sorted(value, key=_sort_key)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if is_a(value, "pydantic", "BaseModel"):
        # Pydantic follows every path through a cycle before it gives up.
        return _fields(value) if _has_cycle(value, {}) else one_level_of(value.model_dump())
    if (contents := unpacked(value)) is not value:
        return one_level_of(contents)
    if isinstance(value, bytes | bytearray):
        return repr(bytes(value))
    if isinstance(value, deque):
        return list(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if _lists_its_parts(value):
        return {part.name: getattr(value, part.name) for part in value.__attrs_attrs__ if part.repr}
    return _text(value)


def _fields(model: Any) -> dict[str, Any]:
    declared = type(model).model_fields
    return {name: part for name, part in model if not (name in declared and declared[name].exclude)}


def _has_cycle(value: Any, is_open: dict[int, bool]) -> bool:
    if id(value) in is_open:
        return is_open[id(value)]
    if isinstance(value, list | tuple | set | frozenset | deque | dict):
        parts = value.values() if isinstance(value, dict) else value
    elif is_a(value, "pydantic", "BaseModel"):
        parts = _fields(value).values()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        return False
    is_open[id(value)] = True
    if any(_has_cycle(part, is_open) for part in parts):
        return True
    is_open[id(value)] = False
    return False


def _lists_its_parts(value: Any) -> bool:
    return isinstance(value, deque | SimpleNamespace) or hasattr(type(value), "__attrs_attrs__")


def _text(value: Any) -> str:
    return without_addresses(str(value))


def without_addresses(text: str) -> str:
    """An address would make the same value differ from run to run."""
    return _ADDRESS.sub("", text)


def _sort_key(member: Any) -> str:
    """A set's order. An object's own text may follow every path through a cycle."""
    kind: Any = type(member)
    by_identity = kind.__hash__ is object.__hash__  # as any member of a cycle is
    if not (by_identity and dataclasses.is_dataclass(member)) or isinstance(member, type):
        return repr(member)
    parts = [(field.name, getattr(member, field.name)) for field in dataclasses.fields(member)]
    return repr([part for part in parts if isinstance(part[1], str | int | float | None)])


def is_deeper_than(data: Any, levels: int) -> bool:
    level = [data] if isinstance(data, dict | list) else []
    for _ in range(levels):
        level = [
            item
            for outer in level
            for item in (outer.values() if type(outer) is dict else outer)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return False
    return True


def shared_start(one: Sequence[Any], other: Sequence[Any]) -> int:
    """Return how many items the two have in common before the first that differs."""
    pairs = zip(one, other, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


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


def value_and_text(output: Any) -> tuple[Any, str | None]:
    """A result that a model was told, for the log, and its text if that is JSON.

    Text such as "1.10" is not parsed, as it would lose a digit.
    """
    if not isinstance(output, str):
        return capture(output), None
    if (value := parse_or_text(output)) == output:
        return output, None
    is_exact = not isinstance(value, str) and json.dumps(value) == output
    return value if is_exact or isinstance(value, dict | list) else output, output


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
    """JSON data on one line of at most `limit` characters, safe to print, with no secret."""
    line = hide_start(data, limit + 1) if isinstance(data, str) else as_text(hide(data))
    line = line[: limit + 1]
    if not line.isprintable():
        line = "".join(c if _is_harmless(c) else ascii(c)[1:-1] for c in line)
    return line if len(line) <= limit else line[: limit - 1] + "…"


def _is_harmless(character: str) -> bool:
    """Python calls every space but one unprintable, and the joiners of emoji and Persian too."""
    return (
        character.isprintable()
        or character in "\u200c\u200d"
        or unicodedata.category(character) == "Zs"
    )
