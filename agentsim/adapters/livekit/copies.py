"""A LiveKit agent holds its own history and belongs to one session, so each run gets a copy."""

import copy
import functools
from types import CellType, FunctionType, MethodType
from typing import Any, Self

from livekit.agents import Agent, llm

from agentsim.adapters.common.sharing import hold, is_held, is_open_elsewhere, open_elsewhere
from agentsim.engine.resources import Resources


def copy_of(agent: Agent) -> Agent:
    """With lists, dicts and sets of its own. Other attributes, such as clients, stay shared."""
    twin = copy.copy(agent)
    vars(twin).update(copy_containers(vars(agent), {}))
    twin._chat_ctx, twin._activity = agent._chat_ctx.copy(), None
    twin._tools = [_rebound(tool, agent, twin) for tool in agent._tools]
    return twin


def _rebound(tool: Any, agent: Agent, twin: Agent) -> Any:
    """`tool` with `twin` as its `self`, if it is a method of `agent` or a closure over it."""
    if not isinstance(tool, llm.FunctionTool | llm.RawFunctionTool):
        return tool
    if tool._instance is agent:
        return tool.__get__(twin)
    body: Any = tool._func
    if isinstance(body, MethodType) and body.__self__ is agent:
        body = MethodType(body.__func__, twin)
    elif isinstance(body, FunctionType) and body.__closure__:
        cells = tuple(CellType(twin) if _holds(c, agent) else c for c in body.__closure__)
        made = FunctionType(body.__code__, body.__globals__, None, body.__defaults__, cells)
        made.__kwdefaults__ = body.__kwdefaults__
        body = functools.update_wrapper(made, body)
    rebound = copy.copy(tool)
    rebound._func = body
    return rebound


def _holds(cell: CellType, agent: Agent) -> bool:
    try:
        return cell.cell_contents is agent
    except ValueError:  # not assigned yet
        return False


def copy_containers(value: Any, copies: dict[int, Any]) -> Any:
    kind = type(value)
    if kind not in (dict, list, set):
        return value
    if id(value) not in copies:
        copies[id(value)] = twin = value.copy()
        if kind is not set:
            for key, item in value.items() if kind is dict else enumerate(value):
                twin[key] = copy_containers(item, copies)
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
        is_the_users = server is not None and server.initialized and not is_held(server)
        if not is_the_users:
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
    for toolset in tools:
        if is_open_elsewhere(getattr(getattr(toolset, "_mcp_server", None), "_client_task", None)):
            raise open_elsewhere()
    return [Borrowed(t, resources) if isinstance(t, llm.Toolset) else t for t in tools]
