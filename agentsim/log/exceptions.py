"""An exception as data, so that after a save the agent's handlers still get one of its type."""

import sys
from typing import Any

from agentsim.errors import describe
from agentsim.log.requests import is_secret, without_secrets
from agentsim.log.values import NotPlainError, capture, copy_plain
from agentsim.secrets import learn_fields

_VALIDATION = "pydantic_core._pydantic_core:ValidationError"


def as_data(error: BaseException) -> dict[str, Any]:
    kind = type(error)
    data: dict[str, Any] = {"type": f"{kind.__module__}:{kind.__qualname__}"}
    if data["type"] == _VALIDATION:  # It keeps all that it knows out of Python's sight.
        known: Any = error
        return data | {"args": [known.title, capture(known.errors(include_url=False))]}
    learn_fields({k: v for k, v in vars(error).items() if isinstance(v, str)})
    data["args"] = [_plain(argument) for argument in error.args]
    fields = {k: None if is_secret(k) else _plain(v) for k, v in vars(error).items()}
    return data | {"fields": fields} if fields else data


def _plain(value: Any) -> Any:
    try:
        return without_secrets(copy_plain(value))
    except (NotPlainError, RuntimeError):
        return None


def revived(data: dict[str, Any] | None, text: str) -> Exception | None:
    """The exception that read as `text`, if it can be had again.

    Its class has to be imported already, and its constructor is not run.
    """
    try:
        assert data is not None
        module, _, name = data["type"].partition(":")
        kind: Any = sys.modules[module]
        for part in name.split("."):
            kind = vars(kind)[part]
        if not issubclass(kind, Exception):
            return None
        if data["type"] == _VALIDATION:
            error: Exception = kind.from_exception_data(*capture(data["args"]))
        else:
            builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
            error = builtin.__new__(kind, *data["args"])
            builtin.__init__(error, *data["args"])
            vars(error).update(capture(data.get("fields", {})))
    except Exception:
        return None
    return error if text.startswith(describe(error)) and (str(error) or ":" not in text) else None
