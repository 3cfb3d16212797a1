"""An MCP server over stdio, whose answers say which process gave them."""

import os

from mcp.server.mcpserver import MCPServer

server = MCPServer("stock")


@server.tool()
def stock(item: str) -> str:
    """Count an item."""
    return f"3 {item} in process {os.getpid()}."


if __name__ == "__main__":
    server.run()
