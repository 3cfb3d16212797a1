"""Finding the agents and tools that a function refers to, without running it."""

import contextlib
import functools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

_MAX_DEPTH = 8
_MAX_ITEMS = 200
_LEAVES = (str, bytes, int, float, type, types.ModuleType, type(None))
_NOT_SEARCHED = sys.stdlib_module_names - {"types", "__main__"}
# No agent of a user's is among the globals of these.
_LIBRARIES = {"langchain", "langchain_core", "langgraph", "livekit", "pydantic", "pydantic_ai"}


def referred_to(roots: Iterable[object], kinds: tuple[type, ...]) -> Iterator[tuple[str, Any]]:
    """Each instance of `kinds` that `roots` lead to, with the name that it is known by there.

    This only lets a mock be checked before the run. The hooks see an agent that it misses.
    """
    level, wanted = [("", root) for root in roots], frozenset(kinds)
    seen: dict[int, object] = {}
    for depth in range(_MAX_DEPTH + 1):
        below: list[tuple[str, object]] = []
        for name, thing in level:
            if issubclass(type(thing), _LEAVES) or id(thing) in seen:
                continue
            seen[id(thing)] = thing
            if not wanted.isdisjoint(type(thing).__mro__):
                yield name, thing
            elif depth < _MAX_DEPTH:
                below += _parts(thing)
        level = below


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
    if str(kind.__module__).partition(".")[0] not in _NOT_SEARCHED:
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
    codes, scope = [function.__code__], function.__globals__
    for code in codes:  # which grows by the functions defined inside
        codes += [const for const in code.co_consts if isinstance(const, types.CodeType)]
        for name in code.co_names:
            found.append((name, value := scope.get(name)))
            if type(value) is types.ModuleType:
                found += [(other, vars(value).get(other)) for other in code.co_names]
    return found
