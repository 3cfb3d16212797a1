"""The tools of an MCP server. Read `toolset` first.

Only `connection` and `transports` import the SDK.
"""

from agentsim.agents.mcp.toolset import MCPToolset

__all__ = ["MCPToolset"]
