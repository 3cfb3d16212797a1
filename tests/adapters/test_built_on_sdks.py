"""Libraries that have no adapter, and are stepped through the SDK that they use."""

import json

import pytest

from agentsim import MockError, Simulator, adapt
from tests.adapters.providers.server import KEY, StandIn
from tests.adapters.providers.wires import Says
from tests.adapters.shop import outputs, replayed

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class ByWhatItHasHeard(StandIn):
    """These libraries put a tool's result in a message's text."""

    def says(self, position, path, body):
        sent = json.dumps(body.get("messages") or body["input"])
        status = next((word for word in ("pending", "shipped") if f"is {word}" in sent), None)
        return self.script(status, body)


def find_order(order_id: str) -> str:
    """Look up an order.

    Args:
        order_id: Its number.
    """
    ran.append(order_id)
    return "It is pending"


ran = []


def smolagents(server):
    library = pytest.importorskip("smolagents")

    def script(status, body):
        if status is None:
            return Says(None, (("find_order", '{"order_id": "A17"}'),))
        return Says(None, (("final_answer", json.dumps({"answer": status})),))

    server.script = script
    model = library.OpenAIModel("a-model", api_base=server.url, api_key=KEY)
    agent = library.ToolCallingAgent([library.tool(find_order)], model, verbosity_level=0)
    return adapt(agent.run, tools=agent.tools)


def dspy(server, **engine):
    library = pytest.importorskip("dspy")

    def script(status, body):
        asked = {"name": "find_order", "args": {"order_id": "A17"}}
        asked = {"name": "submit", "args": {"answer": status}} if status else asked
        return Says(json.dumps({"next_thought": "Hm.", "tool_calls": {"tool_calls": [asked]}}))

    server.script = script
    options = {"api_base": server.url, "api_key": KEY, "cache": False, **engine}
    agent = library.ReAct("question -> answer", tools=[find_order])
    agent.set_lm(library.LM("openai/a-model", **options))
    return adapt(lambda text: agent(question=text).answer, tools=[find_order])


def dspy_on_litellm(server):
    return dspy(server, engine="litellm")


@pytest.fixture(params=[smolagents, dspy, dspy_on_litellm])
def make(request):
    ran.clear()
    with ByWhatItHasHeard(None) as server:
        yield lambda: request.param(server), server


def test_step_mock_fork_and_replay(make, tmp_path):
    make, server = make
    with Simulator(make()) as sim:
        sim.run("Where is A17?", until="find_order")
        assert ([call.arguments for call in sim.pending], ran) == ([{"order_id": "A17"}], [])
        sim.run()
        assert (sim.result, len(sim.model_calls)) == ("pending", len(server.take()))
        with sim.fork(before="find_order") as fork:
            assert (server.take(), fork.stale_replies) == ([], [])
            fork.mocks["find_order"] = "It is shipped"
            fork.run()
            assert (fork.result, outputs(fork)[0].source) == ("shipped", "mock")
        server.take()
        with replayed(sim, make(), tmp_path) as replay:
            assert (replay.result, replay.divergences, server.take()) == ("pending", [], [])
    assert ran == ["A17"]


def test_allow_real_off_holds_a_listed_tool(make):
    with Simulator(make[0](), allow_real=False) as sim:
        sim.run("Where is A17?")
        assert ([call.tool for call in sim.pending], ran) == (["find_order"], [])


def test_smolagents_fails_closed_when_no_tool_is_listed():
    ran.clear()
    with ByWhatItHasHeard(None) as server:
        sim = Simulator(smolagents(server).function, allow_real=False)
        with sim, pytest.raises(MockError, match="tools="):
            sim.run("Where is A17?")
    assert ran == []


def test_dspys_default_engine_is_held_in_an_async_program_too():
    library = pytest.importorskip("dspy")
    with StandIn([Says("Hello.")]) as server:

        async def main(text):
            model = library.LM("openai/a-model", api_base=server.url, api_key=KEY, cache=False)
            return str(await model.acall(text))

        with Simulator(main) as sim:
            sim.run("Hi.")
            with sim.fork() as fork:
                assert ("Hello." in sim.result, fork.result) == (True, sim.result)
        assert (len(sim.model_calls), len(server.take())) == (1, 1)
