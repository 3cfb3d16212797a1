"""What `until=` means."""

import inspect
from collections.abc import Callable

from agentsim.engine.adapter import Adapter
from agentsim.engine.commands import Predicate, Run
from agentsim.engine.gate import Settings
from agentsim.engine.state import Call
from agentsim.errors import UsageError
from agentsim.log.names import name_of, names_tool, suggest


async def as_condition(
    run: Run, adapter: Adapter, settings: Settings
) -> Callable[[Call], object] | None:
    until, catalog = run.until, settings.catalog
    if until is None:
        return None
    if isinstance(until, Predicate):
        return lambda call: until.holds(call.view())
    if until == "repeat":
        return lambda call: call.repeat is not None
    if until == "error":
        return lambda call: call.after_error
    name = name_of(until)
    # A tool must not be taken for a predicate, and called, because its toolset is still closed.
    if not catalog.knows(name) and not catalog.complete and name != "<lambda>":
        catalog.add(await adapter.find_tools(settings.resources))
    name = next((entry.name for entry in catalog.entries if entry.function == until), name)
    if catalog.knows(name) or catalog.may_turn_up(name):
        return lambda call: names_tool(name, call.agent, call.tool)
    if callable(until) and not run.until_is_tool and not inspect.iscoroutinefunction(until):
        return lambda call: until(call.view())
    names = [entry.name for entry in catalog.entries]
    raise UsageError(f"Cannot pause before {name!r}: there is no such tool. {suggest(name, names)}")
