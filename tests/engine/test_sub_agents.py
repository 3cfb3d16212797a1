import asyncio

import pytest

from agentsim import Agent, MockError, ScriptedModel, call, mock_tools
from agentsim.runtime import stopwatch
from tests.kit import Latch, counted, of_kind, outputs, scripted, sources, values


def team(lookup, *requests, **as_tool):
    helper = scripted(call("lookup"), "found", tools=[lookup], name="helper")
    batch = [call("helper", request=request) for request in requests]
    root = scripted(
        batch, call("lookup"), "done", tools=[helper.as_tool(**as_tool), lookup], name="root"
    )
    return root, helper


def test_stepping_goes_into_a_sub_agent(either_runner):
    sim = either_runner(team(counted()[0], "find it")[0])
    sim.say("go")
    visited = []
    while sim.pending:
        visited.append((sim.pending[0].agent, sim.pending[0].tool, sim.pending[0].depth))
        sim.step()
    assert visited == [
        ("root", None, 0),
        ("root", "helper", 0),
        ("helper", None, 1),
        ("helper", "lookup", 1),
        ("helper", None, 1),
        ("root", None, 0),
        ("root", "lookup", 0),
        ("root", None, 0),
    ]
    assert {(e.depth, e.parent) for e in sim.events if e.agent == "helper"} == {(1, 2)}
    assert values(sim) == ["real", "found", "real"]


def test_a_sub_agent_sees_only_its_request(simulate):
    root, helper = team(counted()[0], "find it")
    assert helper.as_tool().parameters["required"] == ["request"]
    sim = simulate(root)
    sim.run("go", until=lambda c: c.agent == "helper")
    assert sim.pending[0].chat.messages == [{"role": "user", "content": "find it"}]


def test_parallel_siblings_do_not_trip_each_others_guard(simulate):
    lookup, runs = counted()
    sim = simulate(team(lookup, *"abcdefgh")[0])
    sim.run("go")
    assert (sim.status, len(runs)) == ("idle", 9)
    assert [e for e in of_kind(sim, "repeat_detected") if e.tool == "lookup"] == []


def test_an_abort_in_a_sub_agent_ends_the_turn_once_its_siblings_have_finished(simulate):
    def model(chat):
        return call("lookup") if chat.messages[0]["content"] == "loop" else "fine"

    helper = Agent(model, tools=[counted()[0]], name="helper")
    batch = [call("helper", request="loop"), call("helper", request="rest")]
    sim = simulate(scripted(batch, "next turn", tools=[helper.as_tool()]))
    sim.run("go")
    assert sim.status == "aborted"
    assert {(e.step, e.source) for e in outputs(sim) if not e.depth} == {(2, "guard"), (3, "real")}
    sim.run("again")
    assert (sim.status, sim.events[-1].text) == ("idle", "next turn")


def test_mocks_can_address_one_agents_tool(simulate):
    lookup, _ = counted()
    root, helper = team(lookup, "find it")

    def run_with(mocks):
        sim = simulate(root)
        sim.mocks.update(mocks)
        sim.run("go")
        return [e.agent for e in outputs(sim) if e.source == "mock"]

    assert run_with({lookup: 1}) == ["helper", "root"]
    assert run_with({"helper.lookup": 1}) == run_with({(helper, lookup): 1}) == ["helper"]
    assert run_with({helper: "the whole sub-agent"}) == ["root"]
    with mock_tools(helper, {lookup: 1}):
        assert run_with({}) == ["helper"]
    with mock_tools(root, {lookup: 1}):
        assert run_with({}) == ["root"]
    with pytest.raises(MockError, match="tool of the agent 'helper'"):
        mock_tools(scripted(tools=[helper.as_tool()]), {lookup: 1})


def test_a_sub_agent_needs_no_allow_real_but_its_tools_do(simulate):
    lookup, runs = counted()
    sim = simulate(team(lookup, "find it")[0], allow_real=False)
    sim.run("go")
    assert ([(c.agent, c.tool) for c in sim.pending], runs) == ([("helper", "lookup")], [])


def test_nesting_is_limited(simulate):
    agent = Agent(lambda chat: chat.last_output or call("agent", request="deeper"))
    agent.tools.append(agent.as_tool())
    sim = simulate(agent)
    sim.run("go")
    assert (sim.status, max(event.depth for event in sim.events)) == ("idle", 20)
    assert "nest at most 20 deep" in sim.events[-1].text


def test_a_pause_longer_than_the_timeout_does_no_harm(simulate, monkeypatch):
    sim = simulate(team(counted()[0], "find it", timeout=1000)[0])
    sim.run("go", until="lookup")
    clock = stopwatch.perf_counter
    monkeypatch.setattr(stopwatch, "perf_counter", lambda: clock() + 5000)
    gate = sim._core.session.gate
    assert gate.running[gate.calls[2]].watch._timer.cancelled()
    sim.run()
    [delegation] = [event for event in outputs(sim) if event.tool == "helper"]
    assert (delegation.output, delegation.duration < 1000) == ("found", True)


def test_a_sub_agents_timeout_cancels_the_call_inside_it(simulate):
    latch = Latch("lookup")
    sim = simulate(team(latch.tool, "find it", timeout=0.5)[0])
    sim.mocks["root.lookup"] = "mocked"
    sim.run("go")
    assert (sim.status, sources(sim)) == ("idle", ["real", "mock"])
    assert values(sim)[0].startswith("TimeoutError")
    assert latch.cancelled or not latch.started.is_set()
    fork = simulate.add(sim.fork())
    assert (fork.status, fork.diff(sim).empty) == ("idle", True)


def desks():
    billing = scripted("Billing here.", "Still billing.", name="billing", instructions="Bill.")
    return scripted(call("transfer_to_billing"), "Triage here.", name="triage", handoffs=[billing])


def test_a_handoff_passes_the_conversation_on_for_good(simulate):
    sim = simulate(desks(), allow_real=False)
    sim.run("one")
    sim.say("two")
    assert sim.pending[0].chat.messages[:2] == [
        {"role": "system", "content": "Bill."},
        {"role": "user", "content": "one"},
    ]
    sim.run()
    [handoff] = of_kind(sim, "agent_handoff")
    assert (handoff.agent, handoff.to_agent) == ("triage", "billing")
    assert [(e.agent, e.text) for e in sim.events if e.model_step and e.text] == [
        ("billing", "Billing here."),
        ("billing", "Still billing."),
    ]


def test_a_mocked_handoff_does_not_happen(simulate):
    sim = simulate(desks())
    sim.mocks["transfer_to_billing"] = ConnectionError("closed")
    sim.run("one")
    assert (sim.events[-1].text, of_kind(sim, "agent_handoff")) == ("Triage here.", [])
    assert simulate.add(sim.fork()).diff(sim).empty


def test_agents_that_share_a_script_take_turns_in_it(simulate):
    model = ScriptedModel([call("transfer_to_b"), call("transfer_to_a"), "back"])
    a, b = Agent(model, name="a"), Agent(model, name="b")
    a.handoffs.append(b)
    b.handoffs.append(a)
    sim = simulate(a)
    asyncio.run(sim.arun("go"))
    assert (sim.events[-1].agent, sim.events[-1].text) == ("a", "back")
