import pytest

from agentsim import (
    Agent,
    DivergenceError,
    Simulator,
    StateError,
    UsageError,
    call,
    load,
    load_all,
    mock_tools,
)
from agentsim.log.events import origin
from tests.kit import Latch, counted, of_kind, outputs, scripted, sources, values


def shop(result="pending", name="agent"):
    (find, finds), (price, _), asked = counted("find", result), counted("price", 5), []

    def model(chat):
        asked.append(chat)
        if chat.messages[-1]["role"] == "user":
            return [call("price"), call("find", order=chat.messages[-1]["content"])]
        return f"It is {chat.last_output}."

    return Agent(model, tools=[find, price], name=name), finds, asked


@pytest.fixture
def recording(tmp_path):
    with Simulator(shop()[0]) as sim:
        sim.run("A")
        sim.run("B")
        sim.save(tmp_path / "run.jsonl")
    return load(tmp_path / "run.jsonl")


def test_a_recording_steps_to_its_end_by_itself(simulate, recording):
    sim, steps = simulate.replay(recording), 0
    while sim.pending:
        sim.step()
        steps += 1
    assert (steps, sim.status, set(sources(sim))) == (8, "idle", {"replay"})
    assert sim.diff(recording).empty
    with pytest.raises(StateError, match="model= or agent="):
        sim.say("C")
    sim.reset()
    assert sim.pending[0].step == 1


def test_a_changed_result_diverges_and_says_how(simulate, recording):
    sim = simulate.replay(recording)
    sim.mocks["price"] = 6
    sim.run()
    assert (sim.status, sim.pending, sources(sim)) == ("diverged", [], ["mock", "replay"])
    [divergence] = sim.divergences
    assert (divergence.step, divergence.expected, divergence.got) == (2, 5, 6)
    assert "the output of price" in sim.reason
    for command in (sim.step, sim.run, lambda: sim.say("C")):
        with pytest.raises(DivergenceError, match=r"Expected: 5\. Got: 6"):
            command()
    assert simulate.add(sim.fork()).status == "diverged"
    sim.mocks.clear()
    sim.rewind(before="price").run()
    assert (sim.status, sim.diff(recording).empty) == ("idle", True)


def test_a_mock_that_changes_nothing_does_not_diverge(simulate, recording):
    sim = simulate.replay(recording)
    sim.mocks["price"] = 5
    sim.run()
    assert (sim.status, sources(sim)) == ("idle", ["mock", "replay"] * 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda sim: sim.answer("Something else."),
        lambda sim: sim.rewind(at=1, message="Z"),
        lambda sim: (sim.step(), sim.edit({"order": "Z"}, "find")),
    ],
)
def test_other_changes_diverge_too(simulate, recording, change):
    sim = simulate.replay(recording)
    change(sim)
    assert (sim.status, len(sim.divergences)) == ("diverged", 1)


def test_a_model_carries_on_with_the_recorded_tools(simulate, recording):
    agent, finds, asked = shop()
    sim = simulate.replay(recording, model=agent.model)
    sim.run(until="find")
    sim.answer("lost", "find")
    sim.run()
    replies = [event.text for event in of_kind(sim, "message")]
    assert (replies, len(asked), finds) == (["A", "It is lost.", "B", "It is pending."], 3, [])
    sim.run("C")
    assert (sim.status, sim.pending[0].arguments) == ("paused", {"order": "C"})
    assert "no real tool" in sim.reason


def test_an_agent_resumes_a_saved_run(simulate, recording):
    agent, finds, asked = shop("shipped", name="renamed")
    sim = simulate.replay(recording, agent=agent)
    sim.run()
    assert (sim.status, finds, asked) == ("idle", [], [])
    sim.run("C")
    assert (sim.events[-1].text, len(asked[0].messages)) == ("It is shipped.", 11)


def test_a_run_that_was_saved_while_paused_resumes_there(simulate):
    agent, finds, _ = shop()
    paused = simulate(agent)
    paused.run("A", until="find")
    sim = simulate.replay(paused, agent=agent)
    sim.run()
    assert (sources(sim), finds, sim.status) == (["replay", "real"], [{"order": "A"}], "idle")
    alone = simulate.replay(paused)
    alone.run()
    assert (alone.status, len(of_kind(alone, "function_call")), values(alone)) == ("idle", 2, [5])
    assert simulate.add(alone.fork()).status == "idle"


def test_todays_tools_against_the_recorded_model_report_all_drift(simulate, recording):
    agent, finds, asked = shop("shipped")
    sim = simulate.replay(recording, agent=agent, real_tools=True)
    sim.run()
    assert (sim.status, len(finds), asked) == ("diverged", 2, [])
    assert [(d.step, d.expected, d.got) for d in sim.divergences] == [
        (3, "pending", "shipped"),
        (7, "pending", "shipped"),
    ]
    with pytest.raises(UsageError, match="agent="):
        Simulator.replay(recording, real_tools=True)


def test_an_agent_that_does_something_else_stops_before_it_goes_live(simulate):
    def team(name):
        helper = scripted("found", name=name)
        return scripted(call("ask", request="x"), "done", tools=[helper.as_tool(name="ask")])

    original = simulate(team("helper"))
    original.run("go")
    sim = simulate.replay(original, agent=team("renamed"))
    with pytest.raises(DivergenceError, match=r"Expected: a model call by helper.*by renamed"):
        sim.run()
    assert sim.pending[0].agent == "renamed"
    sim.run()
    assert (sim.status, values(sim)) == ("idle", ["found"])


def test_in_a_replay_the_guard_only_reports(simulate):
    original = simulate(scripted(*[call("lookup")] * 9, "done", tools=[counted()[0]]), repeats=None)
    original.run("go")
    sim = simulate.replay(original)
    sim.run()
    assert (sim.status, sources(sim)) == ("idle", ["replay"] * 9)
    assert of_kind(sim, "repeat_detected")[-1].repeat_level == "abort"


def test_a_real_gpt_4o_run(simulate, shared):
    recording = load(shared / "traces/openai_chat/tau1_run109.json")
    sim = simulate.replay(recording)
    sim.run()
    assert (sim.status, len(of_kind(sim, "function_call")), len(outputs(sim))) == ("idle", 23, 23)
    sim.rewind(before="book_reservation")
    sim.cell("booked", mocks={"book_reservation": {"reservation_id": "X"}}).run()
    assert (sim.status, outputs(sim)[-1].source) == ("diverged", "mock")


def test_every_real_trace_forks_in_the_middle_and_plays_on_unchanged(simulate, shared):
    files = [f for f in sorted((shared / "traces").glob("*/*")) if f.parent.name != "LICENSES"]
    assert len(files) > 30
    for file in files:
        recording = load_all(file)[0]
        sim = simulate.replay(recording)
        sim.run(max_steps=None)
        assert sim.diff(recording).empty, file
        for share in (0.3, 0.6, 1):
            with sim.fork(at=sim.events[int(share * (len(sim.events) - 1))].step) as fork:
                fork.run(max_steps=None)
                assert (fork.status, fork.diff(recording).empty) == ("idle", True), file


def test_context_mocks_hold_however_the_recording_is_replayed(simulate, recording):
    agent, finds, _ = shop()
    for selector, options in [(agent, {"agent": agent, "model": shop()[0].model}), (Agent, {})]:
        sim = simulate.replay(recording, **options)
        with mock_tools(selector, {"find": "mocked"}):
            sim.run()
        assert (values(sim)[1], finds) == ("mocked", [])


@pytest.mark.parametrize("real_tools", [False, True])
def test_a_sub_agent_that_timed_out_does_not_go_on_live(simulate, real_tools):
    def team(slow):
        helper = scripted(call("slow"), "found", tools=[slow], name="helper")
        return scripted(call("helper", request="x"), "done", tools=[helper.as_tool(timeout=0.3)])

    original = simulate(team(Latch().tool))
    original.run("go")
    slow, runs = counted("slow")
    sim = simulate.replay(original, agent=team(slow), real_tools=real_tools)
    sim.run()
    assert (sim.status, runs, sim.diff(original).empty) == ("idle", [], True)


@pytest.mark.parametrize("real_tools", [False, True])
def test_a_turn_that_was_abandoned_is_abandoned_again(simulate, real_tools):
    def broken(chat):
        raise OSError

    lookup, runs = counted()
    batch = [call("helper", request="x"), call("lookup")]
    agent = scripted(batch, "done", tools=[Agent(broken, name="helper").as_tool(), lookup])
    original = simulate(agent)
    original.run("one", max_steps=1)
    original.step(2)
    original.step(4)
    original.run("two")
    sim = simulate.replay(original, agent=agent, real_tools=real_tools)
    sim.run()
    assert (sim.status, runs, sim.diff(original).empty) == ("idle", [], True)
    assert (simulate.add(sim.fork()).diff(original).empty, runs) == (True, [])


def test_a_fork_of_a_replay_has_its_past_and_then_the_rest_of_the_recording(simulate):
    lookup, runs = counted()
    original = simulate(scripted(*(call("lookup", n=n) for n in range(3)), "done", tools=[lookup]))
    original.run("go")
    runs.clear()
    sim = simulate.replay(original)
    sim.run(until="lookup")
    sim.answer("real")
    sim.run(max_steps=2)
    fork = simulate.add(sim.fork(at=4))
    assert [pending.step for pending in fork.pending] == [4]
    fork.run()
    assert (fork.status, fork.result, runs) == ("idle", "done", [])
    assert fork.diff(original).empty
    assert [origin(event) for event in outputs(fork)] == ["manual", "real", "real"]
