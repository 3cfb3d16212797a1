"""Each framework with a hooked name taken away. `test_unknown_versions.py` runs this."""

import asyncio
import importlib
import logging.handlers
from typing import TypedDict

import pytest

from agentsim import MockError, Simulator, adapt, call
from tests.adapters import test_providers
from tests.adapters.providers import models
from tests.adapters.providers.pairs import TEXTS, finish, only, played
from tests.adapters.providers.wires import Says
from tests.adapters.shop import errors, outputs, results, unreachable
from tests.adapters.test_mcp_tools import SERVER
from tests.adapters.unknown.renaming import rename

rename(
    {
        "pydantic_ai": r"(?:self\.|wrapped\.|def )iter(?=\()",
        "agents": r"\b_invoke_function_tool_with_metadata\b",
        "google.adk": r"\b_call_tool_async\b",
        "langgraph": r"\b_arun_one\b",
        "livekit.agents": r"\bperform_llm_inference\b",
    }
)
GONE = {
    "pydantic_ai": "Agent.iter",
    "openai_agents": "_invoke_function_tool_with_metadata",
    "adk": "_call_tool_async",
    "langchain": "ToolNode._arun_one",
    "livekit": "perform_llm_inference",
}
PAIRS = ["pydantic_ai-anthropic", "openai_agents-responses", "adk-gemini", "langchain-chat"]
four, five = only(*PAIRS), only(*PAIRS, "livekit-chat")
said = logging.handlers.BufferingHandler(10_000)
logging.getLogger("agentsim").addHandler(said)


@five
def test_it_says_once_what_is_lost_and_patches_nothing(pair):
    for _ in range(2):
        played(pair.agent()).close()
    (text,) = [r.getMessage() for r in said.buffer if GONE[pair.framework] in r.getMessage()]
    assert "stepped as programs" in text
    for patch in importlib.import_module(f"agentsim.adapters.{pair.framework}.patches").PATCHES:
        function = getattr(patch.owner, patch.name, None)
        while function is not None:
            cells = getattr(function, "__closure__", None) or ()
            assert function is not patch.hook
            assert not any(cell.cell_contents is patch.hook for cell in cells)
            function = getattr(function, "__wrapped__", None)


@five
def test_the_provider_cannot_tell(pair, server, tmp_path):
    test_providers.test_the_provider_cannot_tell(pair, server, tmp_path)


@five
def test_tools_are_held_mocked_and_not_run_again(pair, server, shop):
    with Simulator(pair.agent()) as sim:
        sim.mocks[shop.count_stock] = lambda item: f"no {item}"
        sim.say(TEXTS[0])
        assert ([(c.kind, c.agent) for c in sim.pending], server.take()) == (
            [("model", "support")],
            [],
        )
        sim.step()
        assert ([c.tool for c in sim.pending], shop.ran) == (["find_order", "count_stock"], [])
        finish(sim)
        pending = ({"status": "pending"}, "real")
        assert sorted(results(sim), key=str) == [("no café", "mock"), pending, pending]
        assert "You are welcome." in str(sim.result)
        with sim.fork() as fork:
            assert (fork.diff(sim).empty, shop.ran) == (True, ["A17", "B2"])


@five
def test_no_real_tool_runs_unless_allowed(pair, shop):
    with Simulator(pair.agent(), allow_real=False) as sim:
        sim.run(TEXTS[0])
        assert ([c.tool for c in sim.pending], shop.ran) == (["find_order", "count_stock"], [])


@five
def test_a_fork_with_another_models_name(pair, server):
    with played(pair.agent()) as sim, sim.fork(at=4, model="small") as fork:
        server.take()
        finish(fork)
    assert [body.get("model", "small") for body in server.take()] == ["small"] * 3
    assert pair.wire != "gemini" or "/small:" in server.path


@five
def test_a_mock_gets_the_models_arguments_without_the_frameworks_context(pair):
    module, name = {
        "pydantic_ai": ("pydantic_ai", "RunContext"),
        "openai_agents": ("agents", "RunContextWrapper"),
        "adk": ("google.adk.tools", "ToolContext"),
        "langchain": ("langchain.tools", "ToolRuntime"),
        "livekit": ("livekit.agents", "RunContext"),
    }[pair.framework]

    async def find_order(context: getattr(importlib.import_module(module), name), order_id: str):
        """Look up an order."""

    with Simulator(pair.kit.on(pair.model(), [find_order])) as sim:
        sim.mocks["find_order"] = lambda **given: given
        sim.say(TEXTS[0])
        sim.answer(call("find_order", order_id="A17"))
        sim.step()
        assert results(sim) == [({"order_id": "A17"}, "mock")]


@four
def test_the_tools_of_an_agent_that_a_program_runs_are_held(pair, shop):
    agent = pair.agent()
    with Simulator(lambda text: asyncio.run(pair.kit.ask(agent, text))) as sim:
        sim.mocks["find_order"] = "lost"
        sim.run(TEXTS[0])
        assert (sim.result, len(shop.ran)) == ("Both are pending.", 1)
        assert results(sim).count(("lost", "mock")) == 2


@four
def test_the_tools_of_a_sub_agent_are_held(pair, shop):
    inner = pair.kit.as_tool(pair.agent())
    if pair.framework == "adk":
        outer = pair.agent().clone({"name": "front", "tools": [inner]})
    elif pair.framework == "openai_agents":
        outer = pair.agent().clone(tools=[inner])
    else:
        outer = pair.kit.on(pair.model(), [inner])
    with Simulator(outer) as sim:
        sim.mocks["find_order"] = "lost"
        sim.say(TEXTS[0])
        sim.answer(call("support", **{pair.kit.REQUEST: "Find them."}))
        sim.step()
        assert [(c.kind, c.depth) for c in sim.pending] == [("model", 1)]
        sim.answer(call("find_order", order_id="A17"))
        sim.step()
        assert (results(sim), shop.ran) == ([("lost", "mock")], [])


@only("pydantic_ai-chat")
def test_a_models_failure_reaches_the_frameworks_fallback(pair, server):
    from pydantic_ai.models.fallback import FallbackModel

    server.outages = 1
    played(pair.agent(FallbackModel(pair.model(), pair.model()))).close()
    assert len(server.take()) == 5


@only("pydantic_ai-chat")
def test_a_toolset_with_no_functions_cannot_be_held_back(pair):
    from pydantic_ai.toolsets import ExternalToolset

    agent = adapt(pair.agent(), toolsets=[ExternalToolset([], id="bank")])
    with pytest.raises(MockError, match=r"cannot hold back 'bank'.*stepped as a program"):
        Simulator(agent, allow_real=False)


@only("openai_agents-chat")
def test_a_call_that_needs_an_approval_ends_the_turn_unanswered(pair, shop):
    agent = pair.agent()
    agent.tools[0].needs_approval = True
    with Simulator(agent) as sim:
        sim.say(TEXTS[0])
        sim.answer(call("find_order", order_id="A17"))
        sim.run()
        endings = [event.data for event in sim.events if event.kind == "error"]
        assert {"ending": "unanswered"} in endings
        assert (sim.status, shop.ran) == ("idle", [])


@only("langchain-chat")
def test_the_users_checkpointer_is_not_written_to(pair):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    saver = InMemorySaver()
    with played(create_agent(pair.model(), pair.tools, checkpointer=saver)) as sim:
        assert (len(sim.state["messages"]), dict(saver.storage)) == (9, {})


@only("livekit-chat")
def test_livekit_runs_copies_whose_methods_hand_over(pair, server, shop):
    from livekit.agents import Agent, function_tool

    class Billing(Agent):
        @function_tool
        async def pay(self, amount: int) -> str:
            shop.ran.append(amount)

    class Front(Agent):
        @function_tool
        async def to_billing(self):
            assert self.session.current_agent is self
            return Billing(instructions="Bill.")

    agent = Front(instructions="Help.")
    server.script[:] = [Says(None, (("to_billing", "{}"),))]
    with Simulator(adapt(agent, llm=models.livekit("chat", server.url))) as sim:
        sim.mocks["pay"] = lambda amount: amount
        sim.run(TEXTS[0])
        sim.say("Pay.")
        sim.answer(call("pay", amount=3))
        sim.step()
        assert (results(sim)[-1], errors(sim), shop.ran) == ((3, "mock"), [], [])
    assert agent.chat_ctx.items == []


@only("openai_agents-chat")
def test_an_mcp_server_is_connected_and_its_calls_are_marked(pair, server):
    from agents.mcp import MCPServerStdio

    stock = MCPServerStdio(SERVER, client_session_timeout_seconds=90)
    server.script[:] = [Says(None, (("stock", '{"item": "cups"}'),)), Says("Three.")]
    with Simulator(pair.agent(mcp_servers=[stock])) as sim:
        sim.run("How many cups?")
        (output,) = outputs(sim)
        assert (sim.result, "3 cups" in str(output.output)) == ("Three.", True)
        assert stock.name in unreachable(sim)


def test_a_graph_with_no_messages_starts_itself_and_resumes_an_interrupt():
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt

    graph = StateGraph(TypedDict("Count", {"count": int}))
    graph.add_node("add", lambda state: {"count": state["count"] + interrupt("How many?")})
    graph.add_edge(START, "add")
    with Simulator(adapt(graph.compile(InMemorySaver()), state={"count": 1})) as sim:
        sim.run()
        sim.run("2")
        assert sim.result == sim.state == {"count": 3}


@only("adk-gemini")
def test_an_adk_app_keeps_its_state(pair):
    from google.adk.apps import App

    app = App(name="shop", root_agent=pair.agent(output_key="said"))
    with played(adapt(app, state={"tier": "gold"})) as sim:
        assert sim.state == {"tier": "gold", "said": "You are welcome."}
        assert {source for _, source in results(sim)} == {"real"}
