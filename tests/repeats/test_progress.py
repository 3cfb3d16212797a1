"""Calls that look alike and get somewhere, and failures that are only in a result."""

import pytest

from agentsim import RepeatPolicy, Simulator, call, load, sweep
from tests.kit import counted, outputs, scripted
from tests.transcripts.samples import chat


@pytest.mark.parametrize(("allowed", "ran"), [(False, 2), (True, 9)])
def test_scrolling_is_blocked_unless_progress_is_allowed(allowed, ran):
    parts = iter(range(9))

    def scroll(direction: str) -> str:
        return f"part {next(parts)}"

    agent = scripted(*[call("scroll", direction="down")] * 9, "Done.", tools=[scroll])
    with Simulator(agent, repeats=RepeatPolicy(allow_progress=allowed)) as sim:
        sim.run("Read it.")
    assert sum(output.source == "real" for output in outputs(sim)) == ran
    assert ["allow_progress" in finding.text for finding in sim.findings] == [True] * (not allowed)


def test_the_same_result_is_no_progress():
    run = load(chat("go", *[("poll", {}, "no")] * 7), repeats=RepeatPolicy(allow_progress=True))
    assert [finding.level for finding in run.findings] == ["abort"]


@pytest.mark.parametrize(("allowed", "rules"), [(False, ["cycle"]), (True, [])])
def test_a_queue_whose_items_differ_only_in_their_number(allowed, rules):
    calls = [c for n in range(6) for c in (("next_item", {}, f"Item {n}"), ("done", {}, "ok"))]
    run = load(chat("go", *calls), repeats=RepeatPolicy(allow_progress=allowed))
    assert [finding.rule for finding in run.findings] == rules


def test_a_reworded_field_is_named():
    words = ["Looking", "Checking again", "One more look", "Listing", "Still here", "Last try"]
    calls = [("run", {"command": "ls", "progress": text}, "a.py") for text in words]
    (finding,) = load(chat("go", *calls)).findings
    assert finding.level == "notice"
    assert "'progress'" in finding.text
    assert "ignore" in finding.text


WALL = "<h1>Just a moment</h1> Please verify that you are human."


def fetches(output, times=12):
    code = "print(get('https://news.example/story', timeout={}).text)"
    return [("run", {"code": code.format(n)}, output) for n in range(times)]


@pytest.mark.parametrize("output", [WALL, "No results.", {"status": "success", "page": WALL}])
def test_nearly_the_same_calls_with_one_result(output):
    (finding,) = load(chat("go", *fetches(output))).findings
    assert (finding.rule, finding.level, finding.count) == ("no_progress", "notice", 12)
    assert "nearly the same arguments" in finding.text
    assert not load(chat("go", *fetches(output, 7))).findings


@pytest.mark.parametrize(
    "calls",
    [
        *map(fetches, ["ok", "", [], {"ok": True}, "The file was written to the disk."]),
        [fetches(WALL)],
        [("status", {"order": f"A{n}"}, "On its way.") for n in range(12)],
        [(tool, given, f"Page {n} of 12") for n, (tool, given, _) in enumerate(fetches(""))],
    ],
    ids=["ok", "nothing", "no rows", "a flag", "a receipt", "one batch", "ids", "pages"],
)
def test_many_like_calls_that_are_no_loop(calls):
    assert not load(chat("go", *calls)).findings


def test_nearly_the_same_calls_all_run():
    def run(code: str) -> str:
        return WALL

    tries = [call("run", **given) for _, given, _ in fetches(WALL)]
    with Simulator(scripted(*tries, "No luck.", tools=[run])) as sim:
        sim.run("Go.")
        assert [output.output for output in outputs(sim)] == [WALL] * 12
        assert (sim.status, [finding.level for finding in sim.findings]) == ("idle", ["notice"])


def test_a_command_that_fails_alike_between_edits():
    calls = []
    for n in range(3):
        failure = f"Exit code: 1\nWall time: 0.{n} seconds\nOutput:\n1 failed"
        calls += [("run", {"command": "pytest"}, failure), ("run", {"command": f"edit {n}"}, "ok")]
    run = load(chat("go", *calls))
    assert (run.summary().errors.sum(), [f.rule for f in run.findings]) == (3, ["same_error"])


def test_a_returned_error_is_one_everywhere():
    def agent():
        return scripted(call("lookup"), "Sorry.", tools=[counted(result={"error": "no stock"})[0]])

    with Simulator(agent()) as sim:
        sim.run("Go.", until="error")
        assert (sim.status, sim.summary().errors.sum()) == ("paused", 1)
    cases = sweep(agent, "Go.", {"lookup": [...]}, progress=False)
    assert (cases.errors.tolist(), cases.outcome.tolist()) == ([1], ["gave up"])
