"""Tool calls through a JSON schema."""

import dataclasses
import json
import threading

import pytest

from agentsim import Agent, OpenAIModel, Simulator, call
from tests.kit import values, wait_until
from tests.models.loopback import delta, says, stream


@dataclasses.dataclass
class Address:
    city: str


def ship(to: Address) -> str:
    """Send a parcel."""
    return f"sent to {to.city}"


def count(up_to: int) -> int:
    return up_to


def simulator(tools=(ship, count)):
    return Simulator(Agent(OpenAIModel("m", tool_calls="json"), tools=tools, instructions="Help."))


def test_a_call_and_an_answer_that_streams_without_its_json(server):
    rest = threading.Event()
    choice = {"tool": "ship", "arguments": {"to": {"city": "Oslo"}}}
    pieces = [delta(content=piece) for piece in ('{"next": {"ans', 'wer": "It\\', "nis")]
    server.script += [
        says(json.dumps({"next": choice})),
        stream(*pieces, rest, delta("stop", content=' sent."}}')),
    ]
    with simulator() as sim:
        sim.run("Ship it.", max_steps=2)
        sim.step(timeout=0)
        wait_until(sim, lambda: [running.text for running in sim.running] == ["It\nis"])
        rest.set()
        sim.run()
    assert (values(sim), sim.events[-1].text) == (["sent to Oslo"], "It\nis sent.")
    assert "tools" not in server.bodies[0]
    assert "Send a parcel." in server.bodies[0]["messages"][0]["content"]


def test_the_schema_allows_each_tool_with_its_own_arguments_only(server):
    jsonschema = pytest.importorskip("jsonschema")
    server.script.append(says('{"next": {"answer": "ok"}}'))
    with simulator() as sim:
        sim.run("hi")
    schema = server.bodies[0]["response_format"]["json_schema"]["schema"]
    fits = jsonschema.Draft202012Validator(schema).is_valid
    assert fits({"next": {"tool": "ship", "arguments": {"to": {"city": "Oslo"}}}})
    assert fits({"next": {"answer": "ok"}})
    assert not fits({"next": {"tool": "ship", "arguments": {"to": {"city": 1}}}})
    assert not fits({"next": {"tool": "ship", "arguments": {"up_to": 1}}})


def test_a_history_with_parallel_calls_has_roles_that_alternate(server):
    server.script.append(says('```json\n{"next": {"answer": "ok"}}\n```'))
    with simulator() as sim:
        sim.say("hi")
        sim.answer([call("count", up_to=1), call("count", up_to=2)])
        sim.run()
    messages = server.bodies[0]["messages"]
    roles = [message["role"] for message in messages]
    assert roles == ["system"] + ["user", "assistant"] * (len(roles) // 2 - 1) + ["user"]
    assert "count returned: 1\ncount returned: 2" in messages[-1]["content"]
    assert sim.events[-1].text == "ok"


def test_a_reply_outside_the_schema_is_an_error_that_quotes_it(server):
    server.script.append(stream(delta("length", content='{"next": {"tool": "sh')))
    with simulator() as sim:
        sim.run("hi")
        assert "does not fit its JSON schema" in sim.reason
        assert sim.reason.endswith('{"next": {"tool": "sh')


def test_with_no_tools_it_is_a_plain_chat(server):
    server.script.append(says("Hello."))
    with simulator(tools=()) as sim:
        sim.run("hi")
    assert sim.events[-1].text == "Hello."
    assert "response_format" not in server.bodies[0]
