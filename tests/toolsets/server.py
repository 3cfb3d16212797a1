"""A real MCP server: `server.py PORT [--http PORT] [--legacy] [--circle]`.

It reports to the test at PORT over a socket, a line for each thing that happens, and is told over
the same socket which jobs to finish. So a test need never poll or sleep.
"""

import asyncio
import base64
import collections
import json
import os
import signal
import socket
import subprocess
import sys

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.lowlevel.server import NotificationOptions
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.message import SessionMessage
from mcp.shared.subscriptions import ToolsListChanged

PAGE = 3
SCHEMA = {"type": "object", "properties": {"job": {"type": "string", "minLength": 1}}}
LEGACY = "--legacy" in sys.argv

control = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
names = ["work", "result", "refuse", "die", "hang", "grow", "secrets"]
finished = collections.defaultdict(asyncio.Event)
bus = InMemorySubscriptionBus()


def report(line):
    control.sendall(f"{line}\n".encode())


def text(words, **fields):
    return types.CallToolResult(content=[types.TextContent(type="text", text=words)], **fields)


async def list_tools(context, params):
    cursor = params and params.cursor
    start = 0 if cursor is None else int(cursor or PAGE)  # The second page's cursor is empty.
    report(f"page {start}")
    tools = [types.Tool(name=n, description=f"Does {n}.", input_schema=SCHEMA) for n in names]
    following = "0" if "--circle" in sys.argv else str(start + PAGE).replace("3", "")
    return types.ListToolsResult(
        tools=tools[start : start + PAGE],
        next_cursor=following if start + PAGE < len(names) else None,
        ttl_ms=0 if "--stale" in sys.argv else 3_600_000,
    )


def leave_a_child():
    """It shares our output, and so keeps that pipe open after we have gone."""
    child = subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()"])
    report(f"child {child.pid}")


async def call_tool(context, params):
    arguments = params.arguments or {}
    match params.name:
        case "work":
            report(f"started {arguments['job']}")
            await finished[arguments["job"]].wait()
            return text(f"{arguments['job']} is done")
        case "result":
            return types.CallToolResult.model_validate(arguments)
        case "refuse":
            raise MCPError(types.INVALID_PARAMS, "no such city")
        case "die":
            if "--http" not in sys.argv:
                leave_a_child()
            print("out of memory", os.environ.get("SERVICE_TOKEN", ""), file=sys.stderr, flush=True)
            os._exit(3)
        case "hang":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            leave_a_child()
            report("started hang")
            signal.pause()
        case "grow":
            names.append("grown")
            if "--stale" in sys.argv:
                return text("grew, and told nobody")
            if LEGACY:
                await context.session.send_tool_list_changed()
            await bus.publish(ToolsListChanged())
            return text("grew")
    seen = {name: os.environ.get(name) for name in ("SERVICE_TOKEN", "DATA_FOLDER")}
    if context.request is not None:
        seen = {"header": context.request.headers.get("authorization")}
    report(f"saw {base64.b64encode(json.dumps(seen).encode()).decode()}")
    return text(json.dumps(seen), structured_content=seen, is_error=arguments.get("fail", False))


async def obey():
    reader, _writer = await asyncio.open_connection(sock=control.dup())
    async for line in reader:
        finished[line.decode().strip()].set()


async def serve_http(server, port):
    import uvicorn

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        method = dict(scope.get("headers", ())).get(b"mcp-method")
        if scope.get("path") == "/locked" or (LEGACY and method == b"server/discover"):
            await send({"type": "http.response.start", "status": 401, "headers": []})
            return await send({"type": "http.response.body", "body": b""})
        if method == b"subscriptions/listen":  # It lasts as long as the client does.
            report("opened")
            try:
                return await inner(scope, receive, send)
            finally:
                report("closed")
        return await inner(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", port))
    report(f"port {listener.getsockname()[1]}")
    await uvicorn.Server(uvicorn.Config(app, log_level="critical")).serve([listener])


async def main():
    report(f"pid {os.getpid()}")
    server = Server(
        "test",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_subscriptions_listen=ListenHandler(bus),
    )
    obeying = asyncio.create_task(obey())
    if "--http" in sys.argv:
        await serve_http(server, int(sys.argv[sys.argv.index("--http") + 1]))
    else:
        report("opened")
        async with stdio_server() as (read, write):
            if LEGACY:  # Answer as a server does that has never heard of discovery.
                probe = (await read.receive()).message
                error = types.ErrorData(code=types.METHOD_NOT_FOUND, message="unknown")
                refusal = types.JSONRPCError(jsonrpc="2.0", id=probe.id, error=error)
                await write.send(SessionMessage(refusal))
            options = server.create_initialization_options(NotificationOptions(tools_changed=True))
            await server.run(read, write, options)
        report("closed")
    obeying.cancel()


asyncio.run(main())
