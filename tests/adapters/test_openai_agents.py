import asyncio

import pytest

pytest.importorskip("agents")

from agents import (
    Agent,
    GuardrailFunctionOutput,
    ModelSettings,
    RunContextWrapper,
    Runner,
    WebSearchTool,
    function_tool,
    handoff,
    input_guardrail,
)
from agents.testing import ScriptedModel, assistant_message
from openai.types.responses import ResponseReasoningItem

from agentsim import MockError, Simulator, adapt, call
from tests.adapters.kit import Script
from tests.adapters.kits import openai_agents as kit
from tests.adapters.shop import FIND, outlast, outputs, replayed, results, unreachable


def test_the_context_comes_through_adapt():
    def whoami(wrapper: RunContextWrapper[str]) -> str:
        return wrapper.context

    with Simulator(adapt(kit.agent(Script(call("whoami"), "Hi."), [whoami]), context="Ada")) as sim:
        sim.run("Who am I?")
        assert results(sim) == [("Ada", "real")]


def test_a_hosted_tool_behind_a_handoff_is_listed_and_refused():
    agent = Agent("desk", handoffs=[handoff(Agent("research", tools=[WebSearchTool()]))])
    with Simulator(agent) as sim:
        assert unreachable(sim) == ["web_search"]
        with pytest.raises(MockError, match="no function tool"):
            sim.mocks["web_search"] = "nothing"
    with pytest.raises(MockError, match="web_search"):
        Simulator(agent, allow_real=False)


def test_a_pause_uses_up_no_timeout(shop):
    find = function_tool(shop.find_order, timeout=60)
    ask = kit.as_tool(kit.agent(Script(FIND, "Found."), [find], "orders"))
    ask.timeout_seconds = 60
    script = Script(call("orders", input="Go."), "Done.")
    with Simulator(kit.agent(script, [ask], model_settings=ModelSettings(timeout=60))) as sim:
        sim.say("Go.")
        while sim.pending:
            outlast(60)
            sim.step()
        assert results(sim) == [({"status": "pending"}, "real"), ("Found.", "real")]


def test_a_timeout_still_ends_a_running_tool():
    @function_tool(timeout=0.01)
    async def hang() -> None:
        await asyncio.Event().wait()

    script = Script(call("hang"), "Done.")
    with Simulator(kit.agent(script, [hang])) as sim:
        sim.run("Go.")
        assert outputs(sim)[0].is_error
        assert "timed out" in script.last_heard


def test_the_tools_own_handler_words_a_mocked_failure(shop):
    find = function_tool(shop.find_order, failure_error_function=lambda _, e: f"Oops: {e}")
    script = Script(FIND, "Done.")
    with Simulator(kit.agent(script, [find])) as sim:
        sim.mocks[find] = KeyError("A17")
        sim.run("Go.")
        assert script.last_heard == "Oops: 'A17'"


def test_a_mocked_handoff_does_not_happen():
    script = Script(kit.handoff_call("billing"), "I will do it myself.")
    transfer = handoff(kit.agent(Script(), name="billing"))
    with Simulator(kit.agent(script, handoffs=[transfer])) as sim:
        sim.mocks[transfer] = "Billing is closed."
        sim.run("Go.")
        assert (sim.events[-1].agent, script.last_heard) == ("support", "Billing is closed.")


@pytest.mark.parametrize("way", ["sync", "streamed"])
def test_a_run_inside_a_tool_is_followed(shop, way):
    orders = kit.agent(Script(FIND, "Found."), shop.tools, "orders")

    def sync() -> str:
        return Runner.run_sync(orders, "Go.").final_output

    async def streamed() -> str:
        result = Runner.run_streamed(orders, "Go.")
        async for _ in result.stream_events():
            pass
        return result.final_output

    with Simulator(kit.agent(Script(call(way), "Done."), [sync, streamed])) as sim:
        sim.mocks["find_order"] = "lost"
        sim.run("Go.")
        assert results(sim) == [("lost", "mock"), ("Found.", "real")]
        with sim.fork(before="find_order") as fork:
            fork.run()
            assert fork.diff(sim).empty


def test_a_guardrails_agent_runs_beside_the_agent(shop):
    checker = kit.agent(Script(FIND, "Fine."), shop.tools, "checker")

    @input_guardrail
    async def check(context, agent, text):
        return GuardrailFunctionOutput((await Runner.run(checker, text)).final_output, False)

    with Simulator(kit.agent(Script("Hello."), input_guardrails=[check])) as sim:
        sim.mocks["find_order"] = "lost"
        sim.run("Go.")
        assert [(o.agent, o.depth, o.source) for o in outputs(sim)] == [("checker", 0, "mock")]
        assert sim.status == "idle"


def test_reasoning_comes_back_from_a_file(tmp_path):
    thought = ResponseReasoningItem(id="rs", type="reasoning", summary=[], encrypted_content="key")
    model = ScriptedModel([[thought, assistant_message("Hello.")], [assistant_message("Bye.")]])
    agent = Agent("support", model=model)
    with Simulator(agent) as sim:
        sim.run("Hi.")
    with replayed(sim, agent, tmp_path) as replay:
        replay.run("Bye.")
    assert model.last_call.input[1]["encrypted_content"] == "key"


def test_a_key_is_needed_only_to_ask_the_model(shop, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_ADMIN_KEY", raising=False)
    with Simulator(Agent("support", tools=[function_tool(shop.find_order)])) as sim:
        sim.say("Go.")
        sim.answer(FIND)
        sim.run()
        assert (shop.ran, sim.status, "OPENAI_API_KEY" in sim.reason) == (["A17"], "failed", True)
        sim.answer("Done.")
        assert sim.status == "idle"


def test_a_run_stops_at_the_hosted_tool_of_an_agent_that_a_handoff_builds():
    inner = Script("Found on the web.")

    async def build(context, arguments):
        return kit.agent(inner, [WebSearchTool()], "research")

    later = handoff(Agent("research"))
    later.on_invoke_handoff = build
    agent = kit.agent(Script(call("transfer_to_research")), handoffs=[later])
    with Simulator(agent, allow_real=False) as sim:
        sim.run("Search.")
        assert (sim.status, inner.heard) == ("paused", [])
        assert "cannot hold back 'web_search'" in sim.reason
        with pytest.raises(MockError, match="web_search"):
            sim.step()
