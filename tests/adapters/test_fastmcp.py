"""FastMCP connections made on a loop that then waits for the simulator, as a notebook's does."""

import asyncio
import importlib
import re

import psutil
import pytest

from agentsim import Simulator, ToolsetError, call
from tests.adapters.kit import Script
from tests.adapters.shop import results
from tests.adapters.test_mcp_tools import pydantic_ai, transport

STOCK = call("stock", item="cups")


def kit_of(name):
    pytest.importorskip(name)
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
                assert fork.pending[0].chat.messages == sim._core.session.gate.chats[5].messages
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


def test_an_agent_that_is_open_on_the_notebooks_loop_is_refused_with_advice():
    agent = pydantic_ai(kit_of("pydantic_ai"), Script(STOCK, "Done."))

    async def cell():
        async with agent:
            with Simulator(agent) as sim, pytest.raises(ToolsetError, match='runner="nested"'):
                sim.run("How many cups?")

    asyncio.run(cell())


def test_a_server_that_only_checked_a_mock_ends_with_its_simulator():
    before = set(psutil.Process().children())
    with Simulator(pydantic_ai(kit_of("pydantic_ai"), Script(STOCK, "Done."))) as sim:
        sim.mocks["stock"] = "none"
        sim.run("How many cups?")
        assert len(set(psutil.Process().children()) - before) == 1
    assert set(psutil.Process().children()) <= before
