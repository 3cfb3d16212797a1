"""What `until=` means."""

import inspect
from collections.abc import Callable

from agentsim.agents.tools import Tool
from agentsim.engine.calls import Call
from agentsim.errors import UsageError
from agentsim.log.names import name_of, names_tool, suggest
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
    name = next((entry.name for entry in catalog.entries if entry.function == until), name)
    if catalog.knows(name):
        return lambda call: names_tool(name, call.agent, call.tool)
    if callable(until) and not isinstance(until, Tool) and not inspect.iscoroutinefunction(until):
        return lambda call: until(call.view())
    names = [entry.name for entry in catalog.entries]
    raise UsageError(f"Cannot pause before {name!r}: there is no such tool. {suggest(name, names)}")
