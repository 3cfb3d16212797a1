"""A function as a tool."""

import copy
import functools
import inspect
import sys
from collections.abc import Awaitable, Callable
from typing import Any, overload

from agentsim.agents.signatures import Signature, read_docstring
from agentsim.engine.resolve import require_object
from agentsim.errors import UsageError
from agentsim.log.chat import ToolSpec
from agentsim.log.names import name_of
from agentsim.runtime.threads import in_thread, is_async


class Tool:
    """A function with its name, description and schema. Calling it calls the function.

    `parameters` is a JSON schema to show in place of the signature's; arguments then go to the
    function unchecked. `timeout` is in seconds, and leaves out pauses. With `rerun=True` the tool
    runs again in a replay or a fork's prefix, for effects that the log does not hold.
    """

    function: Callable[..., Any]
    name: str
    description: str
    timeout: float | None
    rerun: bool

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: dict[str, Any] | None = None,
        timeout: float | None = None,
        rerun: bool = False,
    ) -> None:
        if isinstance(function, Tool):
            if type(function) is not Tool:
                raise UsageError(f"Give the options of {function.name!r} to as_tool() itself.")
            name, description = name or function.name, description or function.description
            timeout, rerun = timeout or function.timeout, rerun or function.rerun
            parameters, function = parameters or body_of(function).given_schema, function.function
        if not callable(function):
            raise UsageError(f"A tool is a function or a Toolset, not {function!r:.80}.")
        self.function, self.name = function, name or name_of(function)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"The tool {self.name!r} yields. A tool must return its result.")
        check_timeout(timeout)
        self.timeout, self.rerun = timeout, rerun
        documented, described = read_docstring(function) if parameters is None else ("", {})
        self.description = documented if description is None else description
        self._body = ToolBody(self, parameters, described)

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON schema that the model sees."""
        return self._body.schema

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":  # so that inspect.signature gives the function's
            return self.function
        raise AttributeError(f"A tool has no attribute {name!r}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        """Bind the tool to an instance, so that `@tool` can decorate a method."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        bound = copy.copy(self)
        bound.function = self.function.__get__(instance, owner)
        return bound

    def __copy__(self) -> "Tool":
        twin = object.__new__(type(self))
        body = ToolBody(twin, self._body.given_schema, self._body.described)
        vars(twin).update(vars(self), _body=body)
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A decorated function's name now holds this tool, so a process pool must find it there.
        module, name = self.function.__module__, getattr(self.function, "__qualname__", "")
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is self:
            from pkgutil import resolve_name

            return resolve_name, (f"{module}:{name}",)
        return super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


class ToolBody:
    """How a simulator checks a tool's arguments and runs it."""

    def __init__(
        self, tool: Tool, given_schema: dict[str, Any] | None, described: dict[str, str]
    ) -> None:
        self._tool, self.given_schema, self.described = tool, given_schema, described

    @functools.cached_property
    def _signature(self) -> Signature | None:
        if self.given_schema is not None:
            return None
        return Signature(self._tool.name, self._tool.function, self.described)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_signature"}

    @property
    def schema(self) -> dict[str, Any]:
        return self._signature.schema if self._signature else self.given_schema or {}

    @property
    def context_name(self) -> str | None:
        return self._signature.context_name if self._signature else None

    def validate(self, arguments: Any) -> dict[str, Any]:
        arguments = require_object(self._tool.name, arguments)
        return self._signature.validate(arguments) if self._signature else arguments

    def run(
        self, arguments: dict[str, Any], hold: Callable[[], Callable[[], None]] | None = None
    ) -> Awaitable[Any]:
        """Call the function. `hold()` returns a callback for when a sync tool's thread ends."""
        function, signature = self._tool.function, self._signature
        args = list(map(arguments.pop, signature.positional)) if signature else []
        if is_async(function):
            awaitable: Awaitable[Any] = function(*args, **arguments)
            return awaitable
        return in_thread(functools.partial(function, *args, **arguments), hold and hold())


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise UsageError(f"timeout must be a number of seconds above 0, not {timeout!r}.")


def body_of(tool: Tool) -> ToolBody:
    return tool._body  # noqa: SLF001


def spec_of(tool: Tool) -> ToolSpec:
    return ToolSpec(tool.name, tool.description, tool.parameters)


def as_tool(item: Any) -> Tool:
    made = item if isinstance(item, Tool) else Tool(item)
    spec_of(made)  # A signature that has no schema is an error now, not in the middle of a run.
    return made


@overload
def tool(function: Callable[..., Any], /, **options: Any) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    rerun: bool = False,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Give a tool the options of `Tool`. A function needs no decorator to be a tool."""
    return functools.partial(Tool, **options) if function is None else Tool(function, **options)
