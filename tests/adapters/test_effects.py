"""On each framework and SDK: an honest program forks, and nothing outside happens twice."""

import asyncio
import datetime
import itertools
import logging
import random
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from agentsim import Simulator, adapt, call, load
from tests.adapters.kit import Script
from tests.adapters.providers.loops import STYLES, Loop
from tests.adapters.providers.pairs import PAIRS, only
from tests.adapters.shop import FIND, results
from tests.adapters.test_in_programs import FOUR, kit_of
from tests.forks.kit import HELLO, append, effects, lines, loop, ran, refused
from tests.transport.kit import saved
from tests.transport.server import Raw, Server

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*ran again for real")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tracer(monkeypatch):
    """It sends each span to a collector as it ends."""
    monkeypatch.setenv("OTEL_SDK_DISABLED", "false")
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    otlp = pytest.importorskip("opentelemetry.exporter.otlp.proto.http.trace_exporter")
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    with Server() as collector:
        collector.answer = lambda _: Raw([])
        exporter = otlp.OTLPSpanExporter(collector.url)
        (provider := sdk.TracerProvider()).add_span_processor(SimpleSpanProcessor(exporter))
        yield provider.get_tracer("shop")
        provider.shutdown()
    assert collector.seen


def honest(converse, tracer, today):
    """A program with all the habits that must not get it refused."""
    logger = logging.Logger("shop")

    def main(text):
        logger.handlers = [logging.FileHandler("shop.log"), logging.StreamHandler(sys.stdout)]
        start = time.perf_counter()
        logger.info("Starting %s.", random.randrange(2))
        with tracer.start_as_current_span("start"), tempfile.TemporaryDirectory() as folder:
            Path(folder, "notes").write_text(text)
            import lazily_imported  # noqa: F401
        said = converse(f"{text} It is {today[0]:%c}, and this is run {uuid.uuid4()}.")
        print(f"{today[0]:%A %d %B}: {said} It took {time.perf_counter() - start:.1f} s.")
        logger.handlers[0].close()
        append("report")
        return said

    return main


def check_honest(converse, tracer, monkeypatch, tools=()):
    Path("lazily_imported.py").write_text("print('Loading.'); open('cache', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "lazily_imported", raising=False)
    today = [datetime.datetime(2027, 1, 1, 9, 30)]
    with ran(main := adapt(honest(converse, tracer, today), tools=tools)) as sim:
        assert [Path(target).name for target in sim.effects.target] == ["report"]
        today[0] += datetime.timedelta(days=400, hours=5)
        last = int(sim.model_calls.step.iloc[-1])
        for fork in (sim.fork(at=last), Simulator.resume(load(saved(sim)), main, at=last)):
            with fork:
                fork.run()
                assert fork.result == sim.result
    assert lines("report") == 3


@only(*(name for name in PAIRS if not name.startswith("own")))
def test_an_honest_program_on_a_framework(pair, tracer, monkeypatch):
    def converse(text):  # The client starts up inside the program.
        return pair.kit.bare(pair.agent(), text)

    check_honest(converse, tracer, monkeypatch, pair.tools if pair.framework == "livekit" else ())


@pytest.mark.parametrize("wire", STYLES)
def test_an_honest_program_on_an_sdk(wire, server, shop, tracer, monkeypatch):
    pytest.importorskip(STYLES[wire].sdk)
    check_honest(
        lambda text: Loop(wire, server.url, "m", shop.tools).turn([], text), tracer, monkeypatch
    )


def test_a_tools_effect_is_at_its_step(kit):
    def pay() -> str:
        """Pay."""
        return append() or "paid"

    with ran(kit.agent(Script(call("pay"), "Paid."), [pay])) as sim, sim.fork() as fork:
        assert (effects(sim), effects(fork), lines()) == ([(2, "file")], [(2, "file")], 1)


@pytest.mark.parametrize("name", FOUR)
def test_a_mocked_function_is_mocked_inside_a_frameworks_tool(name):
    kit = kit_of(name)

    def pay() -> str:
        """Pay."""
        return append()

    agent = kit.agent(Script(call("pay"), "Paid."), [pay])
    with Simulator(adapt(lambda text: asyncio.run(kit.ask(agent, text)), tools=[append])) as sim:
        sim.mocks[append] = "mocked"
        sim.run("Go.")
        assert (results(sim), lines()) == ([("mocked", "mock"), ("mocked", "real")], 0)


@pytest.mark.parametrize("name", FOUR)
def test_what_a_framework_returns_to_a_program_is_compared_by_its_answer(name, shop):
    kit = kit_of(name)
    agent = kit.agent(Script(FIND, "Pending."), shop.tools)

    async def main(text):
        if name == "openai_agents":
            return await sys.modules["agents"].Runner.run(agent, text)
        if name == "langchain":
            return await agent.ainvoke({"messages": [("user", text)]})
        return await (agent.run(text) if name == "pydantic_ai" else kit.ask(agent, text))

    with ran(main) as sim, Simulator.resume(load(saved(sim)), main) as resumed:
        assert resumed.diff(sim).empty
        assert any(b"Pending." in line for line in saved(sim).splitlines() if b'"result"' in line)


@pytest.mark.parametrize("way", ["sync", "async", "in a pool"])
def test_a_graphs_node(way):
    kit = kit_of("langchain")
    posts = []
    hook = httpx.Client(
        transport=httpx.MockTransport(lambda r: posts.append(r) or httpx.Response(200))
    )

    def write():
        append() if way != "in a pool" else ThreadPoolExecutor().submit(append).result()

    async def awaited(state):
        write()

    graph = kit.StateGraph(kit.MessagesState)
    graph.add_node("notify", lambda state: hook.post("http://127.0.0.1:9") and None)
    graph.add_node("agent", kit.agent(Script("Hi.")))
    graph.add_node("save", awaited if way == "async" else lambda state: write())
    for edge in itertools.pairwise([kit.START, "notify", "agent", "save"]):
        graph.add_edge(*edge)
    with ran(graph.compile()) as sim:
        sim.fork(at=1).close()
        with refused("ledger"):
            sim.fork()
    assert (len(posts), lines()) == (1, 1)


def test_on_handoff():
    kit = kit_of("openai_agents")
    other = kit.agent(Script("", "Hello."), name="other")
    handoff = sys.modules["agents"].handoff(other, on_handoff=lambda context: append())
    with (
        ran(kit.handing_over(Script(kit.handoff_call("other")), handoff)) as sim,
        refused("ledger"),
    ):
        sim.fork()
    assert lines() == 1


def test_a_livekit_tool_that_awaits_a_task():
    kit = kit_of("livekit")
    from tests.adapters.test_livekit import AskName, in_order

    async def register():
        """Register."""
        append()
        return await AskName(instructions="Ask.")

    agent = kit.Support(instructions="Help.", tools=[kit.tool(register)])
    with ran(adapt(agent, llm=in_order(call("register"), "Your name?"))) as sim, refused("ledger"):
        sim.fork()
    assert lines() == 1


def test_a_program_may_open_an_mcp_server_but_calls_its_tool_once():
    mcp = pytest.importorskip("mcp")
    from tests.adapters.test_mcp_tools import SERVER

    async def main(text):
        async with mcp.Client(mcp.StdioServerParameters(**SERVER)) as client:
            await client.list_tools()
            said = loop(HELLO, text)
            await client.call_tool("stock", {"item": "tea"})
            return said

    with ran(main) as sim:
        assert effects(sim) == [(2, "connection")]
        sim.fork(at=1).close()
        with refused("MCP server, for its tool stock"):
            sim.fork()
