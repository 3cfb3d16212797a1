"""Finding the function behind a tool, among all that the script's own files have defined.

The garbage collector knows every function, whichever decorator, class or closure has it.
"""

import functools
import gc
import inspect
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from agentsim.effects.stack import is_the_users_file, is_the_users_module
from agentsim.hooks.tools import is_an_original

_BODIES = ("forward", "_run", "_arun", "invoke", "execute", "run", "call", "__call__")
"""What a class that is one tool calls its body."""
_DESCRIPTIONS = ("description", "desc")
_DEEPEST, _MOST_PARTS = 8, 300


class Heap:
    """The process's objects, at one moment."""

    def __init__(self) -> None:
        self._objects = gc.get_objects()

    @functools.cached_property
    def _types(self) -> set[type]:
        return set(map(type, self._objects))

    def functions_for(self, tools: dict[str, list[str] | None]) -> dict[str, list[FunctionType]]:
        """Return the functions that best fit each tool, by its name and its parameters."""
        found: dict[str, list[FunctionType]] = defaultdict(list)
        for name, function in (*self._by_name(tools), *self._in_dicts(tools)):
            found[name].append(function)
        # The rest of the search takes longer, and most tools are functions of the same name.
        left = [n for n in tools if not any(_takes_all(f, tools[n]) for f in found[n])]
        for name, holder in (*self.tool_objects(), *self._classes(left)) if left else ():
            if name in left:
                found[name] += _functions_in(holder)
        return {name: _best(functions, tools[name]) for name, functions in found.items()}

    def tool_objects(self) -> Iterator[tuple[str, object]]:
        """Yield each object that has a name and a description, as a framework's tool does."""
        kinds = set(filter(_may_be_a_tool, self._types))
        for thing in [each for each in self._objects if type(each) in kinds]:
            name = inspect.getattr_static(thing, "name", None)
            described = (inspect.getattr_static(thing, each, None) for each in _DESCRIPTIONS)
            if isinstance(name, str) and any(each is not None for each in described):
                yield name, thing

    def _by_name(self, names: Collection[str]) -> Iterator[tuple[str, FunctionType]]:
        functions = [each for each in self._objects if type(each) is FunctionType]
        return ((f.__name__, f) for f in functions if f.__name__ in names and _is_own(f))

    def _in_dicts(self, names: Collection[str]) -> Iterator[tuple[str, FunctionType]]:
        """A module's names are a dict too."""
        dicts = [d for d in self._objects if type(d) is dict and not d.keys().isdisjoint(names)]
        for table, name in ((table, name) for table in dicts for name in names):
            if type(value := table.get(name)) is MethodType:
                value = value.__func__
            if type(value) is FunctionType and _is_own(value):
                yield name, value

    def _classes(self, names: Collection[str]) -> Iterator[tuple[str, type]]:
        """`GetUser` and `GetUserTool` are classes for the tool `get_user`."""
        spelled = {_letters(name): name for name in names}
        metaclasses = {kind for kind in self._types if issubclass(kind, type)}
        for kind in [each for each in self._objects if type(each) in metaclasses]:
            if _is_own_class(kind):
                given = vars(kind).get("name")
                name = given if isinstance(given, str) else spelled.get(_letters(kind.__name__))
                if name is not None:
                    yield name, kind


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower()).removesuffix("tool")


def _may_be_a_tool(kind: type) -> bool:
    is_named_so = any("Tool" in base.__name__ for base in kind.__mro__)
    return not issubclass(kind, type) and (is_named_so or _is_own_class(kind))


def _is_own_class(kind: type) -> bool:
    module = vars(kind).get("__module__")
    return isinstance(module, str) and is_the_users_module(module)


def _is_own(function: FunctionType) -> bool:
    file = function.__code__.co_filename
    return is_the_users_file(file) and not file.startswith("<") and not is_an_original(function)


def _functions_in(holder: object) -> list[FunctionType]:
    """Return the script's own functions that are nearest to a tool's object or class."""
    kind = holder if isinstance(holder, type) else type(holder)
    members = {n: m for base in reversed(kind.__mro__) for n, m in vars(base).items()}
    bodies = [members[name] for name in _BODIES if name in members]
    level: list[Any] = [*bodies, *([] if holder is kind else [holder])]
    seen: set[int] = set()
    for _ in range(_DEEPEST):
        level = [each for each in level if id(each) not in seen][:_MOST_PARTS]
        seen.update(map(id, level))
        if own := [each for each in level if type(each) is FunctionType and _is_own(each)]:
            return own
        level = [part for each in level for part in _parts(each)]
    return []


def _parts(thing: Any) -> Iterable[Any]:
    """Only what can be called leads on. A tool that runs an agent must not lead to its tools."""
    kind = type(thing)
    if kind is FunctionType:
        return [*(thing.__closure__ or ()), *filter(None, [vars(thing).get("__wrapped__")])]
    if issubclass(kind, type | ModuleType):
        return ()
    parts = gc.get_referents(thing)
    if kind is not CellType:
        parts += [value for part in parts if type(part) is dict for value in list(part.values())]
    return [part for part in parts if callable(part) or type(part) is staticmethod]


def _best(functions: list[FunctionType], declared: list[str] | None) -> list[FunctionType]:
    """Of several that fit equally well, each is held: only one of them will be called."""
    found = dict.fromkeys(functions)
    for function in functions:  # A decorator's wrapper and the function inside it are one tool.
        if (inner := vars(function).get("__wrapped__")) in found:
            is_alike = inspect.iscoroutinefunction(inner) == inspect.iscoroutinefunction(function)
            found.pop(inner if is_alike else function, None)
    misfits = {each: misfit for each in found if (misfit := _misfit(each, declared)) is not None}
    return [each for each, misfit in misfits.items() if misfit == min(misfits.values())]


def _takes_all(function: FunctionType, declared: list[str] | None) -> bool:
    """Return whether it takes the declared parameters and needs no other, and is no method."""
    return _misfit(function, declared) == (0, 0, 0)


def _misfit(function: FunctionType, declared: list[str] | None) -> tuple[int, ...] | None:
    """Return how badly a function fits the declared parameters, or None if it cannot take them."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return None
    if declared is None:
        return ()
    parameters = inspect.signature(function).parameters.values()
    own = [each for each in parameters if each.name not in ("self", "cls")]
    named = [p for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    lacking = set(declared) - {each.name for each in named}
    others = [p for p in named if p.name not in declared and p.default is p.empty]
    if lacking and len(named) == len(own) and lacking == set(declared) and not 0 < len(others) < 3:
        return None
    # The first may be a framework's context, or all the arguments as one value.
    unexplained = [p for p in others if p is not own[0] or p.kind is p.KEYWORD_ONLY]
    return len(lacking), len(unexplained), len(parameters) - len(own)
