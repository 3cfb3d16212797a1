"""An MCP server over stdio, whose answers say which process gave them."""

import os
import socket
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("stock")


@server.tool()
def stock(item: str) -> str:
    """Count an item."""
    return f"3 {item} in process {os.getpid()}."


if __name__ == "__main__":
    # While the file that it is given exists, it starts only once the port named there hangs up.
    if sys.argv[1:] and (hold := Path(sys.argv[1])).exists():
        with socket.create_connection(("127.0.0.1", int(hold.read_text()))) as test:
            test.recv(1)
    server.run()
