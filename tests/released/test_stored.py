"""What 519cae4 stored opens whole. Its exported test runs where it stands."""

import json
import shutil
from pathlib import Path

import pytest

from agentsim import Agent, Cause, Sandbox, Simulator, Trials, UsageError, load, load_all, trials
from agentsim.demos import refund_agent, support_agent

STORED = Path(__file__).parent / "519cae4" / "stored"
VARIANTS = {"today": {}, "fixed": {"instructions": "Look the order up first."}}
SUCCESSES = [False, False, True, True, True, True, True, True]


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_a_saved_run_opens_resumes_and_saves_as_it_was(tmp_path):
    run = load(STORED / "run.jsonl")
    assert (len(run.events), [len(branch.events) for branch in run.branches]) == (6, [22])
    run.save(tmp_path / "again.jsonl", branches=True)
    # The migration adds only the version, and marks.
    again = [line for line in lines(tmp_path / "again.jsonl") if "mark" not in line.values()]
    stored = lines(STORED / "run.jsonl")
    assert again == [line | {"version": 3} if "version" in line else line for line in stored]
    with Simulator.resume(run.branches[0], support_agent(), before="track_parcel") as sim:
        sim.run()
        assert sim.result == run.events[-1].text
        sim.expect.same_requests()


def test_a_cause_opens():
    cause = Cause.load(STORED / "cause.jsonl")
    assert (cause.step, cause.runs, cause.fixes.successes["fixed"]) == (1, 32, 20)
    assert cause.text.startswith("The cause is step 1")
    assert cause.table.runs.sum() + cause.fixes.runs.sum() == cause.runs
    cause.contrast.expect.called("find_order")


@pytest.fixture
def carry_on(tmp_path):
    """Returns the table, and the runs that had to be made for it."""
    path = shutil.copy(STORED / "trials.jsonl", tmp_path)

    def call_again(make=refund_agent, **changes):
        made = []
        options = {"n": 4, "variants": VARIANTS, "seed": 2, "journal": path, "progress": False}
        options["success"] = lambda run: made.append(run.result) or run.world.refunded == ["A71"]
        return trials(Sandbox(make), "Refund order A17.", **options | changes), made

    return call_again


def test_a_trials_journal_opens_and_goes_on(carry_on, tmp_path):
    before = Trials.from_runs(load_all(STORED / "trials.jsonl"))
    assert list(before.sort_values("variant", ascending=False, kind="stable").success) == SUCCESSES
    table, made = carry_on()
    assert (list(table.success), made) == (SUCCESSES, [])
    table, made = carry_on(n=5)
    assert (len(table), len(made)) == (10, 2)
    after = load_all(tmp_path / "trials.jsonl")
    assert [run.events for run in after[:8]] == [run.events for run in before.recording]
    with pytest.raises(UsageError, match="What has changed: max_steps"):
        carry_on(max_steps=2)


def test_a_trials_journal_is_refused_for_another_agent_or_seed(carry_on, tmp_path):
    def edited():
        agent, world = refund_agent()
        return Agent(agent.model, tools=agent.tools, name=agent.name, instructions="New."), world

    for changes in ({"make": edited}, {"seed": 3}):
        with pytest.raises(UsageError, match="other trials"):
            carry_on(**changes)
    assert lines(tmp_path / "trials.jsonl") == lines(STORED / "trials.jsonl")
