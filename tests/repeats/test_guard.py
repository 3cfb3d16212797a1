"""The guard, through a running simulator, with the real tool's runs counted."""

import itertools

import pytest

from agentsim import (
    Agent,
    RepeatPolicy,
    Reply,
    ScriptedModel,
    Simulator,
    ToolCall,
    UsageError,
    call,
)
from agentsim.repeats.rules import Rule
from tests.kit import counted, of_kind, scripted, sources


def stubborn(*tools):
    return Agent(lambda chat: call("lookup", q=1), tools=tools)


def levels(run):
    found = of_kind(run, "repeat_detected")
    return [(e.repeat_count, e.repeat_level) for e in found if e.repeat_rule == "consecutive"]


def test_a_model_that_ignores_the_warnings_is_stopped_at_the_seventh_call(simulate):
    lookup, runs = counted()
    sim = simulate(stubborn(lookup))
    sim.run("go")
    assert (sim.status, sim.pending, len(runs)) == ("aborted", [], 2)
    assert levels(sim) == [(3, "warn"), (4, "warn"), (5, "warn"), (6, "warn"), (7, "abort")]
    assert len(of_kind(sim, "repeat_detected")) == 5
    assert sources(sim) == ["real"] * 2 + ["guard"] * 5
    sim.run("again")
    assert (sim.status, len(runs)) == ("aborted", 4)


def test_the_detection_is_logged_before_the_call_is_released(simulate):
    sim = simulate(stubborn(counted()[0]))
    sim.run("go", until="repeat")
    assert (sim.events[-1].kind, sim.pending[0].repeat.repeat_count) == ("repeat_detected", 3)
    sim.step()
    assert "repeating" in sim.pending[0].chat.last_output
    assert "Try something else" in sim.pending[0].chat.messages[-1]["content"]


def test_the_guard_answers_before_a_mock_and_after_a_person(simulate):
    mock, mock_runs = counted()
    sim = simulate(stubborn(counted()[0]))
    sim.mocks["lookup"] = mock
    sim.run("go", until="repeat")
    sim.answer("by hand")
    sim.run()
    assert (len(mock_runs), sources(sim)) == (2, ["mock", "mock", "manual"] + ["guard"] * 4)


def test_a_changing_output_is_no_excuse(simulate):
    ids = itertools.count()

    def lookup(q: int):
        return {"id": next(ids)}

    sim = simulate(stubborn(lookup))
    sim.run("go")
    assert (sim.status, next(ids)) == ("aborted", 2)


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ({"x": {"p": 1, "q": 2}, "y": 0}, {"y": 0, "x": {"q": 2, "p": 1}}, True),
        ({"x": 1}, '{ "x" : 1 }', True),
        ({"x": 1, "message": "a"}, {"x": 1, "message": "b"}, True),
        ({"x": 1}, {"x": 1, "message": "b"}, True),
        ({"message": "a"}, {"message": "b"}, False),
        ({"x": {"message": "a"}}, {"x": {"message": "b"}}, False),
        ({"x": 1}, {"x": "1"}, False),
        ({"x": 1}, {"x": True}, False),
        ({"x": [1, 2]}, {"x": [2, 1]}, False),
        ("{broken", "{broken", True),
        ("{broken", "{broken ", False),
    ],
)
def test_which_calls_are_the_same(simulate, a, b, same):
    calls = [ToolCall("lookup", arguments) for arguments in (a, a, b)]
    sim = simulate(scripted(*calls, "done", tools=[counted()[0]]))
    sim.run("go")
    assert levels(sim) == [(3, "warn")] * same


def test_the_reason_names_an_ignored_field_that_differed(simulate):
    calls = [call("lookup", q=1, message=text) for text in "aba"]
    sim = simulate(scripted(*calls, "done", tools=[counted()[0]]))
    sim.run("go")
    assert "'message' differed" in of_kind(sim, "repeat_detected")[0].text


def test_another_call_or_turn_resets_the_count_and_text_does_not(simulate):
    same, chatty = call("lookup"), Reply("Once more.", [call("lookup")])
    replies = [same, same, call("lookup", q=2), same, same, "end", same, chatty, chatty, "end"]
    sim = simulate(scripted(*replies, tools=[counted()[0]]))
    sim.run("one")
    assert levels(sim) == []
    sim.run("two")
    assert levels(sim) == [(3, "warn")]


def test_a_parallel_batch_is_counted_in_the_models_order(simulate):
    lookup, runs = counted()
    sim = simulate(scripted([call("lookup")] * 8, "never said", tools=[lookup]))
    sim.run("go")
    assert (sim.status, len(runs), len(sources(sim))) == ("aborted", 2, 8)


@pytest.mark.parametrize("own", [None, RepeatPolicy(threshold=6)])
def test_a_polled_tool_has_its_own_policy_and_the_others_stay_guarded(simulate, own):
    (poll, polls), (lookup, runs) = counted("poll"), counted()
    agent = scripted(*[call("poll")] * 5, *[call("lookup")] * 7, tools=[poll, lookup])
    sim = simulate(agent, repeats=RepeatPolicy(tools={"poll": own}))
    sim.run("go")
    assert (sim.status, len(polls), len(runs)) == ("aborted", 5, 2)
    assert {event.tool for event in of_kind(sim, "repeat_detected")} == {"lookup"}


@pytest.mark.parametrize(
    ("policy", "status", "ran", "detections"),
    [
        (None, "idle", 9, 0),
        (RepeatPolicy(enforce=False), "idle", 9, 7),
        (RepeatPolicy(threshold=2, soft_warnings=0), "aborted", 1, 1),
    ],
)
def test_other_policies(simulate, policy, status, ran, detections):
    lookup, runs = counted()
    sim = simulate(scripted(*[call("lookup")] * 9, "done", tools=[lookup]), repeats=policy)
    sim.run("go")
    assert (sim.status, len(runs), len(levels(sim))) == (status, ran, detections)


@pytest.mark.parametrize("options", [{"threshold": 1}, {"soft_warnings": -1}, {"tools": {"a": 3}}])
def test_mistaken_policies(options):
    with pytest.raises(UsageError):
        RepeatPolicy(**options)


def test_nothing_after_the_abort_runs(simulate):
    pay, payments = counted("pay")
    sim = simulate(scripted([*[call("lookup")] * 7, call("pay")], tools=[counted()[0], pay]))
    sim.run("go")
    fork = simulate.add(sim.fork(before=pay))
    fork.run()
    assert (sim.status, fork.status, payments) == ("aborted", "aborted", [])


def test_a_policy_for_a_mistyped_tool_logs_a_warning(caplog):
    def status():
        return "busy"

    agent = Agent(ScriptedModel([]), tools=[status])
    with Simulator(agent, repeats=RepeatPolicy(tools={status: None, "other": None})) as sim:
        assert caplog.messages == []
        sim.repeats = RepeatPolicy(tools={"staus": None})
    Simulator(agent, repeats=sim.repeats).close()
    warning = "The repeat policy names 'staus'. Did you mean 'status'?"
    assert caplog.messages == [warning] * 2


@pytest.mark.parametrize("hook", ["on_call", "on_output"])
def test_a_hook_that_is_set_on_a_rule_object_is_asked(hook):
    rule, asked = Rule(), []
    setattr(rule, hook, lambda seen, recent: asked.append(seen.tool))
    agent = Agent(ScriptedModel([call("status"), "Done."]), tools=[counted("status")[0]])
    with Simulator(agent, repeats=RepeatPolicy(rules=[rule])) as sim:
        sim.run("Go.")
    assert asked == ["status"]
