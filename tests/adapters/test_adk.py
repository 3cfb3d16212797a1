import asyncio

import pytest

pytest.importorskip("google.adk")

from google.adk import Workflow
from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.tools import FunctionTool, ToolContext, exit_loop, google_search
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.genai import types

from agentsim import MockError, Simulator, adapt, call, mock_tools
from tests.adapters.kit import Script
from tests.adapters.kits import adk as kit
from tests.adapters.shop import FIND, outlast, outputs, replayed, results, unreachable

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_state_survives_a_fork_and_a_file(tmp_path):
    added = []

    def add(item: str, tool_context: ToolContext) -> str:
        added.append(item)
        tool_context.state["cart"].append(item)
        return "added"

    def show(tool_context: ToolContext) -> list:
        return tool_context.state["cart"]

    state = {"cart": ["pen"]}
    script = Script(call("add", item="cup"), "Added.", call("show"), "There.")
    agent = adapt(kit.agent(script, [add, show]), state=state)
    with Simulator(agent) as sim:
        assert sim.state == state
        sim.run("Add a cup.")
        assert sim.state == {"cart": ["pen", "cup"]}
        with sim.fork() as fork, replayed(sim, agent, tmp_path) as replay:
            for other in (fork, replay):
                other.run("Show it.")
                assert results(other) == [("added", "replay"), (["pen", "cup"], "real")]
    assert (added, state) == (["cup"], {"cart": ["pen"]})


def test_a_built_in_tool_is_listed_and_refused():
    agent = LlmAgent(name="search", model="gemini-2.5-flash", tools=[google_search])
    with Simulator(agent) as sim:
        assert unreachable(sim) == ["google_search"]
        with pytest.raises(MockError, match="provider"):
            sim.mocks[google_search] = "nothing"
    with pytest.raises(MockError, match="google_search"):
        Simulator(agent, allow_real=False)


def test_an_agent_tool_without_plugins_is_followed(shop):
    orders = kit.agent(Script(FIND, "Found."), shop.tools, "orders")
    script = Script(call("orders", request="Go."), "Done.")
    agent = kit.agent(script, [AgentTool(orders, include_plugins=False)])
    with Simulator(agent, allow_real=False) as sim:
        sim.run("Go.")
        assert ([(c.tool, c.depth) for c in sim.pending], shop.ran) == ([("find_order", 1)], [])


def test_a_single_turn_sub_agent_is_followed(shop):
    orders = kit.agent(Script(FIND, "Found."), shop.tools, "orders", mode="single_turn")
    agent = kit.agent(Script(call("orders", request="Go."), "Done."), sub_agents=[orders])
    with Simulator(agent) as sim, mock_tools(orders, {"find_order": "lost"}):
        sim.run("Go.")
        assert [(o.depth, o.source) for o in outputs(sim)] == [(1, "mock"), (0, "real")]


def test_parallel_agent_tools_share_a_toolset_that_closes_once():
    first_done = asyncio.Event()

    class Shared(BaseToolset):
        closed = 0

        async def get_tools(self, readonly_context=None):
            return [FunctionTool(self.use)]

        async def use(self, wait: bool) -> int:
            if wait:
                await first_done.wait()
            return self.closed

        async def close(self):
            self.closed += 1

    shared = Shared()
    quick = kit.agent(Script(call("use", wait=False), "Done."), [shared], "quick")
    slow = kit.agent(Script(call("use", wait=True), "Done."), [shared], "slow")
    script = Script([call("quick", request="Go."), call("slow", request="Go.")], "Done.")
    tools = [AgentTool(quick), AgentTool(slow)]
    agent = kit.agent(script, tools, after_tool_callback=lambda **_: first_done.set())
    with Simulator(agent) as sim:
        sim.run("Go.")
        assert [o.output for o in outputs(sim) if o.tool == "use"] == [0, 0]
    assert shared.closed == 1


def test_parallel_then_sequential_agents(shop):
    side_by_side = [kit.agent(Script(FIND, "Found."), shop.tools, name) for name in "ab"]
    steps = [
        ParallelAgent(name="both", sub_agents=side_by_side),
        kit.agent(Script("Done."), name="c"),
    ]
    with Simulator(SequentialAgent(name="pipeline", sub_agents=steps)) as sim:
        sim.say("Go.")
        assert [call.agent for call in sim.pending] == ["a", "b"]
        with mock_tools("b", {"find_order": "lost"}):
            sim.run()
        assert {o.agent: o.source for o in outputs(sim)} == {"a": "real", "b": "mock"}
        assert (sim.events[-1].agent, sim.status) == ("c", "idle")
        with sim.fork() as fork:
            assert fork.diff(sim).empty
    assert shop.ran == ["A17"]


def test_a_loop_ends_in_a_fork_too():
    worker = kit.agent(Script("Once.", call("exit_loop")), [exit_loop], "worker")
    with Simulator(LoopAgent(name="loop", sub_agents=[worker]), allow_real=False) as sim:
        sim.run("Go.")
        with sim.fork() as fork:
            assert (sim.status, fork.status) == ("idle", "idle")


def test_a_workflow(shop):
    orders = kit.agent(Script(FIND, "Found."), shop.tools, "orders")
    with Simulator(Workflow(name="flow", edges=[("START", orders)])) as sim:
        with mock_tools(orders, {"find_order": "lost"}):
            sim.run("Go.")
        assert (results(sim), sim.status) == ([("lost", "mock")], "idle")
    with Simulator(Workflow(name="flow", edges=[("START", FunctionTool(shop.refund))])) as sim:
        assert unreachable(sim) == ["refund"]


def test_callbacks_and_plugins_see_mocks(shop):
    class Recover(BasePlugin):
        async def on_tool_error_callback(self, *, error, **_):
            return {"recovered": str(error)}

    script = Script(FIND, call("refund", order_id="A17"), "Done.")
    agent = kit.agent(
        script,
        shop.tools,
        before_tool_callback=lambda tool, **_: {"no": "refunds"} if tool.name == "refund" else None,
    )
    with Simulator(App(name="shop", root_agent=agent, plugins=[Recover("recover")])) as sim:
        sim.mocks["find_order"] = OSError("down")
        sim.run("Go.")
        assert script.heard[-1][1:] == ["{'recovered': 'down'}", "{'no': 'refunds'}"]
        assert [o.output for o in outputs(sim)] == ["OSError: down", {"no": "refunds"}]


def test_a_thought_signature_comes_back_from_a_file(tmp_path):
    seen = []

    class Thinking(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            seen[:] = llm_request.contents
            part = types.Part(text="Hello.", thought_signature=b"\xff\x00signed")
            yield LlmResponse(content=types.Content(role="model", parts=[part]))

    agent = LlmAgent(name="support", model=Thinking(model="thinking"))
    with Simulator(agent) as sim:
        sim.run("Hi.")
    with replayed(sim, agent, tmp_path) as replay:
        replay.run("Bye.")
    assert seen[1].parts[0].thought_signature == b"\xff\x00signed"


def test_a_pause_uses_up_no_timeout(shop):
    orders = kit.agent(Script(FIND, "Found."), shop.tools, "orders", timeout=60)
    with Simulator(Workflow(name="flow", edges=[("START", orders)])) as sim:
        sim.say("Go.")
        outlast(60)
        sim.run()
        assert (sim.status, sim.events[-1].text) == ("idle", "Found.")


@pytest.mark.parametrize(
    ("options", "has_peer", "expected"),
    [
        ({}, False, {"front", "orders"}),
        ({"disallow_transfer_to_parent": True}, False, {"front"}),
        ({"disallow_transfer_to_parent": True}, True, {"front", "orders", "peer"}),
        (
            {"disallow_transfer_to_parent": True, "disallow_transfer_to_peers": True},
            True,
            {"front", "peer"},
        ),
    ],
)
def test_the_transfer_tool_is_listed_for_agents_that_have_a_target(options, has_peer, expected):
    peers = [LlmAgent(name="peer")] if has_peer else []
    front = LlmAgent(name="front", sub_agents=[LlmAgent(name="orders", **options), *peers])
    with Simulator(front) as sim:
        assert {tool.agent for tool in sim.tools if tool.name == "transfer_to_agent"} == expected
