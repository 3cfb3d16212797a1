"""Each framework's own MCP client, on a real server that two simulators share."""

import asyncio
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import agentsim
from agentsim import Simulator, call
from agentsim.runtime import session
from tests.adapters.kit import Script
from tests.adapters.shop import results
from tests.kit import WAIT, wait_until

SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}


def own(kit, script):
    return kit.agent(script, [agentsim.MCPToolset([SERVER["command"], *SERVER["args"]])])


def openai_agents(kit, script):
    from agents.mcp import MCPServerStdio

    return kit.agent(
        script, mcp_servers=[MCPServerStdio(SERVER, client_session_timeout_seconds=90)]
    )


def adk(kit, script):
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
    from mcp import StdioServerParameters

    where = StdioConnectionParams(server_params=StdioServerParameters(**SERVER), timeout=90)
    return kit.agent(script, [McpToolset(connection_params=where)])


def livekit(kit, script):
    from livekit.agents.llm.mcp import MCPServerStdio, MCPToolset

    server = MCPServerStdio(**SERVER, client_session_timeout_seconds=90)
    return kit.agent(script, [MCPToolset(id="stock", mcp_server=server)])


def transport():
    pytest.importorskip("fastmcp")
    from fastmcp.client.transports import StdioTransport

    return StdioTransport(**SERVER)


def pydantic_ai(kit, script):
    where = transport()
    from pydantic_ai.mcp import MCPToolset

    return kit.agent(script, toolsets=[MCPToolset(where, init_timeout=90)])


def langchain(kit, script):
    where = transport()
    from langchain.mcp import MCPAdapter

    return kit.agent(script, asyncio.run(MCPAdapter(where).list_tools()))


AGENTS = {
    make.__name__: make for make in (own, openai_agents, adk, livekit, pydantic_ai, langchain)
}


def stock_keeper(kit):
    pytest.importorskip("mcp")
    make = AGENTS[kit.__name__.rpartition(".")[2]]
    return make(kit, Script(call("stock", item="cups"), "Done."))


def test_mcp_tools(kit):
    agent = stock_keeper(kit)
    with Simulator(agent) as second:
        with Simulator(agent) as first:
            first.mocks["stock"] = "none"
            first.run("How many cups?")
            assert results(first) == [("none", "mock")]
            second.run("How many cups?", until="stock")
        second.run()
        ((output, source),) = results(second)
        assert (source, output.startswith("3 cups")) == ("real", True)
        server = psutil.Process(int(re.search(r"process (\d+)", output)[1]))
        assert second.effects[["step", "kind"]].values.tolist() == [[2, "connection"]]
        with second.fork() as fork:
            assert fork.diff(second).empty
    assert not server.is_running()


def test_stop_while_a_server_starts(kit, tmp_path, monkeypatch):
    hold = tmp_path / "hold"
    monkeypatch.setitem(SERVER, "args", [*SERVER["args"], str(hold)])
    monkeypatch.setattr(session, "CANCEL_GRACE", 0)
    agent = stock_keeper(kit)
    with (
        socket.create_server(("127.0.0.1", 0)) as door,
        ThreadPoolExecutor() as pool,
        Simulator(agent) as sim,
    ):
        door.settimeout(WAIT)
        hold.write_text(str(door.getsockname()[1]))
        running = pool.submit(sim.run, "How many cups?")
        with door.accept()[0]:
            sim.stop()
            running.result(WAIT)
            hold.unlink()
        wait_until(sim, lambda: sim.status != "running")
        assert (sim.status, results(sim)) == ("paused", [])
        sim.run()
        ((output, source),) = results(sim)
        assert (source, output.startswith("3 cups")) == ("real", True)
