"""The tools that an agent has at one model call."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from agentsim.agents.agent import Agent, AgentTool, Handoff, check_unique, checked, own_tools
from agentsim.agents.tools import Tool, spec_of
from agentsim.agents.toolsets import Lease, Toolset, held_by, label
from agentsim.errors import AgentSimError, ToolsetError, describe
from agentsim.log.chat import ToolSpec
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.resources import Resources


@dataclass(frozen=True)
class Listing:
    tools: dict[str, tuple[Tool, Lease | None]]
    specs: tuple[ToolSpec, ...]


class Toolbox:
    """Lists an agent's tools, and makes a schema again only for a tool that is new."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._described: tuple[list[Any], list[Agent]] | None = None
        self._own: list[tuple[Tool, str]] = []
        self._toolsets: dict[int, Toolset] = {}
        self._offered: list[tuple[Lease, list[Any]]] | None = None
        self._listing = Listing({}, ())

    async def listing(self, resources: Resources) -> Listing:
        agent = self._agent
        if self._described != (agent.tools, agent.handoffs):
            self._own, self._offered = own_tools(agent), None
            self._toolsets = {i: t for i, t in enumerate(agent.tools) if isinstance(t, Toolset)}
            self._described = (list(agent.tools), list(agent.handoffs))
        offered = [await _offer(toolset, resources) for toolset in self._toolsets.values()]
        if offered != self._offered:
            tools = [(tool, source, None) for tool, source in self._own] + [
                (_as_tool(item, toolset), f"{label(toolset)} (tools[{index}])", lease)
                for (index, toolset), (lease, items) in zip(
                    self._toolsets.items(), offered, strict=True
                )
                for item in items
            ]
            check_unique(agent, ((tool, source) for tool, source, _ in tools))
            specs = tuple(spec_of(tool) for tool, _, _ in tools)
            self._listing = Listing(
                {tool.name: (tool, lease) for tool, _, lease in tools},
                self._listing.specs if specs == self._listing.specs else specs,
            )
            self._offered = offered
        return self._listing


async def _offer(toolset: Toolset, resources: Resources) -> tuple[Lease, list[Any]]:
    lease = await held_by(toolset, resources)
    try:
        return lease, await lease.get_tools()
    except AgentSimError:
        raise
    except Exception as error:
        raise ToolsetError(
            f"Cannot list the tools of {label(toolset)}: {describe(error)}"
        ) from error


def _as_tool(item: Any, toolset: Toolset) -> Tool:
    if not isinstance(made := checked(item), Tool):
        raise ToolsetError(f"{label(toolset)} lists another toolset. Give both to the agent.")
    return made


class Survey:
    """Catalog entries for the tools of an agent, and of the agents that they lead to."""

    def __init__(self, root: Agent) -> None:
        self.entries: list[ToolEntry] = []
        self.agents = [root]
        """It grows as tools are added, so one loop over it meets every agent."""

    def add(self, agent: Agent, tools: Iterable[Tool]) -> None:
        for tool in tools:
            entry = ToolEntry(agent.name, tool.name, tool.description, agent, None, tool.function)
            self.entries.append(entry)
            if isinstance(tool, AgentTool | Handoff) and tool.agent not in self.agents:
                self.agents.append(tool.agent)
