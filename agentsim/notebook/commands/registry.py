"""Commands by name. The browser may be a stranger's, so each argument's type is checked."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from agentsim.errors import UsageError
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen.patches import Data

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

_commands: dict[str, Callable[..., Awaitable[Any]]] = {}
_from_the_log: set[str] = set()


def command(function: Handler) -> Handler:
    """Register a command that first waits for the agent to catch up with Back or the scrubber."""
    _commands[function.__name__] = function
    return function


def reading(function: Handler) -> Handler:
    """Register a command that is answered at once, from the log as the panel shows it."""
    _from_the_log.add(function.__name__)
    return command(function)


@functools.cache
def _form(name: str) -> type[BaseModel]:
    """Return a Pydantic model of a command's parameters, apart from the panel's state."""
    _, *taken = inspect.signature(_commands[name]).parameters.values()
    fields: Data = {
        p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in taken
    }
    return create_model(name, __config__=ConfigDict(strict=True, extra="forbid"), **fields)


async def perform(state: PanelState, name: str, arguments: Data, data: bytes) -> Any:
    if name not in _commands:
        raise UsageError(f"The panel has no command {name!r:.60}.")
    arguments = arguments | {"data": data} if data else arguments
    try:
        _form(name).model_validate(arguments)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise UsageError(f"Cannot {name}: {where:.60}: {problem['msg']}.") from None
    if name not in _from_the_log:
        await state.core.pending_rewind.arrival()
    return await _commands[name](state, **arguments)
