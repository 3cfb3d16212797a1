"""Checking that a framework's function or attribute is still what an adapter was written for.

A shape is a function's kind and the parameters that the adapter relies on, such as
"async (self, tool, *, context)". Those before the star are the first positional ones, in order.
Those after it are passed by name, wherever they stand.
"""

import inspect
from collections.abc import Callable, Iterable
from inspect import Parameter
from types import CodeType
from typing import Any, NamedTuple

_KINDS = {
    "async generator": inspect.isasyncgenfunction,
    "async": inspect.iscoroutinefunction,
    "generator": inspect.isgeneratorfunction,
}
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Use(NamedTuple):
    """Something of a framework's that an adapter relies on. With no shape, it need only exist."""

    owner: object
    name: str
    shape: str | None = None
    stand_in: Callable[..., Any] | None = None
    """Our hook or override, which is called in its place. With none, it is we who call it."""
    variables: tuple[str, ...] = ()
    """Variables that one of its inner functions closes over, and that we read."""


def difference(use: Use) -> str | None:
    """Return how the framework differs from `use`, or None if it does not."""
    title = f"{getattr(use.owner, '__name__', use.owner)}.{use.name}"
    if use.shape is None and not use.variables:
        return None if _has(use.owner, use.name) else f"{title} is gone"
    if not callable(found := getattr(use.owner, use.name, None)):
        return f"{title} is gone"
    function = inspect.unwrap(found)
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return f"{title} is no longer written in Python"
    if _is_opaque(parameters):
        return None
    if use.variables and not _closes_over(function, use.variables):
        return f"{title} has other variables"
    if use.shape is None:
        return None
    kind, positional, named = _parse(use.shape)
    if (now := _kind_of(function)) != kind:
        return f"{title} is now {now or 'sync'}, and not {kind or 'sync'}"
    leading = [p.name for p in parameters if p.kind in _POSITIONAL][: len(positional)]
    if leading != positional or not set(named) <= {p.name for p in parameters}:
        return f"{title} no longer takes ({use.shape.partition('(')[2]}"
    others = [p for p in parameters if p.name not in (*positional, *named)]
    unknown = next((p for p in others if not _is_harmless(p, use.stand_in)), None)
    return None if unknown is None else f"{title} has a new parameter, {unknown.name!r}"


def attributes(owner: object, names: str) -> list[Use]:
    return [Use(owner, name) for name in names.split()]


def overrides(theirs: type, ours: type, **shapes: str) -> list[Use]:
    return [Use(theirs, name, shape, getattr(ours, name)) for name, shape in shapes.items()]


def _has(owner: object, name: str) -> bool:
    """A class has an attribute also if it only declares it, or its constructor sets it."""
    return hasattr(owner, name) or any(
        name in inspect.get_annotations(kind) or name in _names_in(vars(kind).get("__init__"))
        for kind in getattr(owner, "__mro__", ())
    )


def _names_in(function: Any) -> tuple[str, ...]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code.co_names if code else ()


def _is_opaque(parameters: list[Parameter]) -> bool:
    """A tracing library's wrapper may hide the function behind `(self, *args, **kwargs)`."""
    return len(parameters) <= 3 and tuple(p.kind for p in parameters[-2:]) == _VARIADIC


def _closes_over(function: Any, variables: Iterable[str]) -> bool:
    inner = (value for value in function.__code__.co_consts if isinstance(value, CodeType))
    return any(set(variables) <= set(code.co_freevars) for code in inner)


def _parse(shape: str) -> tuple[str, list[str], list[str]]:
    kind, _, parameters = shape.removesuffix(")").partition("(")
    positional, _, named = parameters.replace(",", " ").partition("*")
    return kind.strip(), positional.split(), named.split()


def _kind_of(function: Any) -> str:
    return next((kind for kind, is_one in _KINDS.items() if is_one(function)), "")


def _is_harmless(parameter: Parameter, stand_in: Callable[..., Any] | None) -> bool:
    """Return whether we can leave the parameter out of our call, or our stand-in can take it."""
    if stand_in is None:
        return parameter.kind in _VARIADIC or parameter.default is not Parameter.empty
    kinds = {p.kind for p in inspect.signature(stand_in).parameters.values()}
    is_positional = parameter.kind in (*_POSITIONAL, Parameter.VAR_POSITIONAL)
    return Parameter.VAR_KEYWORD in kinds or (is_positional and Parameter.VAR_POSITIONAL in kinds)
