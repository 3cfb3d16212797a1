"""A function's signature and docstring as a JSON schema, and the validation that goes with it."""

import functools
import inspect
import typing
from collections.abc import Callable, Hashable
from typing import Any

from agentsim.errors import ToolError, UsageError
from agentsim.log.values import shorten
from agentsim.mocks.state import parameters_of, wants_context


def _defining_function(function: Callable[..., Any]) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.isroutine(function) or inspect.isclass(function):
        return inspect.unwrap(function)
    return function if hasattr(function, "__wrapped__") else function.__call__  # type: ignore[operator]


def read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """Return the description, and each parameter's, from any of the usual docstring styles."""
    import docstring_parser

    defining = _defining_function(function)
    text = defining.__doc__ or (
        None if isinstance(function, functools.partial) else function.__doc__
    )
    if not isinstance(text, str):
        return "", {}
    try:
        parsed = docstring_parser.parse(text)
    except docstring_parser.ParseError:
        return inspect.cleandoc(text), {}
    described = {p.arg_name: p.description for p in parsed.params if p.description}
    return (parsed.description or "").strip(), described


class Signature:
    def __init__(self, name: str, function: Callable[..., Any], described: dict[str, str]) -> None:
        from pydantic import TypeAdapter

        self._name = name
        bound = function.keywords if isinstance(function, functools.partial) else {}
        declared = [p for p in parameters_of(function) if p.name not in bound]
        self.context_name = next((p.name for p in declared if wants_context(p)), None)
        self.positional = [p.name for p in declared if p.kind is p.POSITIONAL_ONLY]
        visible = [
            p if p.kind is p.VAR_KEYWORD else p.replace(kind=p.KEYWORD_ONLY)
            for p in declared
            if p.kind is not p.VAR_POSITIONAL and p.name != self.context_name
        ]
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(_collector(function, visible))
            self.schema = _schema(self._adapter, described)
        except Exception as error:
            raise UsageError(
                f"Cannot make a schema for the tool {name!r}: {str(error).splitlines()[0]} "
                "Annotate its parameters with types that JSON can spell."
            ) from error

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            valid: dict[str, Any] = self._adapter.validator.validate_python(arguments)
        except ValueError as error:
            raise ToolError(f"invalid arguments for {self._name}: {_problems(error)}") from error
        return valid


def _collector(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> Any:
    """Return a function with these parameters that returns its arguments, for Pydantic."""

    def collect(**arguments: Any) -> dict[str, Any]:
        return arguments

    collect.__annotations__ = {
        p.name: p.annotation for p in parameters if p.annotation is not p.empty
    }
    namespace = getattr(_defining_function(function), "__globals__", {})
    hints = collect.__annotations__ = typing.get_type_hints(collect, namespace, include_extras=True)
    resolved = [
        p.replace(annotation=hints.get(p.name, p.empty), default=_uncopied(p.default))
        for p in parameters
    ]
    collect.__signature__ = inspect.Signature(resolved)  # type: ignore[attr-defined]
    return collect


def _uncopied(default: Any) -> Any:
    """Wrap a mutable default, so that Pydantic passes the function's own object and no copy."""
    from pydantic import Field

    return default if isinstance(default, Hashable) else Field(default_factory=lambda: default)


def _schema(adapter: Any, described: dict[str, str]) -> dict[str, Any]:
    from pydantic.json_schema import GenerateJsonSchema

    class Quiet(GenerateJsonSchema):
        ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    schema: dict[str, Any] = adapter.json_schema(schema_generator=Quiet)
    for name, field in schema.get("properties", {}).items():
        field.pop("title", None)
        if name in described:
            field.setdefault("description", described[name])
    return schema


def _problems(error: Any) -> str:
    problems = []
    for problem in error.errors():
        got = (
            ""
            if problem["type"].startswith("missing")
            else f" (got {shorten(repr(problem['input']))})"
        )
        problems.append(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}{got}")
    return "; ".join(problems)
