"""Real provider clients on a strict loopback server, which must accept a rebuilt history."""

import pytest

from agentsim import Simulator
from tests.adapters.shop import completion, replayed
from tests.models.loopback import Loopback


def pydantic_ai(client, tools):
    framework = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("loopback", provider=OpenAIProvider(openai_client=client))
    return framework.Agent(model, tools=tools)


def openai_agents(client, tools):
    agents = pytest.importorskip("agents")
    model = agents.OpenAIChatCompletionsModel("loopback", client)
    return agents.Agent("support", model=model, tools=[agents.function_tool(t) for t in tools])


@pytest.mark.parametrize("build", [pydantic_ai, openai_agents])
def test_a_replay_sends_the_provider_what_the_live_run_does(build, shop, tmp_path):
    openai = pytest.importorskip("openai")
    function = {"name": "find_order", "arguments": '{"order_id": "A17"}'}
    asks = completion(tool_calls=[{"id": "a", "type": "function", "function": function}])
    with Loopback() as server:
        server.script += [asks, *[completion(content="Pending.")] * 3]
        agent = build(openai.AsyncOpenAI(base_url=server.url, api_key="none"), shop.tools)
        with Simulator(agent) as sim:
            sim.run("Where is A17?")
            with replayed(sim, agent, tmp_path) as replay:
                replay.run("Thanks.")
            sim.run("Thanks.")
        server.shutdown()
    assert (sim.events[-1].input_tokens, replay.events[-1].text) == (9, "Pending.")
    assert (len(server.bodies), server.bodies[2]) == (4, server.bodies[3])
