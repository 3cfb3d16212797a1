"""Holding a program's own functions, however it reaches them.

A name or a dict may refer to a function from anywhere, so it is the function's code that is
swapped, for as long as a simulator uses it. Outside a simulated run, that only calls the original.
"""

import functools
import inspect
import threading
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentsim.errors import UsageError
from agentsim.log.names import name_of

_HOOK = "the hook"
# Where tool objects keep their function: ours, smolagents', Strands', DSPy's and others.
_WRAPPED_IN = ("function", "forward", "_tool_func", "func")
_lock = threading.RLock()  # A finalizer may let go.
_swaps: dict[types.FunctionType, "Swap"] = {}


class Listed:
    """One of `tools=`."""

    def __init__(self, given: Any, name: str | None = None) -> None:
        self.given, self.receiver = given, None
        function: Any = given
        while not inspect.isfunction(function):
            if inspect.ismethod(function):
                self.receiver, function = function.__self__, function.__func__
            elif (inner := _inside(function)) is not None:
                function = inner
            else:
                raise UsageError(
                    f"Cannot hold {given!r:.80}: a tool is a function or a method that is written "
                    "in Python. Wrap it in one."
                )
        self.function: types.FunctionType = function
        self.name = name or getattr(given, "tool_name", None) or name_of(given)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"The tool {self.name!r} yields. A tool must return its result.")
        self.description = (inspect.getdoc(function) or "").partition("\n")[0]

    def is_called(self, function: object, args: tuple[Any, ...]) -> bool:
        return function is self.function and (self.receiver is None or args[0] is self.receiver)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:  # A decorator may show another signature than it takes.
            return kwargs
        named: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[self.receiver is not None :]:
            is_the_rest = bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            named |= value if is_the_rest else {name: value}
        return named


def _inside(thing: Any) -> Any:
    if isinstance(thing, type) or not (callable(thing) or hasattr(thing, "forward")):
        return None
    inner = (getattr(thing, name, None) for name in (*_WRAPPED_IN, "__wrapped__"))
    own_call = thing.__call__ if inspect.isfunction(type(thing).__call__) else None
    return next(filter(callable, inner), own_call)


def listed(tools: Any) -> list[Listed]:
    if isinstance(tools, Mapping):
        return [Listed(function, str(name)) for name, function in tools.items()]
    if isinstance(tools, str) or not isinstance(tools, Iterable):
        raise UsageError(f"tools must be a list of functions, not {tools!r:.60}.")
    return [Listed(tool) for tool in tools]


class Swap:
    """A function whose calls go to `hook(function, original, args, kwargs)`."""

    def __init__(self, function: types.FunctionType, hook: Callable[..., Any]) -> None:
        self.users, self._function, self._hook = 0, function, hook
        self.original = original = types.FunctionType(
            function.__code__, function.__globals__, function.__name__, None, function.__closure__
        )
        original.__qualname__ = function.__qualname__
        stand_in = _stand_in(function.__code__)
        constants = tuple(self if value == _HOOK else value for value in stand_in.co_consts)
        self._code = function.__code__ = stand_in.replace(co_consts=constants)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._hook(self._function, self.original, args, kwargs)

    def undo(self) -> None:
        if self._function.__code__ is self._code:  # Else it has been reloaded since.
            self._function.__code__ = self.original.__code__

    def __reduce__(self) -> tuple[Any, ...]:
        return _Unheld, (self.original,)  # The function may be sent to another process by value.


class _Unheld:
    def __init__(self, original: Callable[..., Any]) -> None:
        self._original = original

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._original(*args, **kwargs)


def swap(function: types.FunctionType, hook: Callable[..., Any]) -> Callable[[], None]:
    """Send the function's calls to `hook`, and return what undoes that."""
    with _lock:
        if function not in _swaps:
            _swaps[function] = Swap(function, hook)
        _swaps[function].users += 1
    return functools.partial(_let_go, function)


def _let_go(function: types.FunctionType) -> None:
    with _lock:
        _swaps[function].users -= 1
        if not _swaps[function].users:
            _swaps.pop(function).undo()


def unswapped(function: types.FunctionType) -> types.FunctionType:
    found = _swaps.get(function)
    return function if found is None else found.original


def is_an_original(function: types.FunctionType) -> bool:
    """Return whether it is our own copy of a function that has been swapped."""
    return any(each.original is function for each in list(_swaps.values()))


def _stand_in(code: types.CodeType) -> types.CodeType:
    """Code with the same parameters and closure, so that a schema made from it is the same.

    It is compiled and never run as a module, and holds nothing but those names.
    """
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    more = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    only = code.co_posonlyargcount
    parameters = [*positional[:only], *["/"] * bool(only), *positional[only:]]
    parameters += [*(rest or ["*"] * bool(keywords)), *keywords, *more]
    args = "".join(f"{name}, " for name in (*positional, *rest))
    kwargs = ", ".join([*(f"{name!r}: {name}" for name in keywords), *more])
    kind, wait = ("async ", "await ") if code.co_flags & inspect.CO_COROUTINE else ("", "")
    closure = ", ".join(code.co_freevars)
    source = (
        f"def outer({closure}):\n"
        f"    {kind}def inner({', '.join(parameters)}):"
        f" return {wait}{_HOOK!r}.call(({args}), {{{kwargs}}}); ({closure})\n"
    )
    made = compile(source, code.co_filename, "exec")
    for _ in ("outer", "inner"):
        made = next(value for value in made.co_consts if isinstance(value, types.CodeType))
    same = ("co_name", "co_qualname", "co_firstlineno")  # Python 3.10 lacks the second.
    return made.replace(**{name: getattr(code, name) for name in same if hasattr(code, name)})
