"""The functions in a program's own modules: to find a tool by its name, and to notice an edit."""

import hashlib
import inspect
import types
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from agentsim.adapters.common.survey import named_things, with_inner_code
from agentsim.effects.stack import is_the_users_file, is_the_users_module
from agentsim.errors import UsageError
from agentsim.hooks.tools import Listed, unswapped
from agentsim.log.chat import ToolSpec

Function = types.FunctionType


def find_tool(roots: list[object], spec: ToolSpec) -> Listed | None:
    """Return the one function that has a tool's name, and could take its arguments.

    What the program refers to comes before the rest of its modules.
    """
    reached = list(_reached(roots))
    for things in (reached, _in_modules_of(thing for _, thing in reached)):
        named = {
            function
            for name, function in things
            if isinstance(function, Function) and spec.name in (name, function.__name__)
            if _is_own(function) and function is not roots[0]
        }
        # A decorator's wrapper and the function inside it are one tool.
        named -= {getattr(function, "__wrapped__", None) for function in named}
        if named:
            return _as_tool(named.pop(), spec) if len(named) == 1 else None
    return None


def code_digests(roots: list[object]) -> dict[str, str]:
    """Return a digest of the code of each function that `roots` lead to, by its name.

    Functions that share a name, as lambdas do, have theirs joined by spaces.
    """
    codes = defaultdict(set)
    for _, thing in _reached(roots):
        if isinstance(thing, Function) and _is_own(thing):
            parts = map(_without_lines, with_inner_code(unswapped(thing).__code__))
            digest = hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:8]
            codes[thing.__qualname__].add(digest)
    return {f"{name}()": " ".join(sorted(each)) for name, each in sorted(codes.items())}


def _without_lines(code: types.CodeType) -> object:
    constants = [each for each in code.co_consts if isinstance(each, str | int | float | tuple)]
    return code.co_code, code.co_names, constants


def _reached(roots: list[object]) -> Iterator[tuple[str, Any]]:
    """Yield what the roots lead to, and the methods of the user's classes among that."""
    classes: set[type] = set()
    for name, thing in named_things(roots, unswapped):
        yield name, thing
        kind = thing if issubclass(type(thing), type) else type(thing)
        if kind not in classes:
            classes.add(kind)
            yield from _methods(kind)


def _methods(kind: type) -> Iterator[tuple[str, Any]]:
    for base in kind.__mro__:
        if is_the_users_module(base.__module__):
            for name, member in list(vars(base).items()):
                is_wrapped = type(member) in (staticmethod, classmethod)
                yield name, member.__func__ if is_wrapped else member


def _in_modules_of(things: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for thing in things:
        if type(thing) is Function and _is_own(thing):
            yield from list(thing.__globals__.items())
        elif type(thing) is types.ModuleType and is_the_users_module(thing.__name__):
            yield from list(vars(thing).items())


def _is_own(function: Function) -> bool:
    inner = inspect.unwrap(function)
    return is_the_users_file(getattr(inner, "__code__", function.__code__).co_filename)


def _as_tool(function: Function, spec: ToolSpec) -> Listed | None:
    try:
        tool = Listed(function, spec.name)
    except UsageError:
        return None
    declared = spec.parameters.get("properties") if isinstance(spec.parameters, dict) else None
    own = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    takes_any = len(own) == 1 or any(p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in own)
    fits = not isinstance(declared, dict) or not declared or declared.keys() & {p.name for p in own}
    return tool if takes_any or fits else None
