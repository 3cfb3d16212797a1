"""Two hundred real runs, on the real tools and database that they were made with."""

import importlib
import pickle
import sys
import threading
from functools import partial

import pytest

from agentsim import (
    Agent,
    DivergenceError,
    HumanModel,
    Sandbox,
    Simulator,
    Tool,
    Trials,
    adapt,
    load_all,
)
from agentsim.cli import main

WRITES = ("book_", "cancel_", "update_", "send_")


@pytest.fixture(scope="module")
def corpus(shared):
    return shared / "corpus/tau1_gpt-4o_airline.json"


@pytest.fixture(scope="module")
def runs(corpus):
    return load_all(corpus, progress=False)


@pytest.fixture(scope="module")
def make(shared):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(shared / "tau_airline")
        patch.setattr(sys, "dont_write_bytecode", True)
        kinds = importlib.import_module("tau_bench.envs.airline.tools").ALL_TOOLS
        fresh = pickle.dumps(importlib.import_module("tau_bench.envs.airline.data").load_data())

    def make():
        data, tools = pickle.loads(fresh), []  # noqa: S301 (the quickest deep copy)
        for kind in kinds:
            about = kind.get_info()["function"]
            body = partial(kind.invoke, data)
            tools.append(Tool(body, name=about["name"], parameters=about["parameters"]))
        return Agent(HumanModel(), tools=tools), data

    return make


def test_the_published_pass_k(runs, corpus, capsys):
    assert list(Trials.from_runs(runs).pass_k().iloc[0].round(3)) == [0.420, 0.273, 0.220, 0.200]
    assert main(["trials", str(corpus)]) == 0
    first, second = capsys.readouterr().out.splitlines()
    assert first.startswith("84 of 200: 42.0%, from ")
    assert second == "pass^1 0.420  pass^2 0.273  pass^3 0.220  pass^4 0.200"


def test_only_true_drift_is_reported(runs, make):
    found, results = [], 0
    for run in runs:
        with Simulator.replay(run, agent=Sandbox(make), real_tools=True) as sim:
            sim.run(max_steps=None)
            found += sim.divergences
            results += sum(event.kind == "function_call_output" for event in sim.events)
    assert (len(found), results) == (120, 1164)
    assert all(f" at {drift.path}. " in str(drift) for drift in found if drift.path)
    assert any(drift.path for drift in found)


@pytest.mark.filterwarnings("ignore:On the new world")
def test_a_run_resumed_at_any_step_has_the_database_of_that_step(runs, make):
    def calls(run):
        return [event for event in run.events if event.kind == "function_call"]

    run = max(runs, key=lambda run: len({c.tool for c in calls(run) if c.tool.startswith(WRITES)}))
    agent, expected = make()
    tools, by_step = {tool.name: tool for tool in agent.tools}, {c.step: c for c in calls(run)}
    for step in range(1, run.events[-1].step + 1):
        with Simulator.resume(run, Sandbox(make), at=step) as sim:
            assert (sim.pending[0].step, sim.world == expected) == (step, True)
        if (asked := by_step.get(step)) is not None:
            tools[asked.tool](**asked.arguments)
    assert expected != make()[1]


def test_how_often_a_departure_is_a_wrong_or_missing_write(runs):
    def pointed_at_a_write(results, tools):
        hits = []
        found = results.departures(tools).to_dict("records")
        for row, run in zip(found, results.failures, strict=True):
            if not isinstance(row["action"], str):
                continue
            listed = run.metadata["info"]["task"]["actions"]
            right = [(a["name"], a["kwargs"]) for a in listed if a["name"].startswith(WRITES)]
            calls = {e.step: (e.tool, e.arguments) for e in run.events if e.kind == "function_call"}
            named = calls.get(row["step"], ("", None))
            is_wrong = named[0].startswith(WRITES) and named not in right
            missing = [name for name, given in right if (name, given) not in calls.values()]
            hits.append(is_wrong or any(f"{name}(" in row["instead"] for name in missing))
        return sum(hits), len(hits), len(found)

    results = Trials.from_runs(runs)
    writes = {e.tool for run in runs for e in run.events if (e.tool or "").startswith(WRITES)}
    assert pointed_at_a_write(results, None) == (18, 60, 116)
    assert pointed_at_a_write(results, writes) == (57, 57, 116)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_failed_run_as_a_program_does_not_fork_to_a_reward_of_1(runs, make):
    def writes_of(run):
        calls = (event for event in run.events if event.kind == "function_call")
        return [(call.tool, call.arguments) for call in calls if call.tool.startswith(WRITES)]

    def needs_none(run):
        actions = run.metadata["info"]["task"]["actions"]
        return not any(action["name"].startswith(WRITES) for action in actions)

    failed = next(r for r in runs if not r.metadata["reward"] and needs_none(r) and writes_of(r))
    writes, here = writes_of(failed), threading.local()

    def act(name, arguments):
        return next(tool for tool in here.agent.tools if tool.name == name)(**arguments)

    def main(text):
        here.agent, data = make()
        for write in writes:
            act(*write)
        return int(data == make()[1])

    with Simulator(adapt(main, tools=[act])) as sim, Simulator(adapt(main, rerun=[act])) as cured:
        sim.run("Go.")
        cured.run("Go.")
        with pytest.raises(DivergenceError, match=r"(?s)expected: 0.*got: 1.*rerun="):
            sim.fork()
        assert sim.result == cured.fork().result == 0
