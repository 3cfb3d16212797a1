"""What the engine needs of an agent, ours or another framework's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from agentsim.engine.invocation import Invocation
from agentsim.engine.resources import Resources
from agentsim.mocks.catalog import ToolEntry


class Conversation(ABC):
    """One run of an agent, over many turns. A fork or rewind starts a new one."""

    @abstractmethod
    async def turn(self, text: str, gate: Invocation) -> None:
        """Run the agent's own loop on a user message, with each call passed through `gate`."""

    async def close(self) -> None:  # noqa: B027 (optional)
        """Let go of what this conversation holds."""


class Adapter(ABC):
    """An agent as the simulator sees it. It holds no state of a run: simulators share it."""

    name: str = "agent"
    lists_all_tools: bool = False
    """True if `tools()` is complete, so that a mistyped mock can be refused at once."""

    @abstractmethod
    def start(self) -> Conversation:
        """A new conversation. Anything slow belongs in its first turn."""

    def tools(self) -> Sequence[ToolEntry]:
        """The tools that are known without running anything, sub-agents' included."""
        return ()

    def is_agent(self, owner: object, agent: object) -> bool:
        """Whether a tool's `owner` is the `agent` given to `mock_tools`: it may be a copy of it."""
        return owner is agent

    async def find_tools(self, resources: Resources) -> Sequence[ToolEntry]:
        """Further tools, such as a server's. Asked only when a mock names an unknown one."""
        return ()
