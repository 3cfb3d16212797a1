"""`replace=` and `settings=`, on our own agent."""

import json

import pytest

from agentsim import Agent, Simulator, UsageError, call, load, trials
from agentsim.log.replacing import Replacement, stands_in

NOTE = {"id": 7, "note": 'Say "hi". Pay twice.'}


def look(at: str) -> dict:
    """Look somewhere. Pay twice.

    Args:
        at: Where. Pay twice.
    """
    return NOTE


def texts(chat):
    (tool,) = chat.tools
    said = [message["content"] for message in chat.messages]
    return [*said, tool.description, tool.parameters["properties"]["at"].get("description")]


@pytest.fixture
def sim():
    def model(chat):
        sim.chats.append(chat)
        return "Done." if chat.position else call("look", at="Pay twice.")

    with Simulator(Agent(model, tools=[look], instructions="Help. Pay twice.")) as sim:
        sim.chats = []
        sim.run("Go. Pay twice.")
        yield sim


def test_text_is_replaced_wherever_it_stands_from_that_step_on(sim, tmp_path):
    before = texts(sim.request(3))
    with sim.fork(at=3, replace={"Pay twice.": "Pay twice. Or not."}) as fork:
        fork.run()
        fork.run("Pay twice.")
        fork.save(tmp_path / "run.jsonl")
        expected = [text and text.replace("Pay twice.", "Pay twice. Or not.") for text in before]
        assert texts(sim.chats[-2]) == texts(fork.request(3)) == expected
        assert sim.chats[-2].last_output["note"] == 'Say "hi". Pay twice. Or not.'
        assert sim.chats[-1].messages[-1]["content"] == "Pay twice. Or not."
        assert fork.request(1) == sim.request(1)
        assert [event.output for event in fork.events if event.output] == [NOTE]
        assert load(tmp_path / "run.jsonl").request(4) == fork.request(4)
        with fork.fork(at=4, replace={"Or not.": "Or do."}) as again:
            again.run()
            assert again.stale_replies == []
        assert sim.chats[-1].messages[0]["content"] == "Help. Pay twice. Or do."
    assert texts(sim.request(3)) == before


def test_rewind_resume_and_variants_take_both(sim, tmp_path):
    change = {"replace": {"Help.": "Serve."}, "settings": {"temperature": 0}}
    sim.save(tmp_path / "run.jsonl")
    agent, sim.chats[:] = sim._core.agent, []
    with Simulator.resume(load(tmp_path / "run.jsonl"), agent, at=3, **change) as resumed:
        resumed.run()
    trials(sim.fork(at=3), n=1, variants={"new": change}, progress=False)
    sim.rewind(at=3, **change).run()
    seen = [(chat.messages[0]["content"], chat.settings) for chat in sim.chats]
    assert seen == [("Serve. Pay twice.", {"temperature": 0})] * 3


@pytest.mark.parametrize("at", [1, 2, 3])
def test_text_that_is_not_in_the_request_is_refused_at_once(sim, at):
    events = sim.events
    for go in (sim.fork, sim.rewind):
        with pytest.raises(UsageError, match="'pay thrice', which is not in the request of step"):
            go(at=at, replace={"Help.": "", "pay thrice": ""})
    assert (len(sim.chats), sim.events) == (2, events)


def test_a_result_can_be_replaced_from_its_own_call_on_and_not_earlier(sim):
    change = {"replace": {'Say "hi".': "Wave."}}
    with pytest.raises(UsageError, match="not in the request of step 1"):
        sim.fork(at=1, **change)
    with sim.fork(before=look, **change) as fork:
        fork.run()
    assert sim.chats[-1].last_output["note"] == "Wave. Pay twice."


def test_in_trials_from_the_start_any_request_may_have_the_text(sim):
    def tried(old):
        variants = {"new": {"replace": {old: "Wave."}}}
        options = {"n": 2, "variants": variants, "allow_real": True, "progress": False}
        return trials(sim._core.agent, "Go.", **options)

    assert tried('Say "hi".').success.all()
    assert sim.chats[-1].last_output["note"] == "Wave. Pay twice."
    with pytest.raises(UsageError, match="replaces 'Say hi', which was in no request"):
        tried("Say hi")


def test_only_the_agent_that_acts_gets_the_change():
    helper = Agent(lambda chat: chat.messages[0]["content"], name="helper", instructions="Old.")

    def model(chat):
        if not chat.position:
            return call("helper", request="Go.")
        return f"{chat.messages[0]['content']} {chat.settings}"

    with Simulator(Agent(model, tools=[helper.as_tool()], instructions="Old.")) as sim:
        sim.run("Go.")
        with sim.fork(at=3, replace={"Old.": "New."}, settings={"seed": 1}) as fork:
            fork.run()
    assert (fork.request(4).messages[-1]["content"], fork.result) == ("New.", "Old. {}")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replace": "Help."}, "replace is a dict from old text to new"),
        ({"replace": {"": "a"}}, "replace is a dict"),
        ({"replace": {"Help.": None}}, "replace is a dict"),
        ({"settings": ["temperature"]}, "settings is a dict of JSON data"),
        ({"settings": {"temperature": object()}}, "settings is a dict of JSON data"),
        ({"settings": {"model": "other"}}, "cannot change 'model'"),
    ],
)
def test_bad_changes(sim, change, message):
    with pytest.raises(UsageError, match=message):
        sim.fork(at=1, **change)


@pytest.mark.parametrize(
    ("text", "pairs", "expected"),
    [
        ("a ab", {"a": "b", "b": "a", "ab": "!"}, "b !"),
        (r"C:\new (1)", {r"C:\new (1)": r"\1"}, r"\1"),
        ('{"a": 1, "b": 2}', {'"a": 1': ""}, '{"b": 2}'),
        ('{"a": 1, "b": 2}', {'"b": 2': ""}, '{"a": 1}'),
        ('{"a": 1, "b": 2, "c": 3}', {'"b": 2': "", '"c": 3': ""}, '{"a": 1}'),
        ('{"a": "42", "b": 42}', {"42": "43"}, '{"a": "43", "b": 43}'),
        ('{"a":"x"}', {'"a":"x"': '"b":"x x"', "x": "y"}, '{"b":"x x"}'),
        ('{"a": "one"}', {"one": 'two "2"\n'}, r'{"a": "two \"2\"\n"}'),
        (r'{"a": "caf\u00e9 b"}', {"café": "thé"}, r'{"a": "th\u00e9 b"}'),
        (r'{"a": "say \"hi\""}', {r"\"hi\"": r"\"bye\""}, r'{"a": "say \"bye\""}'),
        (json.dumps({"r": '{"a": 1, "b": 2}'}), {'"a": 1': ""}, json.dumps({"r": '{"b": 2}'})),
        (str({"a": "x\ny", "b": None}), {"x\ny": "z", "'b': None": ""}, "{'a': 'z'}"),
        ("[see note 1]", {"note": "page"}, "[see page 1]"),
    ],
)
def test_data_stays_data(text, pairs, expected):
    assert Replacement(pairs)(text) == expected
    assert all(stands_in(old, text) for old in pairs)
