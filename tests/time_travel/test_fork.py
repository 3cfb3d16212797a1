import pytest

from agentsim import (
    Agent,
    DivergenceError,
    RepeatPolicy,
    StateError,
    ToolContext,
    UsageError,
    call,
    tool,
)
from tests.kit import Latch, counted, of_kind, outputs, scripted, sources, values


def shop():
    find, runs = counted("find", "pending")

    def model(chat):
        if chat.messages[-1]["role"] == "user":
            return call("find", order=chat.messages[-1]["content"])
        return f"It is {chat.last_output}."

    return Agent(model, tools=[find]), runs


@pytest.fixture
def two_turns(simulate):
    agent, runs = shop()
    sim = simulate(agent)
    sim.run("A")
    sim.run("B")
    runs.clear()
    return sim, runs


def test_what_if_a_tool_had_said_something_else(two_turns):
    sim, runs = two_turns
    with sim.fork(before="find") as fork:
        fork.mocks["find"] = "shipped"
        fork.run()
    assert (fork.events[-1].text, fork.events[-1].turn, runs) == ("It is shipped.", 1, [])
    assert (dict(sim.mocks), sim.status) == ({}, "idle")
    sim.run("C")
    assert runs == [{"order": "C"}]


def test_the_prefix_is_marked_as_replayed_and_keeps_its_times(two_turns):
    sim, _ = two_turns
    with sim.fork(at=sim.timeline.step.iloc[-1]) as fork:
        assert [(e.source, e.recorded_source) for e in outputs(fork)] == [("replay", "real")] * 2
        assert [(e.time, e.duration) for e in fork.events] == [
            (e.time, e.duration) for e in sim.events[:-1]
        ]


def test_a_fork_has_its_own_copy_of_every_scope(two_turns):
    sim, _ = two_turns
    sim.mocks["find"] = "simulator"
    cell = sim.cell("a", mocks={"find": "cell"})
    with cell.fork(before="find") as fork:
        cell.mocks["find"] = "changed later"
        fork.run()
        assert values(fork) == ["cell"]
    with sim.fork(before="find") as fork:
        sim.mocks.clear()
        fork.run()
        assert (values(fork), dict(fork.cell("a").mocks)) == (
            ["simulator"],
            {"find": "changed later"},
        )


def test_a_rewind_keeps_the_branch_that_it_leaves(two_turns):
    sim, runs = two_turns
    original = sim.events
    sim.rewind(at=5).answer("lost")
    sim.run()
    assert [branch.events for branch in sim.branches] == [original]
    sim.rewind(branch=sim.branches[0])
    assert (sim.diff(sim.branches[0]).empty, runs) == (True, [])
    assert sim.branches[1].events[-1].text == "It is lost."


def test_going_back_and_forth_piles_up_no_branches(two_turns):
    sim, _ = two_turns
    for step in (5, 4, 2):
        sim.rewind(at=step)
    sim.rewind(at=6, branch=sim.branches[0])
    assert (len(sim.branches), sim.pending[0].step) == (1, 6)


def test_reset_starts_again_and_loses_nothing(two_turns):
    sim, _ = two_turns
    sim.mocks["find"] = "kept"
    sim.reset()
    assert (sim.status, sim.events, len(sim.branches[0].events)) == ("idle", (), 8)
    sim.run("C")
    assert (values(sim), sim.events[0].step) == (["kept"], 1)


def test_arguments_can_be_edited_on_the_way(two_turns):
    sim, runs = two_turns
    sim.rewind(before="find", arguments={"order": "Z"})
    assert sim.pending[0].arguments == {"order": "Z"}
    sim.edit({"order": "Y"})
    sim.step()
    assert runs == [{"order": "Y"}]
    assert (
        sim.pending[0].chat.messages[1]["tool_calls"][0]["function"]["arguments"]
        == '{"order": "Y"}'
    )


def test_editing_one_call_of_a_batch_keeps_what_its_siblings_did(simulate):
    lookup, runs = counted()
    sim = simulate(scripted([call("lookup", n=1), call("lookup", n=2)], "done", tools=[lookup]))
    sim.run("go", until=lookup)
    sim.step(sim.pending[1])
    sim.edit({"n": 3})
    sim.run()
    assert runs == [{"n": 2}, {"n": 3}]


def test_an_earlier_message_can_be_edited_and_the_later_ones_kept(two_turns):
    sim, runs = two_turns
    with sim.fork(at=2, message="Z", later_messages=True) as fork:
        fork.run()
    assert runs == [{"order": "Z"}, {"order": "B"}]


def test_after_a_rewind_the_siblings_of_a_mocked_call_are_still_answered(simulate):
    (a, _), (b, b_runs), (c, c_runs) = counted("a"), counted("b"), counted("c")
    sim = simulate(scripted([call("b"), call("a"), call("c")], "done", tools=[a, b, c]))
    sim.run("go")
    sim.rewind(before=a)
    sim.mocks[a] = "mocked"
    sim.run()
    assert (sources(sim), sim.status) == (["replay", "mock", "real"], "idle")
    assert (len(b_runs), len(c_runs)) == (1, 2)


def test_state_is_restored_and_a_tool_can_opt_into_running_again(simulate):
    connections = []

    def add(item: str, context: ToolContext):
        context.state.setdefault("cart", []).append(item)
        context.state.pop("empty", None)
        return len(context.state["cart"])

    @tool(rerun=True)
    def connect(context: ToolContext):
        connections.append(1)
        context.state["empty"] = True
        return len(connections)

    batch = [call("add", item="tea"), call("add", item="jam")]
    sim = simulate(
        scripted(call("connect"), batch, call("add", item="rye"), "ok", tools=[add, connect])
    )
    sim.run("go")
    assert (sim.state, values(sim)) == ({"cart": ["tea", "jam", "rye"]}, [1, 1, 2, 3])
    assert "context" not in sim.request(1).tools[0].parameters["properties"]
    assert sim.rewind(at=5).state == {"cart": ["tea"]}
    assert (sim.rewind(at=4).state, len(connections), values(sim)) == ({"empty": True}, 3, [1])


def test_state_must_be_json(simulate):
    def keep(context: ToolContext):
        context.state["seen"] = {1}

    sim = simulate(scripted(call("keep"), "ok", tools=[keep]))
    sim.run("go")
    assert (sim.state, "must be JSON data" in values(sim)[0]) == ({}, True)


def test_a_fork_keeps_counting_repeats_and_the_past_outlives_a_new_policy(simulate):
    lookup, runs = counted()
    sim = simulate(Agent(lambda chat: call("lookup"), tools=[lookup]))
    sim.run("go", max_steps=8)
    sim.repeats = RepeatPolicy(threshold=6, soft_warnings=0)
    fork = simulate.add(sim.fork())
    fork.run()
    assert [(e.repeat_count, e.repeat_level) for e in of_kind(fork, "repeat_detected")] == [
        *((3, "warn"), (4, "warn"), (6, "abort"))
    ]
    assert len(runs) == 3


def test_a_running_or_closed_simulator_can_be_forked(simulate):
    latch = Latch()
    sim = simulate(scripted(call("slow"), "done", tools=[latch.tool]))
    sim.run("go", until="slow")
    sim.step(timeout=0)
    with sim.fork() as fork:
        assert (fork.pending[0].tool, sim.status) == ("slow", "running")
    assert not latch.cancelled
    sim.close()
    assert simulate.add(sim.fork()).pending[0].tool == "slow"
    with pytest.raises(StateError):
        sim.rewind(at=1)


def test_an_agent_that_has_changed_is_an_error_and_never_a_live_call(simulate):
    lookup, runs = counted()
    helper = scripted(call("lookup"), "found", tools=[lookup], name="helper")
    sim = simulate(scripted(call("helper", request="x"), "done", tools=[helper.as_tool()]))
    sim.run("go")
    helper.name, before = "renamed", sim.events
    with pytest.raises(DivergenceError, match=r"(?s)expected: .*'helper'.*got: .*'renamed'"):
        sim.rewind(at=6)
    assert (sim.events, sim.status, len(runs)) == (before, "idle", 1)


@pytest.mark.parametrize(
    ("where", "says"),
    [
        ({"at": 99}, "no step 99"),
        ({"at": 0}, "no step 0"),
        ({"at": "find"}, "use before="),
        ({"before": "fnd"}, "Did you mean 'find'"),
        ({"at": 1, "before": "find"}, "not both"),
        ({"at": 1, "arguments": {}}, "step 1 is none"),
        ({"branch": 0}, "sim.branches"),
    ],
)
def test_a_mistaken_destination_changes_nothing(two_turns, where, says):
    sim, _ = two_turns
    for travel in (sim.fork, sim.rewind):
        with pytest.raises(UsageError, match=says):
            travel(**where)
    assert (len(sim.events), sim.branches) == (8, ())


def test_calls_stepped_out_of_order_are_not_applied_twice(simulate):
    def add(item: str, context: ToolContext):
        context.state.setdefault("cart", []).append(item)

    sim = simulate(scripted([call("add", item="tea"), call("add", item="jam")], "ok", tools=[add]))
    sim.run("go", until=add)
    sim.step(3)
    sim.run()
    sim.rewind(at=3)
    assert (sim.state, [c.step for c in sim.pending]) == ({}, [2, 3])
    sim.run()
    assert sim.state == {"cart": ["tea", "jam"]}


def test_a_tool_does_not_run_again_while_it_is_mocked_or_real_tools_are_off(simulate):
    connect, runs = counted("connect")
    sim = simulate(scripted(call("connect"), "ok", tools=[tool(connect, rerun=True)]))
    sim.run("go")
    sim.cell("a", mocks={connect: 1}).fork().close()
    sim.allow_real = False
    sim.rewind()
    assert len(runs) == 1


def test_an_edit_leaves_the_past_and_the_breakpoint_as_they_were(two_turns):
    sim, _ = two_turns
    sim.run("C", until="find")
    sim.edit({"order": "D"})
    sim.run(until="find")
    assert (sim.status, sources(sim)) == ("idle", ["real"] * 3)


def test_a_fork_at_the_present_keeps_the_messages_still_to_come(two_turns):
    sim, _ = two_turns
    with sim.fork(at=2, later_messages=True) as first, first.fork() as second:
        second.run()
        assert second.diff(sim).empty
