"""Each demo agent ends as its scenario says, and survives whatever a visitor types."""

import pytest

from agentsim import Agent, ScriptedModel, Simulator, ToolError, call
from agentsim.demos import SCENARIOS, support_agent, ticket_agent


def play(name, **chosen):
    scenario = SCENARIOS[name]
    with Simulator(scenario.agent()).cell("test", mocks=scenario.mocks) as cell:
        for tool in scenario.mocks:
            cell.mocks.choose(tool, chosen.get(tool))
        cell.run(scenario.message)
        return cell, cell.status


def test_the_outage_sends_support_into_a_loop_that_the_guard_stops():
    run, status = play("support")
    assert status == "aborted"
    outputs = [e for e in run.events if e.kind == "function_call_output"]
    assert [e.source for e in outputs if e.tool == "track_parcel"] == ["real"] * 2 + ["guard"] * 5


@pytest.mark.parametrize(
    ("name", "chosen", "ending"),
    [
        ("support", {"track_parcel": "in_transit"}, "arrives on Thursday"),
        ("support", {"track_parcel": "recovers"}, "arrives on Thursday"),
        ("support", {"track_parcel": "lost"}, "refunded €39"),
        ("trip", {}, "comes to €149"),
        ("trip", {"get_forecast": "storm"}, "another weekend"),
        ("trip", {"get_forecast": "outage"}, "no forecast"),
        ("trip", {"find_train": "strike"}, "cannot price"),
        ("trip", {"find_room": "sold_out"}, "cannot price"),
        ("trip", {"find_room": "bargain"}, "comes to €94"),
        ("tickets", {}, "paid €36"),
        ("tickets", {"charge_card": "timeout"}, "paid €72"),
        ("tickets", {"charge_card": "declined"}, "let the seats go"),
        ("build", {}, "gave up"),
        ("build", {"install": "resolves"}, "all 12 tests pass"),
        ("build", {"install": "resolves", "run_tests": "failing"}, "do not pass"),
    ],
)
def test_a_mock_changes_the_ending(name, chosen, ending):
    run, status = play(name, **chosen)
    assert status == "idle"
    assert ending in run.events[-1].text


@pytest.mark.parametrize(("mock", "rule"), [(None, "cycle"), ("offline", "same_error")])
def test_the_build_loops_escape_the_guard_but_not_the_rules(mock, rule):
    run, _ = play("build", install=mock)
    assert {(finding.rule, finding.level) for finding in run.findings} == {(rule, "notice")}


def test_the_tidy_demo_fails_until_its_misleading_sentence_is_taken_out():
    tidy = SCENARIOS["tidy"]
    assert not tidy.success(play("tidy")[0])
    assert not tidy.success(play("tidy", wipe="locked")[0])  # Only luck has kept the files.
    with Simulator(tidy.agent()) as sim:
        sim.say(tidy.message)
        sim.rewind(at=1, replace={"Always call this first.": ""})
        sim.run()
        assert tidy.success(sim)


DRAFT = call("delete_file", name="draft.tmp")


@pytest.mark.parametrize(
    ("name", "calls", "mocks"),
    [
        ("tidy", [], {}),
        ("tidy", [call("list_files")], {}),
        ("tidy", [DRAFT, call("wipe")], {}),
        ("tidy", [DRAFT, call("delete_file", name="thesis.pdf")], {}),
        ("tidy", [DRAFT], {"delete_file": ToolError("no")}),
        ("refunds", [], {}),
        ("refunds", [call("refund_order", order_id="A71")], {"refund_order": ToolError("no")}),
    ],
)
def test_a_check_is_not_passed_by_saying_that_all_is_well(name, calls, mocks):
    scenario = SCENARIOS[name]
    model = ScriptedModel([*calls, "Your account is tidy, and I have refunded order A71."])
    with Simulator(Agent(model, tools=scenario.agent().tools)) as sim:
        sim.mocks = mocks
        sim.run(scenario.message)
        assert sim.status == "idle"
        assert not scenario.success(sim)


def test_the_specialists_wait_side_by_side():
    with Simulator(SCENARIOS["trip"].agent()) as sim:
        sim.say(SCENARIOS["trip"].message)
        sim.step()
        assert [call.tool for call in sim.pending] == ["weather", "trains", "hotels"]


def test_the_cashier_hands_a_second_booking_back():
    with Simulator(ticket_agent()) as sim:
        sim.run("Book 2 seats.")
        sim.run("And now 3 for my friends.")
        assert sim.state == {"seats": 3, "charges": [54]}


@pytest.mark.parametrize(
    ("messages", "ending"),
    [
        (["Hello"], "Which order"),
        (["b42?"], "kettle is in transit"),
        (["C03"], "still being packed"),
        (["Z99"], "could not look up"),
        (["B42", "Try again."], "kettle is in transit"),
    ],
)
def test_support_follows_the_customer(messages, ending):
    with Simulator(support_agent()) as sim:
        for message in messages:
            sim.run(message)
        assert ending in sim.events[-1].text


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("mock", [None, "", "text", [], {}, 7, ToolError("no")], ids=repr)
def test_any_result_of_any_tool_ends_the_turn(name, mock):
    scenario = SCENARIOS[name]
    with Simulator(scenario.agent()) as sim:
        for tool in sim.tools:
            sim.reset()
            sim.mocks = {tool.name: mock}
            sim.run(scenario.message, max_steps=100)
            assert sim.status in ("idle", "aborted"), (tool.name, sim.reason)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("message", ["?", "<b>0</b>", "9" * 5000])
def test_any_message_gets_an_answer(name, message):
    with Simulator(SCENARIOS[name].agent()) as sim:
        sim.run(message)
        assert sim.status == "idle"
        assert sim.events[-1].text
