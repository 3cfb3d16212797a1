"""An exception as data, so that after a save the agent's handlers still get one of its type."""

import sys
from typing import Any

from agentsim.errors import describe
from agentsim.log.requests import is_secret, without_secrets
from agentsim.log.values import NotPlainError, capture, copy_plain
from agentsim.secrets import learn_fields

_VALIDATION = "pydantic_core._pydantic_core:ValidationError"
_DEEPEST = 4


def as_data(error: BaseException, depth: int = 0) -> dict[str, Any]:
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
    more = {"fields": fields, "inner": inner}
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
    if (error := _rebuilt(data)) is None:
        return None
    return error if text.startswith(describe(error)) and (_said(error) or ":" not in text) else None


def like(data: dict[str, Any], message: str) -> Exception:
    """Return an exception that says `message`, and that the same handlers take if they exist."""
    if (error := _rebuilt(data)) is None:
        return ConnectionError(message)
    if _said(error) != message:  # Its message is made from objects that were not kept.
        kind = type(error)
        members = {"__module__": kind.__module__, "__str__": lambda _: message}
        return _rebuilt(data, type(kind.__name__, (kind,), members)) or error
    return error


def _said(error: Exception) -> str | None:
    try:
        return str(error)
    except Exception:
        return None


def _rebuilt(data: dict[str, Any] | None, kind: Any = None) -> Exception | None:
    try:
        assert data is not None
        if kind is None:
            module, _, name = data["type"].partition(":")
            kind = sys.modules[module]
            for part in name.split("."):
                kind = vars(kind)[part]
        if not issubclass(kind, Exception):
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
        vars(error).update(capture(data.get("fields", {})) | held)
    except Exception:
        return None
    return error
