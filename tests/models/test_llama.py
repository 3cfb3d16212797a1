"""A real model on a real llama-server. Run it with `.ci/llama pytest tests/models`."""

import dataclasses
import os

import pytest

from agentsim import Agent, OpenAIModel, Simulator, ToolCall
from tests.kit import outputs


@pytest.fixture
def model():
    if not (url := os.environ.get("AGENTSIM_LLAMA_URL")):
        pytest.skip("needs a llama-server at AGENTSIM_LLAMA_URL, which .ci/llama starts")

    def make(tool_calls="native", max_tokens=60):
        options = {"temperature": 0, "max_tokens": max_tokens}
        return OpenAIModel("smol", base_url=url, tool_calls=tool_calls, options=options)

    return make


def find_order(order_id: str) -> dict:
    """Look up an order."""
    raise AssertionError("The mock answers in its place.")


def test_it_steps_through_a_tool_call_a_mock_and_a_final_reply(model):
    with Simulator(Agent(model(tool_calls="json"), tools=[find_order])) as sim:
        sim.say("Where is order A17?")
        sim.step()
        assert [(c.tool, c.arguments) for c in sim.pending] == [("find_order", {"order_id": "A17"})]
        sim.mocks[find_order] = {"status": "shipped"}
        sim.step()
        sim.step()
        assert sim.status == "idle"
    assert [event.source for event in outputs(sim)] == ["mock"]
    assert "shipped" in sim.events[-1].text
    assert sim.events[-1].input_tokens > sim.events[1].input_tokens > 0


@dataclasses.dataclass
class Address:
    city: str


@pytest.mark.parametrize("tool_calls", ["native", "json"])
def test_it_accepts_nested_schemas_and_a_history_with_broken_arguments(model, tool_calls):
    def ship(to: Address): ...

    brief = model(tool_calls, max_tokens=2)
    with Simulator(Agent(brief, tools=[ship])) as sim:
        sim.say("Ship it.")
        sim.answer(ToolCall("ship", '{"to'))
        sim.run(max_steps=2)
        if tool_calls == "json":  # Two tokens, but two of the grammar that the schema became.
            assert "It was: {" in sim.reason
        else:
            assert sim.events[-1].output_tokens == 2


def test_a_prompt_that_is_too_long_gives_the_servers_own_reason(model):
    with Simulator(Agent(model())) as sim:
        sim.run("word " * 5000)
        assert "HTTP 400" in sim.reason
        assert "context" in sim.reason
