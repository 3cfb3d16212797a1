import asyncio

import pytest

pytest.importorskip("pydantic_ai")

from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    CallDeferred,
    DeferredToolRequests,
    FunctionToolset,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    ThinkingPart,
    Tool,
    ToolCallPart,
    ToolReturn,
)
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.native_tools import WebSearchTool

from agentsim import MockError, Simulator, adapt, call, mock_tools
from tests.adapters.kit import Script
from tests.adapters.kits import pydantic_ai as kit
from tests.adapters.shop import FIND, errors, outlast, outputs, replayed, results, unreachable


def test_deps_and_a_model_come_through_adapt():
    def whoami(context: RunContext[str]) -> ToolReturn:
        return ToolReturn(context.deps, metadata="kept from the log")

    agent = Agent(tools=[whoami], deps_type=str)
    with Simulator(adapt(agent, deps="Ada", model=TestModel())) as sim:
        sim.run("Who am I?")
        assert results(sim) == [("Ada", "real")]
    assert agent.name is None


def test_a_native_tool_is_listed_and_refused():
    agent = Agent(TestModel(), capabilities=[NativeTool(WebSearchTool())])
    with Simulator(agent) as sim:
        assert unreachable(sim) == ["web_search"]
        with pytest.raises(MockError, match="provider runs it"):
            sim.mocks["web_search"] = "nothing"
    with pytest.raises(MockError, match="web_search"):
        Simulator(agent, allow_real=False)


def test_a_toolset_is_opened_to_check_a_mock(shop):
    toolset = FunctionToolset([shop.find_order]).prefixed("shop")
    script = Script(call("shop_find_order", order_id="A17"), "Done.")
    with Simulator(kit.agent(script, toolsets=[toolset])) as sim:
        sim.mocks["shop_find_order"] = "lost"
        sim.run("Go.")
        assert (results(sim), shop.ran) == ([("lost", "mock")], [])


def test_a_delegate_made_inside_a_tool_is_followed(shop):
    async def ask() -> str:
        return (await Agent(kit.model(Script(FIND, "Found.")), tools=shop.tools).run("Go.")).output

    with Simulator(kit.agent(Script(call("ask"), "Done."), [ask])) as sim:
        sim.run("Go.", until=lambda call: call.tool == "find_order")
        assert ([call.depth for call in sim.pending], shop.ran) == ([1], [])
        sim.mocks["find_order"] = "lost"
        sim.run()
        assert results(sim) == [("lost", "mock"), ("Found.", "real")]


def test_an_unnamed_delegate_keeps_its_name_in_a_fork(shop):
    helper = Agent(kit.model(Script(FIND, "Found.")), tools=[shop.find_order])

    async def ask() -> str:
        return (await helper.run("Go.")).output

    with Simulator(kit.agent(Script(call("ask"), "Done."), [ask])) as sim:
        with mock_tools(helper, {shop.find_order: "lost"}):
            sim.run("Go.")
        with sim.fork(before="find_order") as fork:
            assert [call.agent for call in fork.pending] == ["helper"]


@pytest.mark.parametrize(("own", "shared"), [(60, None), (None, 60)])
def test_a_pause_uses_up_no_timeout(shop, own, shared):
    ask = kit.as_tool(kit.agent(Script(FIND, "Found."), shop.tools, "orders"))
    script = Script(call("orders", request="Go."), "Done.")
    tool = Tool(ask.function, name="orders", timeout=own)
    agent = kit.agent(script, [tool], model_settings={"timeout": 60}, tool_timeout=shared)
    with Simulator(agent) as sim:
        sim.say("Go.")
        while sim.pending:
            outlast(60)
            sim.step()
        assert (sim.status, results(sim)[-1]) == ("idle", ("Found.", "real"))


def test_a_timeout_still_ends_a_running_tool():
    async def hang() -> None:
        await asyncio.Event().wait()

    script = Script(call("hang"), "Done.")
    with Simulator(kit.agent(script, [Tool(hang, timeout=0.01)])) as sim:
        sim.run("Go.")
        assert (outputs(sim)[0].is_error, script.last_heard) == (
            True,
            "Timed out after 0.01 seconds.",
        )


def test_a_mock_can_ask_for_a_retry(shop):
    script = Script(FIND, "Done.")
    with Simulator(kit.agent(script, shop.tools)) as sim:
        sim.mocks["find_order"] = ModelRetry("Use capitals.")
        sim.run("Go.")
        assert script.last_heard == "Use capitals."


def test_structured_output_is_logged():
    class Answer(BaseModel):
        status: str

    script = Script(call("final_result", status="lost"), call("final_result", status="found"))
    with Simulator(kit.agent(script, output_type=Answer)) as sim:
        sim.run("Go.")
        sim.run("Again.")
        assert [(o.tool, o.is_error) for o in outputs(sim)] == [("final_result", False)] * 2


def test_a_deferred_call_ends_the_turn_and_says_so():
    def find_order(order_id: str):
        raise CallDeferred

    agent = kit.agent(Script(FIND), [find_order], output_type=[str, DeferredToolRequests])
    with Simulator(agent) as sim:
        sim.run("Go.")
        assert "find_order, which waits for a result" in errors(sim)[0]


def test_thinking_comes_back_from_a_file(shop, tmp_path):
    seen = []

    def play(messages, info):
        seen[:] = messages
        if len(messages) > 1:
            return ModelResponse([TextPart("Done.")])
        thought = ThinkingPart("Hm.", signature="signed", provider_name="function")
        return ModelResponse([thought, ToolCallPart("find_order", {"order_id": "A17"})])

    agent = Agent(FunctionModel(play), tools=shop.tools)
    with Simulator(agent) as sim:
        sim.run("Go.")
    with replayed(sim, agent, tmp_path) as replay:
        replay.run("More.")
    assert (len(seen), seen[1].parts[0].signature) == (5, "signed")


def test_a_streaming_delegate(shop):
    helper = Agent(TestModel(custom_output_text="Found it."), tools=[shop.find_order])

    async def ask() -> str:
        async with helper.run_stream("Go.") as stream:
            return await stream.get_output()

    with Simulator(kit.agent(Script(call("ask"), "Done."), [ask])) as sim:
        sim.mocks["find_order"] = "lost"
        sim.run("Go.")
        assert results(sim) == [("lost", "mock"), ("Found it.", "real")]


def test_a_sweep_shows_a_cap_and_a_structured_answer(shop):
    from pydantic import BaseModel

    from agentsim import sweep

    class Status(BaseModel):
        status: str

    script = Script(FIND, call("final_result", status="pending"))
    agent, mocks = kit.agent(script, shop.tools, output_type=Status), {"find_order": [...]}
    options = {"allow_real": True, "progress": False}
    assert sweep(agent, "Go.", mocks, **options).reply[0] == '{"status": "pending"}'
    assert sweep(adapt(agent, **kit.capped(1)), "Go.", mocks, **options).outcome[0] == "capped"
