"""MCP connections made on a loop that then waits for the simulator, as a notebook's does."""

import asyncio
import importlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import psutil
import pytest

from agentsim import Simulator, ToolsetError, call
from agentsim.runtime.loop import loop_thread
from tests.adapters.kit import KITS, Script
from tests.adapters.shop import results
from tests.adapters.test_mcp_tools import AGENTS, pydantic_ai, transport
from tests.conftest import ROOT
from tests.kit import WAIT

STOCK = call("stock", item="cups")


def kit_of(name):
    pytest.importorskip(KITS[name])
    pytest.importorskip("fastmcp")
    return importlib.import_module(f"tests.adapters.kits.{name}")


def server_of(text):
    return int(re.search(r"process (\d+)", str(text))[1])


def test_tools_listed_on_the_notebooks_loop_work_in_and_after_a_simulator():
    kit = kit_of("langchain")
    from langchain.mcp import MCPAdapter

    async def cell():
        where = transport()
        tools = await MCPAdapter(where).list_tools()
        with Simulator(kit.agent(Script(STOCK, STOCK, "Done."), tools)) as sim:
            sim.run("How many cups?")
            first, second = results(sim)
            assert first == second == (f"3 cups in process {server_of(first)}.", "real")
            with sim.fork(at=5) as fork:
                assert fork.pending[0].chat.messages == sim.request(5).messages
        assert not psutil.pid_exists(server_of(first))
        assert server_of(await tools[0].ainvoke({"item": "cups"})) != server_of(first)
        await where.disconnect()

    asyncio.run(cell())


def test_a_client_that_is_open_on_the_notebooks_loop_fails_its_call_with_advice():
    kit = kit_of("langchain")
    from langchain.mcp import MCPAdapter

    async def cell():
        async with MCPAdapter(transport()) as adapter:
            tools = await adapter.list_tools()
            with Simulator(kit.agent(Script(STOCK, "Done."), tools)) as sim:
                sim.run("How many cups?")
            assert 'runner="nested"' in results(sim)[0][0]
            assert "3 cups" in str(await tools[0].ainvoke({"item": "cups"}))

    asyncio.run(cell())


@asynccontextmanager
async def connected(framework, agent):
    if framework == "livekit":
        await agent.tools[0].setup()
        try:
            yield
        finally:
            await agent.tools[0].aclose()
    else:
        async with agent.mcp_servers[0] if framework == "openai_agents" else agent:
            yield


@pytest.mark.parametrize("framework", ["pydantic_ai", "openai_agents", "livekit"])
def test_an_agent_that_is_open_on_the_notebooks_loop_is_refused_with_advice(framework):
    agent = AGENTS[framework](kit_of(framework), Script(STOCK, "Done."))

    async def cell():
        async with connected(framework, agent):
            with Simulator(agent) as sim, pytest.raises(ToolsetError, match='runner="nested"'):
                sim.run("How many cups?")

    asyncio.run(cell())


@pytest.mark.parametrize("framework", ["pydantic_ai", "openai_agents", "livekit"])
def test_the_nested_runner_uses_the_users_connection_and_leaves_it_open(framework, kernel):
    kit_of(framework)
    code = f"""
import sys; sys.path.insert(0, {str(ROOT)!r})
sys.stderr = sys.__stderr__  # A server inherits it, and under pytest the kernel's is no file.
from tests.adapters.test_mcp_loops import *
agent = AGENTS[{framework!r}](kit_of({framework!r}), Script(STOCK, "Done."))
async with connected({framework!r}, agent):
    with Simulator(agent, runner="nested") as sim:
        sim.run("How many cups?")
    print("alive:", psutil.pid_exists(server_of(results(sim))))
"""
    assert kernel.run(code).endswith("alive: True")


def test_a_server_that_is_still_closing_is_connected_again():
    kit = kit_of("openai_agents")
    agent = AGENTS["openai_agents"](kit, Script(STOCK, "Done."))
    server, closing, go_on = agent.mcp_servers[0], threading.Event(), threading.Event()
    cleanup = server.cleanup

    async def slow_cleanup():
        closing.set()
        await asyncio.to_thread(go_on.wait)
        await cleanup()

    server.cleanup = slow_cleanup
    with Simulator(agent) as first, Simulator(agent) as second, ThreadPoolExecutor() as pool:
        first.run("How many cups?")
        pool.submit(first.close)
        assert closing.wait(WAIT)
        running = loop_thread().submit(second.arun("How many cups?"))
        for _ in range(10):  # The loop has then taken the turn as far as it can go.
            loop_thread().block(asyncio.sleep(0))
        go_on.set()
        running.future.result(WAIT)
        assert server_of(results(second)) != server_of(results(first))


def test_a_server_that_only_checked_a_mock_ends_with_its_simulator():
    before = set(psutil.Process().children())
    with Simulator(pydantic_ai(kit_of("pydantic_ai"), Script(STOCK, "Done."))) as sim:
        sim.mocks["stock"] = "none"
        sim.run("How many cups?")
        assert len(set(psutil.Process().children()) - before) == 1
    assert set(psutil.Process().children()) <= before
