"""What `until=` means."""

import inspect
from collections.abc import Callable

from agentsim.agents.tools import Tool
from agentsim.engine.calls import Call
from agentsim.errors import UsageError
from agentsim.log.names import name_of, suggest
from agentsim.simulator.core import Core


async def as_condition(core: Core, until: object) -> Callable[[Call], object] | None:
    if until is None:
        return None
    if until == "repeat":
        return lambda call: call.repeat is not None
    if until == "error":
        return lambda call: call.after_error
    name, catalog = name_of(until), core.settings.catalog
    # A tool must not be taken for a predicate, and called, because its toolset is still closed.
    if not catalog.knows(name) and not catalog.complete and name != "<lambda>":
        catalog.add(await core.adapter.find_tools(core.settings.resources))
    if callable(until) and not isinstance(until, Tool) and not catalog.knows(name):
        if inspect.iscoroutinefunction(until):
            raise UsageError(f"{name} is no tool of this agent, and a predicate cannot be async.")
        return lambda call: until(call.view())
    if not catalog.knows(name) and catalog.complete:
        names = [entry.name for entry in catalog.entries]
        raise UsageError(
            f"Cannot pause before {name!r}: there is no such tool. {suggest(name, names)}"
        )
    return lambda call: name in (call.tool, f"{call.agent}.{call.tool}")
