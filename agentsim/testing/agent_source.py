"""Python source that gets an agent again in another process."""

import inspect
import keyword
import sys
from pkgutil import resolve_name
from typing import Any

from agentsim.agents.agent import Agent, AgentTool
from agentsim.agents.tools import Tool
from agentsim.errors import UsageError, describe
from agentsim.log.values import capture

_ADVICE = (
    'Put the agent, or a function that makes it, in a module and give agent="module:name". '
    "A test cannot import from a notebook."
)


class Imports:
    """The imports that generated code needs, each under a name of its own."""

    def __init__(self, reserved: set[str]) -> None:
        self._taken = set(reserved)
        self._names: dict[tuple[str, str], str] = {}

    def name(self, module: str, attribute: str) -> str:
        parts = [*module.split("."), attribute]
        if not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
            raise UsageError(f"Cannot import {attribute!r} from {module!r}. {_ADVICE}")
        if (module, attribute) not in self._names:
            # pytest would collect an imported name that looks like a test.
            alias = f"_{attribute}" if attribute.lower().startswith("test") else attribute
            while alias in self._taken:
                alias += "_"
            self._taken.add(alias)
            self._names[module, attribute] = alias
        return self._names[module, attribute]

    def lines(self) -> list[str]:
        by_module: dict[str, list[str]] = {}
        for (module, attribute), alias in sorted(self._names.items()):
            spelled = attribute if alias == attribute else f"{attribute} as {alias}"
            by_module.setdefault(module, []).append(spelled)
        return [f"from {module} import {', '.join(names)}" for module, names in by_module.items()]


def from_reference(reference: object, imports: Imports) -> str:
    """`reference` is "module:name", of an agent or of a function that makes one."""
    if not isinstance(reference, str) or ":" not in reference or reference.startswith("__main__:"):
        raise UsageError(f"Cannot use agent={reference!r:.80}. {_ADVICE}")
    name = imports.name(*reference.split(":", 1))
    try:
        found = resolve_name(reference)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"Cannot import {reference!r}: {describe(error)}") from error
    return f"{name}()" if inspect.isfunction(found) or inspect.isclass(found) else name


def from_object(agent: object, imports: Imports, outer: tuple[object, ...] = ()) -> str:
    """Import `agent` if a module has it. Else build it again round its tools: it needs no model."""
    if (name := _import_of(agent, imports)) is not None:
        return name
    if not isinstance(agent, Agent) or agent in outer:
        raise UsageError(f"No module has this agent. {_ADVICE}")
    outer = (*outer, agent)
    parts = [f"{imports.name('agentsim', 'HumanModel')}()", f"name={agent.name!r}"]
    parts.append(f"tools=[{', '.join(_tool(item, imports, outer) for item in agent.tools)}]")
    if agent.handoffs:
        others = (from_object(other, imports, outer) for other in agent.handoffs)
        parts.append(f"handoffs=[{', '.join(others)}]")
    return f"{imports.name('agentsim', 'Agent')}({', '.join(parts)})"


def _tool(item: Any, imports: Imports, outer: tuple[object, ...]) -> str:
    if (name := _import_of(item, imports)) is not None:
        return name
    function = item.function if isinstance(item, Tool) else item
    options = {}
    if isinstance(item, Tool):
        usual = (
            item.agent.name if isinstance(item, AgentTool) else getattr(function, "__name__", None)
        )
        given = {
            "name": item.name != usual and item.name,
            "timeout": item.timeout,
            "parameters": item._given_schema and capture(item._given_schema),
        }
        options = {key: value for key, value in given.items() if value}
    spelled = [f"{key}={value!r}" for key, value in options.items()]
    if isinstance(item, AgentTool):
        return f"{from_object(item.agent, imports, outer)}.as_tool({', '.join(spelled)})"
    if (name := _import_of(function, imports)) is None:
        raise UsageError(f"No module has the tool {item!r}. {_ADVICE}")
    return f"{imports.name('agentsim', 'tool')}({', '.join([name, *spelled])})" if spelled else name


def _import_of(thing: object, imports: Imports) -> str | None:
    # The module that defines it, if it has one; else the first that was loaded with it.
    home = getattr(getattr(thing, "function", thing), "__module__", None)
    for module in dict.fromkeys([home, *sys.modules]):
        if module and module not in ("__main__", "__mp_main__", "builtins"):
            for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
                if value is thing and name.isidentifier() and name.strip("_"):
                    return imports.name(module, name)
    return None
