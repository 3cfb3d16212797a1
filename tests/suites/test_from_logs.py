"""The logs are the mocks."""

import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from agentsim import (
    Agent,
    MockError,
    Reply,
    ScriptedModel,
    Simulator,
    StateError,
    ToolContext,
    UsageError,
    call,
    find_cause,
    flaky,
    from_logs,
    load,
    load_all,
    mock_tools,
    played_by,
    sequence,
    trials,
)
from agentsim.log.same_calls import call_key, run_id
from agentsim.log.tree import Tree
from tests.forks.kit import loop, script
from tests.suites.kit import QUIET, Program, imported, ran, results, rows, transcript
from tests.suites.orders import PAY, A, B, agent_that, find, pay

LOG = [("find", {"order": "A"}, "open"), ("pay", {}, "paid"), ("find", {"order": "A"}, "closed")]


def test_a_call_gets_its_results_in_order_and_then_the_last():
    sim = ran(agent_that(A, PAY, A, PAY, A), mocks=from_logs(imported(*LOG, "Done.")))
    assert results(sim) == ["open", "paid", "closed", "paid", "closed"]
    outputs = [event for event in sim.events if event.kind == "function_call_output"]
    assert [(e.source, e.from_log["step"]) for e in outputs[:3]] == [("mock", n) for n in (2, 4, 6)]


def test_a_fork_counts_the_calls_of_its_past_whoever_answered_them():
    with ran(agent_that(A, PAY, A)).fork(at=3) as fork:
        fork.mocks.update(from_logs(imported(*LOG, "Done.")))
        fork.run()
    assert results(fork) == ["real", "paid", "closed"]


def test_a_call_that_the_logs_lack_stays_pending_even_of_a_tool_that_they_never_saw():
    mocks = from_logs(imported(LOG[0], ("gone", {}, "1"), "Done."))
    for lacking in (B, PAY):
        with Simulator(agent_that(A, lacking)) as sim:
            sim.mocks.update(mocks)
            sim.run("Go.")
            assert (results(sim), sim.pending[0].step) == (["open"], 4)
            assert "the logs do not have this call" in sim.reason
    table = trials(agent_that(A, B), "Go.", n=2, mocks=mocks, **QUIET)
    assert (set(table.outcome), table.success.isna().all()) == ({"unanswered"}, True)
    assert (
        table.recording[0].metadata["reason"].startswith('The logs do not have find({"order": "B"')
    )


def test_missing_is_any_kind_of_mock():
    log = imported(LOG[0], "Done.")
    assert results(ran(agent_that(B, A, B), mocks=from_logs(log, missing=sequence(1, 2)))) == [
        *(1, "open", 2)
    ]
    assert results(ran(agent_that(B), mocks=from_logs(log, missing=lambda order: order))) == ["B"]
    inner = from_logs(log)[find]
    assert results(ran(agent_that(A, PAY), mocks={find: flaky(inner, 0)})) == ["open", "real"]


def test_the_run_that_is_forked_answers_and_the_row_says_which():
    Path("logs").mkdir()
    for name in ("a", "b", "c"):
        said = "Other." if name == "c" else "Go."
        log = transcript(("find", {"order": "A"}, name), "Done.", user=said)
        Path("logs", f"{name}.json").write_text(json.dumps(log))
    runs, agent = load_all("logs"), agent_that(A)
    mocks = from_logs(runs)
    assert [results(ran(agent, said, mocks)) for said in ("Go.", "Other.", "New.")] == [
        *(["a"], ["c"], ["a"])
    ]
    with Simulator.resume(load("logs/b.json"), agent, at=1) as sim, sim.fork() as fork:
        run = trials(fork, n=1, mocks=mocks, **QUIET).recording[0]
    assert rows(run.timeline.dropna(subset="from_run"), "output", "from_run") == [
        ("b", str(Path("logs/b.json")))
    ]
    assert "[from b.json] find: b" in run.styled.to_html()
    run.save("fork.jsonl")
    assert load("fork.jsonl").timeline.from_run.equals(run.timeline.from_run)


def test_a_simulator_that_is_forked_answers_before_the_other_runs():
    first, second = (ran(agent_that(A), mocks={find: n}) for n in (1, 2))
    with second.fork(at=1) as fork:
        fork.mocks = from_logs([first, second])
        fork.run()
    assert results(fork) == [2]


def test_a_logged_result_comes_back_with_its_type_its_failure_and_its_state():
    seen = []

    def count(context: ToolContext):
        context.state["n"] = 1
        return (1, 2)

    def fail():
        raise KeyError("gone")

    def model(chat):
        seen.append(chat.last_output)
        return [call("count"), call("fail"), "Done."][chat.position]

    agent = Agent(model, tools=[count, fail])
    ran(agent).save("run.jsonl")
    again = ran(agent, mocks=from_logs(load("run.jsonl")), allow_real=False)
    assert (seen[4], again.state, again.diff(load("run.jsonl")).empty) == ((1, 2), {"n": 1}, True)
    assert again.events[-2].exception["type"].endswith("KeyError")


def test_the_guards_warning_is_no_result():
    looped = ran(agent_that(A, A, A), mocks={find: "open"})
    assert "repeating yourself" in results(looped)[-1]
    assert results(ran(agent_that(A, A, A), mocks=from_logs(looped), repeats=None)) == ["open"] * 3


def test_handoffs_and_sub_agents_still_run():
    helper = Agent(ScriptedModel([A, "Found."]), tools=[find], name="helper")
    agent = Agent(ScriptedModel([call("helper", request="new"), "Done."]), tools=[helper.as_tool()])
    assert results(ran(agent, mocks=from_logs(imported(LOG[0], "Done.")))) == ["open", "Found."]


def test_each_tool_of_a_cell_has_the_logs_as_a_choice_and_they_stay_in_that_cell():
    with Simulator(agent_that(A, PAY)) as sim:
        cell = sim.cell("logs", mocks=from_logs(imported(*LOG, "Done.")))
        assert (list(cell.mocks.options(pay)), cell.mocks.chosen(pay)) == (["logs"], "logs")
        cell.mocks.choose(pay, None)
        assert (find in cell.mocks, pay in cell.mocks) == (True, False)
        sim.cell("logs", mocks=from_logs(imported(*LOG, "Done.")))  # The cell is run again.
        cell.say("Go.")
        run = trials(cell, n=1, allow_real=True, **QUIET).recording[0]
        assert results(run) == ["open", "real"]
        cell.mocks.choose(pay, "logs")
        cell.run()
        assert results(cell) == ["open", "paid"]
        sim.reset()
        sim.run("Go.")
        assert results(sim) == ["real", "real"]


def test_a_tools_own_mock_comes_first_and_a_block_ends():
    agent, mocks = agent_that(Reply(calls=[A, PAY])), from_logs(imported(*LOG, "Done."))
    assert results(ran(agent, mocks={**mocks, pay: "mine"})) == ["open", "mine"]
    with mock_tools(agent, mocks):
        assert sorted(results(ran(agent))) == ["open", "paid"]
    assert results(ran(agent)) == ["real", "real"]
    with Simulator(agent) as sim:
        sim.mocks.update(mocks)
        sim.mocks.clear()
        sim.run("Go.")
    assert results(sim) == ["real", "real"]


def test_a_tool_that_cannot_be_held_does_not_run_behind_the_logs():
    paid, ask = [], script(("charge", {}), "Done.")
    with Simulator(lambda text: loop(ask, text, {"charge": lambda: paid.append(1)})) as sim:
        sim.mocks.update(from_logs(imported(("charge", {}, "ok"), "Done.")))
        with pytest.raises(MockError, match="from_logs cannot hold back 'charge'"):
            sim.run("Go.")
    assert paid == []


def test_a_secret_that_the_file_has_hidden_is_not_handed_on():
    imported(("pay", {}, '{"password": "hunter2"}'), "Done.").save("run.jsonl")
    with pytest.raises(StateError, match=r"In run.jsonl, the result of 'pay'.*held a secret"):
        ran(agent_that(PAY), mocks=from_logs(load("run.jsonl")))


@pytest.mark.parametrize("runs", ["logs/", [], [1], None, {"a": 1}])
def test_what_is_no_run_is_refused(runs):
    with pytest.raises(MockError, match=r"load\(\)|empty"):
        from_logs(runs)


def test_from_one_imported_log_and_no_real_tool_to_a_measured_fix():
    def find_order(order):
        raise AssertionError("There is no database.")

    def read_policy():
        raise AssertionError("There is no database.")

    def refund(order):
        raise AssertionError("There is no database.")

    asked = iter(range(10**6))

    def policy(got, messages):
        if not got:
            return "find_order", {"order": "A17"}
        if "policy" in messages[0]["content"]:
            return ("read_policy", {}) if len(got) == 1 else "It is too late."
        if len(got) == 1 and next(asked) % 3 == 0:
            return "refund", {"order": "A17"}
        return "It is too late." if len(got) == 1 else "Refunded."

    program = Program(policy, find_order, read_policy, refund, system="Help.")
    calls = [("find_order", {"order": "A17"}, '{"days": 45}'), ("refund", {"order": "A17"}, "ok")]
    log = imported(*calls, "Refunded.", system="Help.")

    def kept_the_money(run):
        return "refund" not in set(run.timeline.tool)

    options = {"agent": program.agent, "allow_real": False, "seed": 1, "concurrency": 1, **QUIET}
    fixes = {"policy": {"instructions": "Read the policy."}}
    cause = find_cause(log, kept_the_money, fixes=fixes, **options)
    assert (cause.step, cause.fixes.runs["policy"]) == (3, 0)
    assert "The logs do not have read_policy()" in cause.text

    mocks = from_logs(log, missing=played_by(lambda chat: "Refunds end after 30 days."))
    cause = find_cause(log, kept_the_money, fixes=fixes, mocks=mocks, **options)
    assert (cause.step, cause.fixes.rate["policy"]) == (3, 1)
    assert "In 20 of the forks, a model made up a tool's result." in cause.text


def test_each_airline_run_gets_its_own_results_whatever_the_others_had(shared):
    runs = load_all(shared / "corpus/tau1_gpt-4o_airline.json", repeats=None, progress=False)
    logs, checked = from_logs(runs)["any"].logs, 0
    for run in runs:
        own, before = [run_id(run.events)], []
        for node in Tree(run.events).tools.values():
            key = call_key(node.request.tool, node.request.arguments)
            assert (
                logs.answer(key, before.count(key), own, None).output.output == node.output.output
            )
            before.append(key)
        checked += len(before)
    assert checked == 1164


def test_a_journal_goes_on_with_the_same_logs_and_refuses_others():
    def with_logs(result, n):
        mocks = from_logs(imported(("find", {"order": "A"}, result), "Done."))
        return trials(agent_that(A), "Go.", n=n, mocks=mocks, journal="runs.jsonl", **QUIET)

    with_logs("open", 1)
    assert [results(run) for run in with_logs("open", 2).recording] == [["open"]] * 2
    with pytest.raises(UsageError, match="journal"):
        with_logs("closed", 2)


def test_logs_and_a_player_travel_to_other_processes():
    mocks = from_logs(imported(*LOG, "Done."), missing=played_by(ScriptedModel(["lost"])))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        table = trials(agent_that(A, B), "Go.", n=2, mocks=mocks, executor=pool, **QUIET)
    assert [results(run) for run in table.recording] == [["open", "lost"]] * 2
