"""What can be known of a function before it runs."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from agentsim.adapters.common.survey import names_in, objects_of
from agentsim.adapters.program.calls import HeldTools
from agentsim.adapters.program.conversation import ProgramConversation
from agentsim.adapters.program.framework import FrameworkProgram
from agentsim.adapters.program.tools import listed, unswapped
from agentsim.errors import UsageError
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Adapter, Conversation, ProgramLike
from agentsim.runtime.resources import Resources

AdapterFor = Callable[[object], Adapter | None]


class ProgramAdapter(ProgramLike):
    """A plain function. `adapter_for` gives a framework's adapter for an object of its own."""

    def __init__(self, function: Callable[..., Any], adapter_for: AdapterFor, tools: Any) -> None:
        named = function.func if isinstance(function, functools.partial) else function
        name = getattr(named, "__name__", type(named).__name__)
        self.function, self.name = function, "main" if name == "<lambda>" else name
        self.starts_itself = not _takes_text(function, self.name)
        self._listed = listed(tools)
        self._adapter_for = adapter_for

    @functools.cached_property
    def held(self) -> HeldTools:
        """The program's own tools, and those of its agents whose framework cannot be hooked."""
        theirs = (tool for agent in self._unhooked for tool in agent.held)
        return HeldTools([*self._listed, *theirs], self)

    def start(self) -> Conversation:
        return ProgramConversation(self.function, not self.starts_itself, self.held)

    def tools(self) -> Sequence[ToolEntry]:
        own = [
            ToolEntry(self.name, tool.name, tool.description, self, function=tool.given)
            for tool in self.held.listed
        ]
        for agent in self._agents:
            own += agent.unreachable if isinstance(agent, FrameworkProgram) else agent.tools()
        return own

    async def find_tools(self, resources: Resources) -> Sequence[ToolEntry]:
        return ()  # To connect to an agent's servers is the program's own business.

    def is_agent(self, owner: object, agent: object) -> bool:
        if owner is self:
            is_itself = agent in (self, self.function)
            return is_itself or any(each.is_agent(each, agent) for each in self._unhooked)
        return any(adapter.is_agent(owner, agent) for adapter in self._agents)

    def may_have_tool(self, name: str) -> bool:
        return name.rpartition(".")[2] in names_in(self._roots)

    @property
    def _unhooked(self) -> list[FrameworkProgram]:
        return [agent for agent in self._agents if isinstance(agent, FrameworkProgram)]

    @property
    def _roots(self) -> list[object]:
        return [self.function, *(unswapped(tool.function) for tool in self._listed)]

    @functools.cached_property
    def _agents(self) -> list[Adapter]:
        return objects_of(self._roots, self._adapter_for)


def _takes_text(function: Callable[..., Any], name: str) -> bool:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"Cannot simulate {name}, which yields. Give a function that reads it.")
    if inspect.isbuiltin(function) or inspect.ismethoddescriptor(function):
        raise UsageError(f"Cannot simulate {name}, which is not written in Python.")
    signature = inspect.signature(function)
    for arguments in (("text",), ()):
        try:
            signature.bind(*arguments)
        except TypeError:
            continue
        return bool(arguments)
    raise UsageError(
        f"Cannot simulate {name}{signature}: it may take the user's message, or nothing. "
        "Give the rest with functools.partial."
    )
