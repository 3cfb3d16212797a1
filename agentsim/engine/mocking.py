"""Running a mock."""

import asyncio
import inspect
from collections.abc import Mapping
from typing import Any

from agentsim.engine.functions import invoke
from agentsim.errors import MockError
from agentsim.mocks.state import parameters_of, wants_context


def context_name(mock: Any) -> str | None:
    """The parameter in which `mock` takes a ToolContext, if it does."""
    if not callable(mock):
        return None
    return next((p.name for p in parameters_of(mock) if wants_context(p)), None)


async def play(mock: Any, delay: float, arguments: Mapping[str, Any]) -> Any:
    if delay:
        await asyncio.sleep(delay)
    if isinstance(mock, type) and issubclass(mock, BaseException):
        raise mock()
    if isinstance(mock, BaseException):
        raise mock.with_traceback(None)  # or it would grow with each use
    if not callable(mock):
        return mock
    args, kwargs = declared_arguments(parameters_of(mock), arguments)
    return await invoke(mock, *args, **kwargs)


def declared_arguments(
    parameters: list[inspect.Parameter], arguments: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Those of `arguments` that a function declares, ready to call it with."""
    args, kwargs, rest = [], {}, dict(arguments)
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            kwargs.update(rest)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            continue
        elif parameter.name not in rest and parameter.default is parameter.empty:
            raise MockError(
                f"The mock asks for {parameter.name!r}, but the call's arguments are: "
                f"{', '.join(arguments) or 'none'}."
            )
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            args.append(rest.pop(parameter.name, parameter.default))
        elif parameter.name in rest:
            kwargs[parameter.name] = rest.pop(parameter.name)
    return args, kwargs
