"""Copies an agent for each run, as a LiveKit agent holds its history and has one session."""

import copy
import functools
from types import CellType, FunctionType, MethodType
from typing import Any, Self

from livekit.agents import Agent, llm

from agentsim.adapters.common.sharing import hold, is_held, is_open_elsewhere, open_elsewhere
from agentsim.runtime.resources import Resources


def copy_of(agent: Agent) -> Agent:
    """Return a copy with its own lists, dicts and sets. It shares the rest, such as clients."""
    clone = copy.copy(agent)
    vars(clone).update(copy_containers(vars(agent), {}))
    clone._chat_ctx, clone._activity = agent._chat_ctx.copy(), None
    clone._tools = [_rebound(tool, agent, clone) for tool in agent._tools]
    return clone


def _rebound(tool: Any, agent: Agent, clone: Agent) -> Any:
    """Return `tool` bound to `clone`, if it is a method of `agent` or a closure over it."""
    if not isinstance(tool, llm.FunctionTool | llm.RawFunctionTool):
        return tool
    if tool._instance is agent:
        return tool.__get__(clone)
    body: Any = tool._func
    if isinstance(body, MethodType) and body.__self__ is agent:
        body = MethodType(body.__func__, clone)
    elif isinstance(body, FunctionType) and body.__closure__:
        cells = tuple(CellType(clone) if _holds(c, agent) else c for c in body.__closure__)
        made = FunctionType(body.__code__, body.__globals__, None, body.__defaults__, cells)
        made.__kwdefaults__ = body.__kwdefaults__
        body = functools.update_wrapper(made, body)
    rebound = copy.copy(tool)
    rebound._func = body
    return rebound


def _holds(cell: CellType, agent: Agent) -> bool:
    try:
        return cell.cell_contents is agent
    except ValueError:  # The variable is not assigned yet.
        return False


def copy_containers(value: Any, copies: dict[int, Any]) -> Any:
    """Copy nested lists, dicts and sets, and nothing else. `copies` is a memo, by id."""
    kind = type(value)
    if kind not in (dict, list, set):
        return value
    if id(value) not in copies:
        copies[id(value)] = clone = value.copy()
        if kind is not set:
            for key, item in value.items() if kind is dict else enumerate(value):
                clone[key] = copy_containers(item, copies)
    return copies[id(value)]


class SharedToolset(llm.Toolset):
    """Keeps a user's toolset open. LiveKit would close it with any one agent that has it."""

    def __init__(self, toolset: llm.Toolset, resources: Resources) -> None:
        self._toolset, self._resources = toolset, resources
        super().__init__(id=toolset.id)

    @property
    def tools(self) -> list[llm.Tool | llm.Toolset]:
        return list(llm.ToolContext([self._toolset]).flatten())

    async def setup(self) -> Self:
        # Toolsets of MCP tools may share a server, so the server's holders are counted.
        server = getattr(self._toolset, "_mcp_server", None)
        is_the_users = server is not None and server.initialized and not is_held(server)
        if not is_the_users:
            hold(self._resources, server or self._toolset, self._toolset.aclose)
        await self._toolset.setup()
        return self

    async def aclose(self) -> None:
        """Do nothing. The last simulator that holds the toolset closes it."""


def share_toolsets(tools: Any, servers: Any, resources: Resources) -> list[llm.Tool | llm.Toolset]:
    """Return `tools` and the MCP `servers` as one list, with each toolset in a SharedToolset."""
    tools = list(tools)
    for index, server in enumerate(servers or ()):
        from livekit.agents.llm.mcp import MCPToolset  # It needs the optional mcp package.

        tools.append(MCPToolset(id=f"mcp_{index}", mcp_server=server))
    for toolset in tools:
        if is_open_elsewhere(getattr(getattr(toolset, "_mcp_server", None), "_client_task", None)):
            raise open_elsewhere()
    return [SharedToolset(t, resources) if isinstance(t, llm.Toolset) else t for t in tools]
