"""Calls that overlap on one toolset: a stand-in, and real MCP servers."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import Agent, ScriptedModel, Simulator, StateError, call
from agentsim.demos import StandInToolset, WaitingTool
from tests.kit import WAIT, outputs, wait_until
from tests.toolsets.parts import problems, start_job, worker


class StandInRig:
    def __init__(self):
        self.toolset = StandInToolset()
        self.wait_for, self.finish = self.toolset.tool.wait_for, self.toolset.tool.finish

    def opens_and_closes(self):
        return self.toolset.history.count("open"), self.toolset.history.count("close")


@pytest.fixture(params=["stand-in", "stdio", "http"])
def rig(request):
    if request.param == "stand-in":
        return StandInRig()
    return request.getfixturevalue(request.param)


def test_closing_one_simulator_leaves_the_others_call_alone(rig):
    agent = worker(rig.toolset)
    with Simulator(agent) as first, Simulator(agent) as second:
        start_job(first, "a")
        start_job(second, "b")
        rig.wait_for("a", "b")
        first.close()
        assert rig.opens_and_closes() == (1, 0)
        rig.finish("b")
        second.run()
        assert (second.events[-1].text, problems(second)) == ("b is done", [])
        assert (outputs(first), problems(first)) == ([], ["Cancelled before it ended."])
        assert rig.opens_and_closes() == (1, 0)
    assert rig.opens_and_closes() == (1, 1)


def test_the_first_of_parallel_sub_agents_to_finish_does_not_disturb_the_rest(rig):
    model = ScriptedModel([[call("worker", request=job) for job in "abc"], "all done"])
    agent = Agent(model, tools=[worker(rig.toolset).as_tool()])
    with ThreadPoolExecutor() as pool, Simulator(agent) as sim:
        running = pool.submit(sim.run, "go")
        rig.wait_for("a", "b", "c")
        rig.finish("b")
        wait_until(sim, lambda: len(outputs(sim)) == 2)
        assert [(e.tool, e.output) for e in outputs(sim)] == [
            ("work", "b is done"),
            ("worker", "b is done"),
        ]
        rig.finish("a")
        rig.finish("c")
        running.result(WAIT)
        assert (sim.events[-1].text, problems(sim)) == ("all done", [])
        assert [e.kind for e in sim.events if e.tool == "work"] == (
            ["function_call"] * 3 + ["function_call_output"] * 3
        )
        assert rig.opens_and_closes() == (1, 0)
    assert rig.opens_and_closes() == (1, 1)


def test_closing_by_hand_fails_the_call_that_is_running():
    toolset = StandInToolset()
    with Simulator(worker(toolset)) as sim:
        start_job(sim, "a")
        toolset.tool.wait_for("a")
        asyncio.run(toolset.close())
        sim.run()
    assert problems(sim) == ["ConnectionError: the toolset was closed while a was running"]


def test_a_waiting_tool_says_what_is_waiting():
    tool = WaitingTool()
    with Simulator(worker(tool)) as sim:
        start_job(sim, "a")
        tool.wait_for("a")
        with pytest.raises(StateError, match=r"'b' is not waiting. These are: \['a'\]"):
            tool.finish("b")
        with pytest.raises(StateError, match=r"These are waiting: \['a'\]"):
            tool.wait_for("b", timeout=0)
    assert tool.waiting == []
