"""Frameworks' agents that a program, or another framework's tool, runs."""

import asyncio
import importlib
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import Agent, ScriptedModel, Simulator, call
from tests.adapters.kit import KITS, Script
from tests.adapters.shop import FIND, outputs, replayed, results
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*ran again for real")
FOUR = ["pydantic_ai", "openai_agents", "adk", "langchain"]


def kit_of(name):
    pytest.importorskip(KITS[name])
    return importlib.import_module(f"tests.adapters.kits.{name}")


def gathered(asks):
    async def main(text):
        return await asyncio.gather(*(ask(text) for ask in asks))

    return main


def in_turn(asks):
    return lambda text: [asyncio.run(ask(text)) for ask in asks]


def in_threads(asks):
    def main(text):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda ask: asyncio.run(ask(text)), asks))

    return main


@pytest.mark.parametrize("way", [gathered, in_turn, in_threads])
@pytest.mark.parametrize("names", list(zip(FOUR, FOUR[1:] + FOUR[:1], strict=True)), ids="+".join)
def test_a_program_with_agents_of_two_frameworks(names, way, shop, tmp_path):
    first, second = map(kit_of, names)
    scripts = Script([FIND, call("count_stock", item="a")], "Found."), Script(FIND, "Also found.")
    finder = first.agent(scripts[0], shop.tools, "finder")
    checker = second.agent(scripts[1], shop.tools, "checker")
    main = way([lambda text: first.ask(finder, text), lambda text: second.ask(checker, text)])
    with Simulator(main) as sim:
        sim.mocks["checker.find_order"] = "mocked"
        sim.say("Go.")
        assert {c.agent for c in sim.pending} == {"finder", *["checker"] * (way is not in_turn)}
        sim.step(next(c for c in sim.pending if c.agent == "finder"))
        assert [c.tool for c in sim.pending if c.tool] == ["find_order", "count_stock"]
        sim.run()
        assert (sim.status, sim.result) == ("idle", ["Found.", "Also found."])
        assert sorted((e.agent, e.source) for e in outputs(sim)) == [
            ("checker", "mock"),
            *[("finder", "real")] * 2,
        ]
        for step in range(1, 8):
            heard = [len(script.heard) for script in scripts]
            with sim.fork(at=step) as fork:
                assert [len(script.heard) for script in scripts] == heard
                fork.run()
                assert (fork.result, fork.stale_replies) == (sim.result, [])
                assert fork.diff(sim).empty
        shop.ran.clear()
        with replayed(sim, main, tmp_path) as replay:
            assert (replay.result, replay.divergences, shop.ran) == (sim.result, [], [])


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize("name", FOUR)
def test_an_agent_inside_a_tool_of_another_kind(name, is_async, shop):
    kit = kit_of(name)
    inner = kit.agent(Script(FIND, "Pending."), shop.tools, "orders")

    async def awaited() -> str:
        return await kit.ask(inner, "Find A17.")

    def blocking() -> str:
        return asyncio.run(awaited())

    tool = awaited if is_async else blocking
    with Simulator(Agent(ScriptedModel([call(tool.__name__), "Done."]), tools=[tool])) as sim:
        sim.run("Go.", until=lambda pending: pending.tool == "find_order")
        assert [(c.agent, c.depth) for c in sim.pending] == [("orders", 1)]
        sim.answer("lost")
        sim.run()
        assert results(sim) == [("lost", "manual"), ("Pending.", "real")]


@pytest.mark.parametrize("name", FOUR)
def test_repeats_are_counted_for_each_run(name, shop):
    kit = kit_of(name)
    agent = kit.agent(Script(FIND, "Found."), shop.tools)
    with Simulator(in_turn([lambda text: kit.ask(agent, text)] * 4)) as sim:
        sim.run("Go.")
        assert (len(shop.ran), sim.findings) == (4, [])


@pytest.mark.parametrize("name", FOUR)
def test_a_framework_that_the_program_itself_imports(name):
    pytest.importorskip(KITS[name])
    script = f"""
    import asyncio, sys
    from agentsim import Simulator, call

    def main(text):
        from tests.adapters.kit import Script
        from tests.adapters.kits import {name} as kit

        def find_order() -> str:
            "Look up an order."

        agent = kit.agent(Script(call("find_order"), "Done."), [find_order])
        return asyncio.run(kit.ask(agent, text))

    sim = Simulator(main)
    sim.mocks["find_order"] = "mocked"
    assert {KITS[name]!r} not in sys.modules
    sim.run("Go.")
    print(sim.result, [event.source for event in sim.events if event.source])
    sim.say("It is left paused, and the process still ends.")
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.check_output(command, text=True, cwd=ROOT) == "Done. ['mock']\n"
