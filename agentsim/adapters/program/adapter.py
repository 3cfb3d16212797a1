"""What can be known of a function before it runs."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from agentsim.adapters.common.survey import names_in, objects_of
from agentsim.adapters.program.conversation import ProgramConversation
from agentsim.adapters.program.framework import FrameworkProgram
from agentsim.adapters.program.held import HeldTools
from agentsim.adapters.program.own_code import code_digests, find_tool
from agentsim.effects.stack import line_in
from agentsim.errors import UsageError
from agentsim.hooks.tools import Listed, listed, unswapped
from agentsim.log.chat import ToolSpec
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Adapter, Conversation, Program
from agentsim.runtime.resources import Resources

AdapterFor = Callable[[object], Adapter | None]
_ENTRY, _PYTHON, _VERSION = "entry", "python", sys.implementation.cache_tag or ""


class ProgramAdapter(Program):
    """A plain function. `adapter_for` gives a framework's adapter for an object of its own."""

    cures = (
        "If its tools change the program's own state, have them run again, with "
        "adapt(function, rerun=[...]). If it keeps state between runs, as in a module, give a "
        "Script, or a Sandbox whose function makes all of that anew."
    )

    def __init__(
        self, function: Callable[..., Any], adapter_for: AdapterFor, tools: Any, rerun: Any = False
    ) -> None:
        named = function.func if isinstance(function, functools.partial) else function
        name = getattr(named, "__name__", type(named).__name__)
        self.function, self.name = function, "main" if name == "<lambda>" else name
        self.starts_itself = not _takes_text(function, self.name)
        self._listed = listed(tools)
        self._adapter_for = adapter_for
        self._rerun = rerun if isinstance(rerun, bool) else self._list_for_rerun(rerun)
        self.reruns_all = rerun is True
        code = getattr(named, "__code__", None)
        self._where = line_in(code.co_filename, code.co_firstlineno) if code else self.name

    def _list_for_rerun(self, given: Any) -> list[object]:
        """Return the functions of `rerun=`. Each is held, whether or not `tools=` has it too."""
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise UsageError(f"rerun is True or a list of tools, not {given!r:.60}.")
        tools = [self._named(tool) if isinstance(tool, str) else Listed(tool) for tool in given]
        known = [tool.function for tool in self._listed]
        self._listed += [tool for tool in tools if tool.function not in known]
        return [tool.function for tool in tools]

    def _named(self, name: str) -> Listed:
        own = next((tool for tool in self._listed if tool.name == name), None)
        if (tool := own or find_tool(self._roots, ToolSpec(name, "", {}))) is None:
            raise UsageError(f"rerun= names {name!r}, which is no tool. Give the function itself.")
        return tool

    @functools.cached_property
    def _held(self) -> list[Listed]:
        """The program's own tools, and those of its agents whose framework cannot be hooked."""
        return [*self._listed, *(tool for agent in self._unhooked for tool in agent.held)]

    def start(self) -> Conversation:
        tools = HeldTools(self._held, self, self._find, self._rerun, self._where)
        code = {_ENTRY: self.name, _PYTHON: _VERSION} | code_digests(self._roots)
        return ProgramConversation(self.function, not self.starts_itself, tools, code)

    def is_edited(self, logged: dict[str, str]) -> bool:
        now = code_digests(self._roots) if logged.get(_PYTHON) == _VERSION else {}
        both = (
            (now[name].split(), str(logged[name]).split()) for name in now.keys() & logged.keys()
        )
        has_other_code = any(set(new).isdisjoint(old) for new, old in both)
        return has_other_code or logged.get(_ENTRY) != self.name

    def _find(self, spec: ToolSpec) -> Listed | None:
        tool = find_tool(self._roots, spec)
        known = [each.function for each in self._held]
        return None if tool is None or tool.function in known else tool

    def tools(self) -> Sequence[ToolEntry]:
        own = [
            ToolEntry(self.name, tool.name, tool.description, self, function=tool.given)
            for tool in self._held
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
