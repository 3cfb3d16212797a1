"""Tools and agents are known by name, however a user points at them."""

import difflib
import functools
import re
from collections.abc import Iterable

from agentsim.errors import UsageError

_ROLE = re.compile(r":role\d+$")


def name_of(thing: object) -> str:
    """The name of a tool or an agent, ours or another framework's."""
    if isinstance(thing, str):
        return thing
    if isinstance(thing, functools.partial):
        return name_of(thing.func)
    for attribute in ("name", "tool_name", "id", "__name__"):
        if isinstance(name := getattr(thing, attribute, None), str):
            return name
    if callable(thing):
        return type(thing).__name__
    raise UsageError(f"Expected a tool, an agent or a name, not {thing!r:.80}.")


def names_tool(name: str, agent: str, tool: str | None) -> bool:
    """Whether `name`, which is "tool" or "agent.tool", means this one."""
    return tool is not None and name in keys_of(agent, tool)


def keys_of(agent: str, tool: str) -> tuple[str, ...]:
    """Return the names of an agent's tool, the narrowest first. A program's roles share tools."""
    return f"{agent}.{tool}", f"{without_role(agent)}.{tool}", tool


def with_role(program: str, number: int) -> str:
    """Return the name of one of the roles in which a program asks a model, counted from 1."""
    return program if number == 1 else f"{program}:role{number}"


def without_role(agent: str) -> str:
    return _ROLE.sub("", agent) if ":role" in agent else agent


def suggest(name: str, known: Iterable[str], kind: str = "tools") -> str:
    """A sentence that helps with a name that is not among `known`."""
    names = sorted(set(known))
    if nearest := difflib.get_close_matches(name, names, n=1, cutoff=0.5):
        return f"Did you mean {nearest[0]!r}?"
    return f"The {kind} are: {', '.join(names)}." if names else f"There are no {kind}."
