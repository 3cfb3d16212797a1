"""Giving a tool's result again as it was returned: from a copy in memory, or from the log.

The log holds a result as JSON data. If it was more than that, `Event.value_type` has a tag:

- `type`: Its class, as "module:name".
- `items`: The tags of its parts that are more than JSON data, by position.
- `keys`: Likewise, for the keys of a dict that are no text.
- `default`: The factory of a `defaultdict`.
- `unset`: The fields that a Pydantic model was not given.
- `lost`: True if the JSON data is not enough to make it again.

A tag holds none of the value, and so no secret. A class has to be in the tool's return type or
imported already. Nothing is imported for it, and its constructor is not run.
"""

import contextlib
import copy
import dataclasses
import datetime
import enum
import inspect
import json
import sys
import threading
import typing
from ast import literal_eval
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID

from agentsim.log.returns import return_type, returns_data
from agentsim.log.tables import is_a
from agentsim.log.values import MAX_DEPTH, canonical, capture, one_level_of, parse_or_text

Tag = dict[str, Any]
JSON_TEXT: Tag = {"type": "JSON text"}
"""The tag of an `Event.output_text`, which the tool returned either as text or as data."""

_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    **{kind: kind for kind in (float, complex, Decimal, Fraction, UUID)},
    **{kind: kind for kind in (type(Path()), PurePosixPath, PureWindowsPath)},
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
    datetime.datetime: datetime.datetime.fromisoformat,
    bytes: lambda text: bytes(literal_eval(text)),
}
_SEQUENCES = (list, tuple, set, frozenset, deque)
_MAPPINGS = (dict, OrderedDict, Counter, defaultdict)
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str)}


class ResultLost(Exception):
    """A result cannot be had again. The text says why."""


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


_BUILT_IN = {_name(kind): kind for kind in (*_FROM_TEXT, *_SEQUENCES, *_MAPPINGS)}


def type_tag(value: Any, data: Any, depth: int = 0) -> Tag | None:
    """Return the tag for `value`, which is logged as `data`, or None if it is that data."""
    kind = type(value)
    if kind is type(data) and kind not in (dict, list) and value == data:
        return None
    tag: Tag = {"type": _name(kind)}
    try:
        if depth >= MAX_DEPTH // 4 or not _describe(value, data, tag, depth):
            return {"type": _name(kind), "lost": True}
    except Exception:  # Another thread is changing it, or the text does not parse.
        return {"type": _name(kind), "lost": True}
    return None if kind in (dict, list) and len(tag) == 1 else tag


def _describe(value: Any, data: Any, tag: Tag, depth: int) -> bool:
    """Fill in `tag`, and return whether the value can be made again from it and `data`."""

    def add(field: str, pairs: Iterator[tuple[Any, Any]]) -> None:
        tags = (
            (str(i), type_tag(part, logged, depth + 1)) for i, (part, logged) in enumerate(pairs)
        )
        if found := {position: each for position, each in tags if each is not None}:
            tag[field] = found

    kind = type(value)
    if kind in _FROM_TEXT:
        again = _FROM_TEXT[kind](data)
        return bool(again == value or repr(again) == repr(value))
    if isinstance(value, enum.Enum):
        return kind(data) is value
    if (kind in _SEQUENCES and not getattr(value, "maxlen", None)) or _is_named_tuple(kind):
        add("items", zip(one_level_of(value), data, strict=True))
        return isinstance(data, list)
    if kind in _MAPPINGS:
        add("items", zip(value.values(), data.values(), strict=True))
        for position, (key, text) in enumerate(zip(value, data, strict=True)):
            if type(key) is not str or key != text:
                logged = capture(key)
                is_json = not isinstance(logged, str)
                if (json.loads(text) if is_json else text) != logged:
                    return False
                own = type_tag(key, logged, depth + 1)
                tag.setdefault("keys", {})[str(position)] = {"json": is_json, "tag": own}
        if kind is defaultdict and value.default_factory is not None:
            tag["default"] = value.default_factory.__name__
            return _FACTORIES.get(tag["default"]) is value.default_factory
        return True
    if is_a(value, "pydantic", "BaseModel") and not value.__pydantic_private__:
        fields = dict(value)
        tag["unset"] = sorted(fields.keys() - value.model_fields_set)
    elif dataclasses.is_dataclass(kind):
        fields = one_level_of(value)
        if getattr(value, "__dict__", {}).keys() - fields.keys():
            return False
    else:
        return False
    add("items", zip(fields.values(), data.values(), strict=False))
    return list(data)[: len(fields)] == list(fields)


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def rebuilt_result(data: Any, tag: Tag | None, function: object, is_untyped: bool = False) -> Any:
    """Return a new value for a logged output of `function`, or raise `ResultLost`."""
    if tag == JSON_TEXT:
        return _by_return_type(parse_or_text(data), function) if returns_data(function) else data
    if tag is None:
        return _by_return_type(data, function) if is_untyped else capture(data)
    declared = {kind.__qualname__: kind for kind in _classes_in(return_type(function), set())}
    try:
        return _rebuilt(data, tag, declared)
    except ResultLost:
        raise
    except Exception as error:
        raise ResultLost(f"the log's data no longer fits its type ({error!r:.100})") from None


def _rebuilt(data: Any, tag: Tag | None, declared: dict[str, type]) -> Any:
    if tag is None:
        return capture(data)
    if tag.get("lost"):
        raise ResultLost(f"a file cannot hold a {tag['type'].partition(':')[2]}")
    kind: Any = _class_named(tag["type"], declared)
    if kind in _FROM_TEXT:
        return _FROM_TEXT[kind](data)
    if issubclass(kind, enum.Enum):
        return next(member for member in kind if member.value == data)
    given = data.values() if isinstance(data, dict) else data
    parts = [_rebuilt(p, tag.get("items", {}).get(str(i)), declared) for i, p in enumerate(given)]
    if kind in _SEQUENCES:
        return kind(parts)
    if _is_named_tuple(kind):
        return kind._make(parts)
    keys = list(data)
    for position, key in tag.get("keys", {}).items():
        text = keys[int(position)]
        keys[int(position)] = _rebuilt(
            json.loads(text) if key["json"] else text, key["tag"], declared
        )
    fields = dict(zip(keys, parts, strict=True))
    if kind is defaultdict:
        return defaultdict(_FACTORIES.get(tag.get("default", "")), fields)
    if kind in _MAPPINGS:
        return kind(fields)
    if dataclasses.is_dataclass(kind) and keys == [f.name for f in dataclasses.fields(kind)]:
        made: Any = object.__new__(typing.cast(type, kind))
        for name, part in fields.items():
            object.__setattr__(made, name, part)
        return made
    if hasattr(kind, "model_construct") and kind.model_fields.keys() <= fields.keys():
        fields = {name: p for name, p in fields.items() if name not in kind.model_computed_fields}
        return kind.model_construct(fields.keys() - tag["unset"], **fields)
    raise ResultLost(f"the class {kind.__qualname__} has other fields than it had")


def _class_named(name: str, declared: dict[str, type]) -> type:
    module, _, qualified = name.partition(":")
    found: Any = _BUILT_IN.get(name) or declared.get(qualified)
    if found is None:
        found = sys.modules.get(module)
        for part in qualified.split("."):
            found = getattr(found, "__dict__", {}).get(part)
    if not isinstance(found, type):
        raise ResultLost(f"the class {qualified} is neither its return type nor imported")
    return found


def _classes_in(annotation: Any, seen: set[type]) -> Iterator[type]:
    inner = list(typing.get_args(annotation))
    if isinstance(annotation, type) and annotation not in seen:
        seen.add(annotation)
        yield annotation
        inner += inspect.get_annotations(annotation).values()
    for each in inner:
        yield from _classes_in(each, seen)


def _by_return_type(data: Any, function: object) -> Any:
    """Return what the tool's return type makes of `data`, if that is logged as the same data."""
    if (annotation := return_type(function)) is not None:
        from pydantic import TypeAdapter

        with contextlib.suppress(Exception):
            value = TypeAdapter(annotation).validate_python(capture(data))
            if canonical(capture(value)) == canonical(data):
                return value
    return capture(data)


class KeptResult:
    """A result as it was when it was returned, whatever the agent has done to it since."""

    def __init__(self, value: Any) -> None:
        self._items: list[Any] = []
        self._source: Any = None
        self._shared: list[Any] = []
        self._value = _own_copy(value, self._shared)
        if self._value is value and (inspect.isasyncgen(value) or _is_a_stream(value)):
            self._source, self._value, self._shared = value, None, []
            self._lock = threading.RLock()

    @property
    def is_stream(self) -> bool:
        """Whether it is a generator, which the first reader too has to get through `copy`."""
        return self._source is not None

    def copy(self, must_be_own: bool = False) -> Any:
        if inspect.isasyncgen(self._source):
            return self._async_items()
        if self._source is not None:
            return self._sync_items()
        if must_be_own and any(isinstance(part, Iterator | AsyncIterator) for part in self._shared):
            raise ResultLost("it holds an open file or a generator, which can be read only once")
        return _own_copy(self._value, [])

    # A generator runs only as far as somebody reads it, and each reader gets every item.

    def _sync_items(self) -> Iterator[Any]:
        position = 0
        while True:
            with self._lock:
                if position == len(self._items):
                    try:
                        self._items.append(_own_copy(next(self._source), []))
                    except StopIteration:
                        return
                    except Exception as error:
                        self._items.append(_Raised(error))
            yield _given(self._items[position])
            position += 1

    async def _async_items(self) -> AsyncIterator[Any]:
        position = 0
        while True:
            if position == len(self._items):
                try:
                    self._items.append(_own_copy(await anext(self._source), []))
                except StopAsyncIteration:
                    return
                except Exception as error:
                    self._items.append(_Raised(error))
            yield _given(self._items[position])
            position += 1


@dataclasses.dataclass
class _Raised:
    error: Exception


def _given(item: Any) -> Any:
    if isinstance(item, _Raised):
        raise item.error
    return _own_copy(item, [])


def _is_a_stream(value: Any) -> bool:
    """Return whether all that it does is to give items, as a generator does and a file does not."""
    return isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")


def _own_copy(value: Any, shared: list[Any], depth: int = 0) -> Any:
    """Return a deep copy. Parts that cannot be copied, such as a lock, are added to `shared`."""
    if not _is_a_stream(value):
        with contextlib.suppress(Exception):
            return copy.deepcopy(value)
    if type(value) in (list, tuple) and depth < 20:
        return type(value)(_own_copy(part, shared, depth + 1) for part in value)
    if type(value) is dict and depth < 20:
        return {key: _own_copy(part, shared, depth + 1) for key, part in value.items()}
    shared.append(value)
    return value
