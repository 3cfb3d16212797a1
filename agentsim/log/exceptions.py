"""An exception as data, so that after a save the agent's handlers still get one of its type."""

import builtins
import functools
import sys
from collections.abc import Sequence
from typing import Any

from agentsim.errors import describe
from agentsim.log.secret_fields import is_secret, without_secrets
from agentsim.log.values import NotPlainError, capture, copy_plain
from agentsim.secrets import learn_fields

_VALIDATION = "pydantic_core._pydantic_core:ValidationError"
_DEEPEST = 4
_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}


def as_data(error: BaseException, depth: int = 0) -> dict[str, Any]:
    if (foreign := vars(error).get("foreign_data")) is not None:
        return dict(foreign)
    kind = type(error)
    data: dict[str, Any] = {"type": f"{kind.__module__}:{kind.__qualname__}"}
    if data["type"] == _VALIDATION:  # It keeps all that it knows out of Python's sight.
        known: Any = error
        return data | {"args": [known.title, capture(known.errors(include_url=False))]}
    learn_fields({k: v for k, v in vars(error).items() if isinstance(v, str)})
    data["args"] = [_plain(argument) for argument in error.args]
    fields = {k: None if is_secret(k) else _plain(v) for k, v in vars(error).items()}
    # An HTTP client tells its failures apart by the exceptions that they hold.
    held = {str(place): value for place, value in (*enumerate(error.args), *vars(error).items())}
    held["__cause__"] = error.__cause__
    inner = {
        place: as_data(value, depth + 1)
        for place, value in held.items()
        if isinstance(value, Exception) and depth < _DEEPEST
    }
    tags = {}
    for name, value in vars(error).items():
        is_a_collection = type(value) in _COLLECTIONS.values() and not is_secret(name)
        if is_a_collection and (parts := _plain(list(value))) is not None:
            fields[name], tags[name] = parts, type(value).__name__
    base = next(base.__name__ for base in kind.__mro__ if base.__module__ == "builtins")
    base = "" if base in ("Exception", kind.__name__) else base
    more = {"fields": fields, "collections": tags, "inner": inner, "base": base}
    return data | {name: part for name, part in more.items() if part}


def _plain(value: Any) -> Any:
    try:
        return without_secrets(copy_plain(value))
    except (NotPlainError, RuntimeError):
        return None


def revived(data: dict[str, Any] | None, text: str) -> Exception | None:
    """The exception that read as `text`, if it can be had again.

    Its class has to be imported already, and its constructor is not run.
    """
    if not isinstance(error := _rebuilt(data), Exception):
        return None
    return error if text.startswith(describe(error)) and (_said(error) or ":" not in text) else None


def like(data: dict[str, Any], message: str, otherwise: str = "ConnectionError") -> BaseException:
    """Return an exception that says `message`, and that the same handlers take if they exist."""
    if (error := _rebuilt(data)) is None:
        return stand_in(data, message, [str(data.get("base", otherwise))])
    if _said(error) != message:  # Its message is made from objects that were not kept.
        kind = type(error)
        members = {"__module__": kind.__module__, "__str__": lambda _: message}
        return _rebuilt(data, type(kind.__name__, (kind,), members)) or error
    return error


def stand_in(data: dict[str, Any], message: str, bases: Sequence[str]) -> BaseException:
    """Return an exception for one whose class is another process's. It is logged as that one is.

    Its class and its `bases` have the same names, and the built-in one among them is real.
    """
    module, _, name = str(data.get("type")).partition(":")
    kind = _named_class(module, name.rpartition(".")[2], *bases)
    error: BaseException = kind.__new__(kind)
    error.args = tuple(data.get("args", ()))
    if isinstance(error, SystemExit):
        error.code = next(iter(error.args), None)
    vars(error).update(data.get("fields", {}), foreign_data=data, foreign_text=message)
    return error


@functools.lru_cache(256)
def _named_class(module: str, *names: str) -> Any:
    built_in = [vars(builtins).get(name) for name in names]
    kind: Any = next(filter(_can_be_a_base, built_in), Exception)
    own = [name for name, known in zip(names, built_in, strict=True) if known is None]
    members = {"__module__": module, "__str__": lambda self: self.foreign_text}
    for name in reversed(list(dict.fromkeys([names[0], *own]))):
        kind = type(name, (kind,), members)
    return kind


def _can_be_a_base(kind: Any) -> bool:
    """A group needs its members, and any other that is no `Exception` would stop the simulator."""
    is_usual = isinstance(kind, type) and issubclass(kind, Exception | SystemExit)
    return is_usual and kind.__name__ != "ExceptionGroup" and kind is not StopIteration


def _said(error: BaseException) -> str | None:
    try:
        return str(error)
    except Exception:
        return None


def _rebuilt(data: dict[str, Any] | None, kind: Any = None) -> BaseException | None:
    try:
        assert data is not None
        if kind is None:
            module, _, name = data["type"].partition(":")
            kind = sys.modules[module]
            for part in name.split("."):
                kind = vars(kind)[part]
        if not issubclass(kind, BaseException):
            return None
        if data["type"] == _VALIDATION:
            invalid: Exception = kind.from_exception_data(*capture(data["args"]))
            return invalid
        held: dict[str, Any] = {
            place: _rebuilt(each) for place, each in data.get("inner", {}).items()
        }
        args = [held.pop(str(index), value) for index, value in enumerate(data["args"])]
        builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        error: Exception = builtin.__new__(kind, *args)
        builtin.__init__(error, *args)
        error.__cause__ = held.pop("__cause__", None)
        fields = capture(data.get("fields", {}))
        for name, collection in data.get("collections", {}).items():
            fields[name] = _COLLECTIONS[collection](fields[name])
        vars(error).update(fields | held)
    except Exception:
        return None
    return error
