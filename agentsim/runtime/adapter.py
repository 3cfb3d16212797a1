"""What the engine needs of an agent, ours or another framework's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.resources import Resources


class Conversation(ABC):
    """One run of an agent, over many turns. A fork or rewind starts a new one."""

    @abstractmethod
    async def turn(self, text: str, gate: Invocation) -> Any:
        """Run the agent's own loop on a user message, with each call passed through `gate`.

        What it returns is the simulator's `result`.
        """

    async def close(self) -> None:  # noqa: B027 (optional)
        """Let go of what this conversation holds."""


class Adapter(ABC):
    """Connects one kind of agent to the simulator. Simulators share it, so it keeps no state."""

    name: str = "agent"
    lists_all_tools: bool = False
    """True if `tools()` is complete, so that a mistyped mock can be refused at once."""

    @abstractmethod
    def start(self) -> Conversation:
        """Return a new conversation. Anything slow belongs in its first turn."""

    def tools(self) -> Sequence[ToolEntry]:
        """Return the tools that are known without running anything, sub-agents' included."""
        return ()

    def is_agent(self, owner: object, agent: object) -> bool:
        """Say whether a tool's `owner` is the `agent` given to `mock_tools`, or a copy of it."""
        return owner is agent

    async def find_tools(self, resources: Resources) -> Sequence[ToolEntry]:
        """Return further tools, such as a server's. It is asked if a mock names an unknown one."""
        return ()


class ProgramLike(Adapter):
    """An adapter of ours for code that is more than a chat: a function, or a graph."""

    starts_itself = False
    """Whether it can begin with no message. It then gets turn 0, with an empty text."""

    def may_have_tool(self, name: str) -> bool:
        """Say whether a tool that is not listed yet may turn up, as on an agent built later."""
        return False


class Program(ProgramLike):
    """A function or a script. A run of it has to pass the control before it is forked."""

    has_own_process = False
    reruns_all = False
    """Whether a fork runs each of its past's tools again."""
    cures: str
    """What the user can do if a fork is not the same program."""

    @abstractmethod
    def is_edited(self, logged: dict[str, str]) -> bool:
        """Return whether its code is known to be other than that of a logged run."""


def has_own_process(adapter: Adapter) -> bool:
    return isinstance(adapter, Program) and adapter.has_own_process


def starts_itself(adapter: Adapter) -> bool:
    return isinstance(adapter, ProgramLike) and adapter.starts_itself


class Stateful(Conversation):
    """A conversation with a state to show, or an end. Any thread may call these methods."""

    def state(self) -> dict[str, Any]:
        return {}

    def refusal(self) -> str | None:
        """Return why it can take no further message, if it cannot."""
        return None


class OwnProcess(Stateful):
    """A script's conversation."""

    @abstractmethod
    def world(self) -> Any:
        """Return the run's folder."""

    @abstractmethod
    async def cut_off(self, is_in_a_call: bool) -> None:
        """End its processes, and remove its folder. Unless it `is_in_a_call`, the turn fails."""
