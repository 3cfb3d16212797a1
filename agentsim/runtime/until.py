"""What `until=` means."""

import inspect
from collections.abc import Awaitable, Callable

from agentsim.engine.breakpoints import calls_tool
from agentsim.engine.call import Call, FunctionCall, ModelCall
from agentsim.errors import UsageError
from agentsim.log.names import name_of, suggest
from agentsim.mocks.catalog import Catalog
from agentsim.runtime.commands import Predicate, Run


async def as_condition(
    run: Run, catalog: Catalog, find_tools: Callable[[], Awaitable[None]]
) -> Callable[[Call], object] | None:
    until = run.until
    if until is None:
        return None
    if isinstance(until, Predicate):
        return lambda call: until.holds(call.view())
    if until == "repeat":
        return lambda call: isinstance(call, FunctionCall) and call.repeat is not None
    if until == "error":
        return lambda call: isinstance(call, ModelCall) and call.after_error
    name = name_of(until)
    # A tool must not be taken for a predicate, and called, because its toolset is still closed.
    if not catalog.knows(name) and not catalog.complete and name != "<lambda>":
        await find_tools()
    name = next((entry.name for entry in catalog.entries if entry.function == until), name)
    if catalog.knows(name) or catalog.may_turn_up(name):
        return lambda call: calls_tool(call, name)
    if callable(until) and not run.until_is_tool and not inspect.iscoroutinefunction(until):
        return lambda call: until(call.view())
    names = [entry.name for entry in catalog.entries]
    raise UsageError(f"Cannot pause before {name!r}: there is no such tool. {suggest(name, names)}")
