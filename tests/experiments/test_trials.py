import _thread
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest

from agentsim import (
    Agent,
    ExpectationError,
    MockError,
    Reply,
    Sandbox,
    ScriptedModel,
    SimulatedUser,
    Simulator,
    Trials,
    Usage,
    UsageError,
    call,
    load_all,
    sweep,
)
from agentsim import trials as run_trials
from agentsim.demos import refund_agent
from tests.kit import WAIT, counted

SHOP, ASK = Sandbox(refund_agent), "Refund order A17."
VARIANTS = {"today": {}, "fixed": {"instructions": "Look the order up first."}}


def trials(*args, **options):
    return run_trials(*args, **{"progress": False, "seed": 1} | options)


def right(run):
    return run.world.refunded == ["A71"]


def test_see_it_fail_change_one_thing_and_measure():
    results = trials(SHOP, ASK, n=60, success=right, variants=VARIANTS)
    assert list(results.columns) == [
        *("variant", "task", "trial", "success", "outcome", "calls"),
        *("input_tokens", "output_tokens", "cost", "recording"),
    ]
    summary, gain = results.summary(), results.compare("today", "fixed")
    assert (list(summary.index), list(summary.runs)) == (["today", "fixed"], [60, 60])
    assert summary.low["today"] < 2 / 3 < summary.high["today"] < summary.low["fixed"]
    assert 0 < gain.low < gain.difference == pytest.approx(summary.rate.diff()["fixed"])
    assert repr(gain).endswith("It is better.")
    assert "too few runs" in results[results.trial < 3].compare("today", "fixed").text
    paths = results.paths().query("variant == 'today'")
    assert list(zip(paths.path, paths.rate, strict=True)) == [
        ("find_order → refund_order", 1),
        ("refund_order", 0),
    ]
    assert {run.world.refunded[0] for run in results.failures} == {"A17"}
    assert results.pass_k().loc["today", 1] == pytest.approx(summary.rate["today"])
    assert results.plot()._repr_png_().startswith(b"\x89PNG")
    results[results.variant == "fixed"].expect_rate(at_least=0.9)
    with pytest.raises(ExpectationError, match=r"(?s)'today' has.*failing path.*: refund_order"):
        results.expect_rate(at_least=0.9)
    again = trials(SHOP, ASK, n=60, success=right, variants=VARIANTS, concurrency=1)
    assert list(again.success) == list(results.success)


def test_trials_of_a_paused_simulator_are_its_forks():
    bad = trials(SHOP, ASK, n=12, success=right).failures[0]
    with Simulator.resume(bad, SHOP, at=1) as early, Simulator.resume(bad, SHOP, at=3) as late:
        rates = [trials(sim, n=30, success=right).summary().rate.item() for sim in (early, late)]
        assert rates[0] > 0.4 > rates[1] == 0
        early.mocks["find_order"] = {"replaced_by": "B2"}
        assert not trials(early, n=10, success=right).success.any()
        late.run()
        with pytest.raises(UsageError, match="nothing to try"):
            trials(late)


class RateLimited(Exception):
    status_code = 429


def test_each_ending_has_its_outcome_and_an_outage_is_not_counted(caplog):
    def model(chat):
        match chat.messages[0]["content"]:
            case "outage":
                raise RateLimited
            case "crash":
                raise KeyError
            case "loop":
                return call("lookup")
            case "wander":
                return call("lookup", n=chat.position)
        return Reply("Fine.", usage=Usage(10**6, 0), model="gpt-4o")

    tasks = {name: name for name in ("fine", "outage", "crash", "loop", "wander")}
    tasks["chatty"] = SimulatedUser(lambda chat: "More.", "Chat.", max_turns=2)
    results = trials(Agent(model, tools=[counted()[0]]), tasks, n=1, max_steps=30, allow_real=True)
    assert list(results.outcome) == [
        "passed",
        "outage",
        "crashed",
        "aborted",
        "unfinished",
        "capped",
    ]
    assert (results.cost[0], results.input_tokens[0], len(results.failures)) == (2.5, 10**6, 4)
    assert results.summary().iloc[0][["runs", "successes", "not_counted"]].tolist() == [5, 1, 1]
    assert "1 of 6 trials are not counted (outage)" in caplog.text


@pytest.mark.parametrize("budget", [1, 2, 7, 40])
def test_the_budget_is_never_overspent(budget, caplog):
    asked = []

    def model(chat):
        asked.append(1)
        return "done" if chat.random.random() < 0.5 else call("lookup", n=chat.position)

    results = trials(
        Agent(model, tools=[counted()[0]]), "go", n=100, budget=budget, allow_real=True
    )
    assert len(asked) == budget
    assert set(results.outcome) <= {"passed", "over_budget"}
    assert "budget ran out" in caplog.text


@pytest.mark.parametrize(
    ("success", "says"),
    [(lambda run: 1 / 0, "raised ZeroDivisionError"), (lambda run: None, "True or False")],
)
def test_a_faulty_success_stops_at_once(success, says):
    asked = []
    with pytest.raises(UsageError, match=says):
        trials(Agent(lambda chat: asked.append(1) or "hi"), "go", n=1000, success=success)
    assert len(asked) <= 16


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"n": 0}, UsageError, "1 or more"),
        ({"variants": {"a": {"instruction": "x"}}}, UsageError, "Did you mean 'instructions'"),
        ({"mocks": {"find_ordr": 1}}, MockError, "find_order"),
        ({"budget": 0.5}, UsageError, "model calls"),
        ({"user": 3}, UsageError, "user is a message"),
    ],
)
def test_a_mistake_is_an_error_and_no_row(options, error, says):
    with pytest.raises(error, match=says):
        trials(SHOP, **{"user": ASK} | options)


@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_returns_what_has_finished():
    asked, let_go = [], threading.Event()

    def model(chat):
        asked.append(1)
        if len(asked) == 6:
            _thread.interrupt_main()
            assert let_go.wait(WAIT)
        return "hi"

    results = trials(Agent(model), "go", n=100, concurrency=1)
    let_go.set()
    assert (len(results), len(asked)) == (5, 6)


def test_after_a_crash_the_same_call_does_only_the_rest(tmp_path):
    path, judged = tmp_path / "trials.jsonl", []

    def play(**options):
        judged.clear()
        success = lambda run: judged.append(1) or right(run)  # noqa: E731
        return trials(SHOP, ASK, n=4, success=success, journal=path, concurrency=1, **options)

    whole, data = play(), path.read_bytes()
    for cut in (0, 10, *range(200, len(data) - 2, 397)):
        path.write_bytes(data[:cut])
        assert list(play().success) == list(whole.success)
        assert len(judged) - (4 - data[:cut].count(b'"format"')) in (0, 1)
        assert (list(play().success), judged) == (list(whole.success), [])
        assert Trials.from_runs(load_all(path)).summary().equals(whole.summary())
    with pytest.raises(UsageError, match="other trials"):
        play(seed=2)


class DiesOnce:
    def __init__(self, folder):
        self.flag = folder / "died"

    def __call__(self, run):
        if run.world.refunded == ["A17"] and not self.flag.exists():
            self.flag.touch()
            os._exit(1)
        return right(run)


def test_a_process_pool_whose_worker_is_killed(tmp_path):
    options = {"n": 12, "success": DiesOnce(tmp_path), "journal": tmp_path / "trials.jsonl"}
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as pool:
        first = trials(SHOP, ASK, executor=pool, **options)
    assert "lost" in set(first.outcome) <= {"passed", "lost"}
    assert len(first.failures) == 0
    with ProcessPoolExecutor(1, spawn) as pool:
        rest = trials(SHOP, ASK, executor=pool, **options)
        with Simulator.resume(rest.failures[0], SHOP, at=3) as sim:
            assert list(trials(sim, n=2, success=right, executor=pool).outcome) == ["failed"] * 2
    assert list(rest.success) == list(trials(SHOP, ASK, n=12, success=right).success)


def test_a_dask_cluster_whose_worker_is_killed(tmp_path):
    from dask.distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        results = trials(
            SHOP, ASK, n=12, success=DiesOnce(tmp_path), executor=client.get_executor()
        )
    assert (tmp_path / "died").exists()
    assert list(results.success) == list(trials(SHOP, ASK, n=12, success=right).success)


def test_a_sweep_in_a_sandbox_calls_a_wrong_refund_a_failure():
    def make():
        agent, shop = refund_agent()
        script = ScriptedModel([call("refund_order", order_id="A17"), "Done. " * 30])
        return Agent(script, tools=agent.tools), shop

    table = sweep(Sandbox(make), ASK, {"find_order": [...]}, success=right, progress=False)
    assert (table.outcome[0], table.recording[0].world.refunded) == ("failed", ["A17"])
    assert "Done. " * 29 in table._repr_html_()


def test_a_name_that_is_near_none_is_answered_with_those_of_its_kind():
    results = run_trials(SHOP, ASK, n=1, variants=VARIANTS, progress=False)
    with pytest.raises(UsageError, match=r"The variants are: fixed, today\."):
        results.compare("today", "zzz")
    with pytest.raises(UsageError, match="The fields are: agent, "):
        Trials.from_runs(results["recording"], task="zzz")
    with pytest.raises(UsageError, match="The changes are: agent, arguments, "):
        run_trials(SHOP, ASK, variants={"odd": {"zzz": 1}}, progress=False)
