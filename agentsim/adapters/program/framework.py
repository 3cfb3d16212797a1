"""A framework's agent stepped as a program, for a version that its adapter cannot hook.

The framework is run through its public API alone, and nothing in it is patched. Its requests are
held where they are sent, and its tools by their functions. Each framework's part of this is
in its `as_program.py`.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from agentsim.adapters.common.survey import referred_to
from agentsim.adapters.program.conversation import ProgramConversation
from agentsim.adapters.program.held import HeldTools
from agentsim.errors import UsageError
from agentsim.hooks.tools import Listed, unswapped
from agentsim.log.values import parse_or_text
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Conversation, ProgramLike
from agentsim.runtime.invocation import Invocation

LOST = (
    "Its agents are stepped as programs: their requests over HTTP, and their tools by their "
    "functions. Any other model is not held, and is asked again in a fork. Toolsets, handoffs and "
    "approvals are not held, a sub-agent loses its name, a fork does not restore what a tool "
    "wrote to the agent's state, a pause uses up timeouts, and stream= has no effect."
)
_NO_FUNCTION = "this version of its framework is stepped as a program, which holds only functions"
_PACKAGES = ("agents.", "google.adk.", "langchain", "langgraph.", "livekit.", "pydantic_ai.")


class FoundTool(NamedTuple):
    """One of an agent's tools, or with no `function` a toolset or anything else that has none."""

    name: str
    function: Any = None
    is_packed: bool = False
    """Whether the function takes all the model's arguments as one dict or JSON text."""


class NeedsApproval(Exception):
    """The framework has ended its run at a call that it wants approved."""


class Dialogue(ABC):
    """One conversation with the agent. It runs in the program's thread, on its event loop."""

    def __init__(self, agent: Any, options: dict[str, Any]) -> None:
        self.agent, self.options = agent, options
        self.state: dict[str, Any] = dict(options.get("state") or {})

    @abstractmethod
    async def reply(self, text: str) -> Any:
        """Run one turn, and return the simulator's `result`."""


class FrameworkProgram(ProgramLike):
    dialogue: ClassVar[type[Dialogue]]
    agent_types: ClassVar[tuple[type, ...]]

    def __init__(self, agent: Any, **options: Any) -> None:
        options.pop("stream", None)
        self.agent, self.options, self.name = agent, options, self.name_of(agent)

    @abstractmethod
    def name_of(self, agent: Any) -> str: ...

    @abstractmethod
    def tools_of(self, agent: Any) -> Iterable[FoundTool]: ...

    def leads_of(self, agent: Any) -> Iterable[object]:
        """Return what may lead to further agents, besides its tools' functions."""
        return ()

    def start(self) -> Conversation:
        dialogue = self.dialogue(self.agent, self.options)
        return _FrameworkConversation(dialogue, HeldTools(self.held, self))

    def tools(self) -> Sequence[ToolEntry]:
        own = [ToolEntry(self.name, t.name, t.description, self, None, t.given) for t in self.held]
        return [*own, *self.unreachable]

    def is_agent(self, owner: object, agent: object) -> bool:
        return owner is self and (agent is self or any(agent is each for each in self.members))

    @property
    def members(self) -> list[Any]:
        return self._found[0]

    @property
    def held(self) -> list[Listed]:
        return [tool for tool in self._found[1] if isinstance(tool, Listed)]

    @property
    def unreachable(self) -> list[ToolEntry]:
        return [tool for tool in self._found[1] if isinstance(tool, ToolEntry)]

    @functools.cached_property
    def _found(self) -> tuple[list[Any], list[Listed | ToolEntry]]:
        """The agent and those that it leads to, and all their tools."""
        members: list[Any] = [self.agent]
        tools: list[Listed | ToolEntry] = []
        for member in members:  # which grows as more are met
            own = [self._held_or_not(found) for found in self.tools_of(member)]
            tools += own
            bodies = [unswapped(tool.function) for tool in own if isinstance(tool, Listed)]
            for other in self.agents_in([*bodies, *self.leads_of(member), self.options]):
                if not any(other is known for known in members):
                    members.append(other)
        return members, tools

    def agents_in(self, leads: list[object]) -> Iterator[Any]:
        return (agent for _, agent in referred_to(leads, self.agent_types))

    def _held_or_not(self, found: FoundTool) -> Listed | ToolEntry:
        try:
            return _HeldTool(found)
        except UsageError:
            return ToolEntry(self.name, found.name, "", self, _NO_FUNCTION)


class _HeldTool(Listed):
    def __init__(self, found: FoundTool) -> None:
        super().__init__(found.function, found.name)
        self._is_packed = found.is_packed

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the model's arguments, without the context that the framework adds."""
        given = super().arguments(args, kwargs)
        own = {name: value for name, value in given.items() if not _is_the_frameworks(value)}
        if self._is_packed and len(own) == 1:
            (packed,) = own.values()
            packed = parse_or_text(packed) if isinstance(packed, str) else packed
            return packed if isinstance(packed, dict) else own
        return own


def _is_the_frameworks(value: object) -> bool:
    return any(kind.__module__.startswith(_PACKAGES) for kind in type(value).__mro__)


class _FrameworkConversation(ProgramConversation):
    def __init__(self, dialogue: Dialogue, tools: HeldTools) -> None:
        super().__init__(dialogue.reply, takes_text=True, tools=tools)
        self._dialogue = dialogue

    def state(self) -> dict[str, Any]:
        return self._dialogue.state

    async def turn(self, text: str, gate: Invocation) -> Any:
        try:
            return await super().turn(text, gate)
        except NeedsApproval:
            why = f"The turn ended at a call that needs an approval, but {_NO_FUNCTION}."
            gate.error(why, ending="unanswered")
            return None
