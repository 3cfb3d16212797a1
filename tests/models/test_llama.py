"""A real model on a real llama-server. Run it with `.ci/llama pytest tests/models`."""

import dataclasses
import json
import os

import pytest

from agentsim import (
    Agent,
    OpenAIModel,
    ScriptedModel,
    Simulator,
    ToolCall,
    adapt,
    call,
    from_logs,
    load,
    played_by,
    trials,
)
from tests.kit import outputs
from tests.suites.kit import imported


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


def test_a_plain_loop_on_the_sdk(model, tmp_path):
    import openai

    client = openai.OpenAI(base_url=os.environ["AGENTSIM_LLAMA_URL"], api_key="none")
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "find_order", "parameters": schema}}]

    def main(text):
        messages = [{"role": "user", "content": text}]
        while True:
            with client.chat.completions.create(
                model="smol",
                messages=messages,
                tools=tools,
                temperature=0,
                max_tokens=30,
                stream=True,
            ) as stream:
                deltas = [chunk.choices[0].delta for chunk in stream if chunk.choices]
            calls = [c.model_dump(exclude={"index"}) for d in deltas for c in d.tool_calls or ()]
            if not calls or len(messages) > 1:
                return "".join(delta.content or "" for delta in deltas)
            messages.append({"role": "assistant", "tool_calls": calls})
            for asked in calls:
                result = find_order(**json.loads(asked["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": asked["id"], "content": result})

    with Simulator(agent := adapt(main, tools=[find_order])) as sim:
        sim.mocks[find_order] = "shipped"
        sim.say("Where is order A17?")
        sim.answer(ToolCall("find_order", {"order_id": "A17"}))
        sim.run()
        sim.save(tmp_path / "run.jsonl")
        assert (sim.status, list(sim.model_calls.source)) == ("idle", ["manual", "real"])
        assert sim.result == sim.events[-1].text != ""
    with Simulator.replay(load(tmp_path / "run.jsonl"), agent=agent) as replay:
        replay.run()
        assert (replay.result, set(replay.model_calls.source)) == (sim.result, {"replay"})


def test_trials(model):
    results = trials(
        Agent(model(tool_calls="json"), tools=[find_order]),
        "Where is order A17?",
        n=2,
        mocks={find_order: {"status": "shipped"}},
        success=lambda run: "shipped" in run.result,
        progress=False,
    )
    assert (list(results.outcome), list(results.calls)) == (["passed"] * 2, [1, 1])
    assert (results.input_tokens > 0).all()


def test_a_program_gets_its_stream_as_it_is_and_again_in_a_fork(model):
    requests, url = pytest.importorskip("requests"), os.environ["AGENTSIM_LLAMA_URL"]

    def main(text):
        body = {"messages": [{"role": "user", "content": text}], "max_tokens": 8, "stream": True}
        with requests.post(f"{url}/chat/completions", json=body, stream=True) as response:
            return dict(response.headers), list(response.iter_lines())

    with Simulator(main) as sim:
        sim.run("Say hello.")
        with sim.fork() as fork:
            assert fork.result == sim.result
    chunks = [json.loads(line[6:]) for line in sim.result[1] if line.startswith(b"data: {")]
    said = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
    assert (sim.events[-1].text, "timings" in chunks[-1]) == (said, True)


def test_it_plays_a_tool(model):
    example = imported(("find_order", {"order_id": "B42"}, '{"status": "shipped"}'), "Done.")
    asked = call("find_order", order_id="A17")
    agent = Agent(ScriptedModel([asked, asked, "Done."]), tools=[find_order])
    with Simulator(agent) as sim:
        sim.mocks.update(
            from_logs(example, missing=played_by(model(max_tokens=12), examples=example))
        )
        sim.run("Where is order A17?")
        assert sim.status == "idle"
    first, second = outputs(sim)
    assert (first.made_up, bool(first.output), second.output) == (True, True, first.output)
    assert list(sim.model_calls.step) == [1, 3, 5]
