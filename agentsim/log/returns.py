"""What a tool returns, as far as its definition tells."""

import ast
import contextlib
import inspect
import textwrap
import typing
from typing import Any

_DISPLAYS = (ast.Dict, ast.List, ast.DictComp, ast.ListComp)
_CALLS_THAT_GIVE_DATA = {"dict", "list", "sorted", "json", "loads", "load", "model_dump"}


def return_type(function: Any) -> Any:
    with contextlib.suppress(Exception):  # The annotation may name what cannot be found.
        return typing.get_type_hints(function).get("return")
    return getattr(function, "__annotations__", {}).get("return")


def returns_data(function: Any) -> bool:
    """Return whether it is known to return data, so that JSON text in a log was made from that.

    Its return type says so, or with none, a `return` of a dict or a list in its source.
    """
    if (declared := return_type(function)) not in (None, Any, object):
        return declared not in (str, "str", str | None)
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):
        return False
    return any(_is_data(node.value) for node in ast.walk(tree) if isinstance(node, ast.Return))


def _is_data(value: ast.expr | None) -> bool:
    if isinstance(value, ast.IfExp):
        return _is_data(value.body) or _is_data(value.orelse)
    if isinstance(value, ast.Call):
        return ast.unparse(value.func).rpartition(".")[2] in _CALLS_THAT_GIVE_DATA
    return isinstance(value, _DISPLAYS)
