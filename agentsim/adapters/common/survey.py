"""Finding the agents and tools that a function refers to, without running it."""

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from agentsim.effects.stack import is_the_users_file, is_the_users_module

T = TypeVar("T")

_MAX_DEPTH = 8
_MAX_ITEMS = 200
_LEAVES = (str, bytes, int, float, type, types.ModuleType, type(None))
_NOT_SEARCHED = sys.stdlib_module_names - {"types", "__main__"}
# No agent of a user's is among the globals of these.
_LIBRARIES = {"langchain", "langchain_core", "langgraph", "livekit", "pydantic", "pydantic_ai"}
_CLIENTS = {"agentsim", "anthropic", "httpx", "httpx2", "openai"}
_NOT_THE_USERS = _LIBRARIES | _CLIENTS | _NOT_SEARCHED | {"agents", "google", "types"}


def referred_to(roots: Iterable[object], kinds: tuple[type, ...]) -> Iterator[tuple[str, Any]]:
    """Yield each instance of `kinds` that `roots` lead to, with the name that it has there.

    This only lets a mock be checked before the run. The hooks see an agent that it misses.
    """
    wanted = frozenset(kinds)
    return _walk(roots, lambda thing: not wanted.isdisjoint(type(thing).__mro__))


def objects_of(roots: Iterable[object], made_of: Callable[[object], T | None]) -> list[T]:
    """Return what `made_of` makes of the objects that `roots` lead to, unless that is None."""
    made: dict[int, T | None] = {}
    found = _walk(roots, lambda thing: made.setdefault(id(thing), made_of(thing)) is not None)
    return [each for _, thing in found if (each := made[id(thing)]) is not None]


def names_in(roots: Iterable[object]) -> set[str]:
    """Return the names and texts in the user's code that `roots` lead to."""
    names: set[str] = set()

    def note(thing: Any) -> bool:
        if type(thing) is types.FunctionType and _is_the_users_function(thing):
            for code in with_inner_code(thing.__code__):
                texts = (value for value in code.co_consts if isinstance(value, str))
                names.update(code.co_names, code.co_varnames, code.co_freevars, texts)
        return False

    for _ in _walk(roots, note):
        pass
    return names


def named_things(
    roots: Iterable[object], original_of: Callable[[Any], object]
) -> Iterator[tuple[str, Any]]:
    """Yield what the user's own code and objects lead to, under each name that it has there.

    `original_of` gives a function as it was before it was swapped.
    """
    level, seen = [("", root) for root in roots], dict[int, object]()
    for _ in range(_MAX_DEPTH + 1):
        yield from level
        new = {id(thing): thing for _, thing in level if id(thing) not in seen}
        seen |= new
        level = [part for thing in new.values() for part in _own_parts(thing, original_of)]


def _own_parts(thing: Any, original_of: Callable[[Any], object]) -> list[tuple[str, object]]:
    """A library's function or object leads to the user's code only if it wraps a function."""
    kind = type(thing)
    if issubclass(kind, _LEAVES):
        return []
    if kind is types.FunctionType:
        if is_the_users_file(thing.__code__.co_filename):
            return _parts(original_of(thing))
        return [("", getattr(thing, "__wrapped__", None))]
    if _package(kind) in sys.stdlib_module_names or is_the_users_module(kind.__module__):
        return _parts(thing)
    return [part for part in _parts(thing) if type(part[1]) is types.FunctionType]


def _walk(roots: Iterable[object], ends_at: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    level = [("", root) for root in roots]
    seen: dict[int, object] = {}
    for depth in range(_MAX_DEPTH + 1):
        below: list[tuple[str, object]] = []
        for name, thing in level:
            if issubclass(type(thing), _LEAVES) or id(thing) in seen:
                continue
            seen[id(thing)] = thing
            if ends_at(thing):
                yield name, thing
            elif depth < _MAX_DEPTH and _package(type(thing)) not in _CLIENTS - {"agentsim"}:
                below += _parts(thing)
        level = below


def _is_the_users_function(function: types.FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).partition(".")[0] not in _NOT_THE_USERS


def with_inner_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield `code`, and that of each function which is defined inside it."""
    yield code
    for value in code.co_consts:
        if isinstance(value, types.CodeType):
            yield from with_inner_code(value)


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _parts(thing: Any) -> list[tuple[str, object]]:
    # By type, as a proxy's `__class__` or `__getattr__` could run anything.
    kind = type(thing)
    if kind is types.FunctionType:
        return variables(thing)
    if kind is types.MethodType:
        return [("", thing.__func__), ("", thing.__self__)]
    if kind is functools.partial:
        return [("", thing.func), ("", thing.args), *thing.keywords.items()]
    if kind in (dict, list, tuple) and len(thing) > _MAX_ITEMS:
        return []
    if kind is dict:
        return [(key if isinstance(key, str) else "", value) for key, value in thing.copy().items()]
    if kind in (list, tuple):
        return [("", item) for item in thing]
    if _package(kind) not in _NOT_SEARCHED:
        with contextlib.suppress(AttributeError):
            return list(object.__getattribute__(thing, "__dict__").items())
    return []


def variables(function: types.FunctionType) -> list[tuple[str, object]]:
    found: list[tuple[str, object]] = [("", function.__defaults__)]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            found.append((name, cell.cell_contents))
    if str(function.__globals__.get("__name__")).partition(".")[0] in _LIBRARIES:
        return found
    scope = function.__globals__
    for code in with_inner_code(function.__code__):
        for name in code.co_names:
            found.append((name, value := scope.get(name)))
            if type(value) is types.ModuleType:
                found += [(other, vars(value).get(other)) for other in code.co_names]
    return found
