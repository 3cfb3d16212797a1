"""A LiveKit agent holds its own history and belongs to one session, so each run gets a copy."""

import copy
from typing import Any, Self

from livekit.agents import Agent, llm

from agentsim.adapters.common.sharing import hold
from agentsim.engine.resources import Resources


def copy_of(agent: Agent) -> Agent:
    """With lists, dicts and sets of its own. Other attributes, such as clients, stay shared."""
    twin = copy.copy(agent)
    vars(twin).update(_containers(vars(agent), {}))
    twin._chat_ctx, twin._activity = agent._chat_ctx.copy(), None
    twin._tools = [
        tool.__get__(twin) if getattr(tool, "_instance", None) is agent else tool  # type: ignore[union-attr]
        for tool in agent._tools
    ]
    return twin


def _containers(value: Any, copies: dict[int, Any]) -> Any:
    kind = type(value)
    if kind not in (dict, list, set):
        return value
    if id(value) not in copies:
        copies[id(value)] = twin = value.copy()
        if kind is not set:
            for key, item in value.items() if kind is dict else enumerate(value):
                twin[key] = _containers(item, copies)
    return copies[id(value)]


class Borrowed(llm.Toolset):
    """A user's toolset, which LiveKit would close with any one agent that has it."""

    def __init__(self, toolset: llm.Toolset, resources: Resources) -> None:
        self._id, self._toolset, self._resources = toolset.id, toolset, resources

    @property
    def tools(self) -> list[llm.Tool | llm.Toolset]:
        return list(llm.ToolContext([self._toolset]).flatten())

    async def setup(self) -> Self:
        # Toolsets of MCP tools may share a server, which is what has to be counted.
        server = getattr(self._toolset, "_mcp_server", None)
        hold(self._resources, server or self._toolset, self._toolset.aclose)
        await self._toolset.setup()
        return self

    async def aclose(self) -> None:
        """The last simulator that holds it does that."""


def borrow(tools: Any, servers: Any, resources: Resources) -> list[llm.Tool | llm.Toolset]:
    tools = list(tools)
    for index, server in enumerate(servers or ()):
        from livekit.agents.llm.mcp import MCPToolset  # which needs the mcp package

        tools.append(MCPToolset(id=f"mcp_{index}", mcp_server=server))
    return [Borrowed(t, resources) if isinstance(t, llm.Toolset) else t for t in tools]
