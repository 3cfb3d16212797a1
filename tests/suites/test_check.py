"""`Suite.check`, `expect_same`, and the folder."""

import json
import shlex
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from agentsim import (
    Agent,
    ExpectationError,
    Sandbox,
    ScriptedModel,
    Simulator,
    Suite,
    UsageError,
    call,
    mock_tools,
)
from agentsim.cli import main
from agentsim.demos import returns_agent
from tests.forks.kit import append, loop, script
from tests.suites.kit import QUIET, Program, ran, rows, transcript


class Shop:
    def __init__(self, status="open", instructions="Help."):
        self.status, self.ran, self.asked = status, [], 0
        self.agent = Agent(self.model, tools=[self.find, self.pay], instructions=instructions)

    def model(self, chat):
        self.asked += 1
        return [call("find"), call("pay"), "Done."][chat.position]

    def find(self):
        self.ran.append("find")
        return {"status": self.status}

    def pay(self):
        self.ran.append("pay")
        return "paid"


@pytest.fixture
def folder():
    suite = Suite("runs", Shop().agent)
    for name in ("a", "b"):
        suite.add(ran(Shop().agent, name), name)
    return "runs"


def test_it_asks_no_model_and_runs_only_the_tools_that_are_named(folder):
    shop = Shop()
    for agent in (shop.agent, Sandbox(lambda: shop.agent)):
        with mock_tools(shop.agent, {"find": "leaked"}):
            table = Suite(folder, agent).check(**QUIET)
        assert rows(table, "run", "status") == [("a", "same"), ("b", "same")]
        assert (shop.asked, shop.ran) == (0, [])
        assert set(Suite(folder, agent).check([shop.find], **QUIET).status) == {"same"}
        assert (shop.asked, shop.ran) == (0, ["find", "find"])
        shop.ran.clear()


def test_a_changed_request_and_a_changed_result(folder):
    row = Suite(folder, Shop(instructions="Hurry.").agent).check(**QUIET).iloc[0]
    assert (row.status, row.step) == ("request changed", 1)
    assert row.difference == "- instructions: Help.\n+ instructions: Hurry."
    suite = Suite(folder, Shop("closed").agent)
    row = suite.check(["find"], **QUIET).iloc[0]
    assert (row.status, row.step) == ("result changed", 2)
    assert "at .status. Expected: open. Got: closed." in row.difference
    lenient = Suite(folder, Shop("closed", "Hurry.").agent, ignore=["open|closed", "Help|Hurry"])
    lenient.expect_same(real_tools=["find"])


def find():
    return "open"


ASK = script(("find", {}), "Done.")


def as_it_was(text):
    return loop(ASK, text, {"find": find})


def stops_early(text):
    return ASK([{"role": "user", "content": text}], ["find"])


def asks_again(text):
    return as_it_was(text), ASK([{"role": "user", "content": "Is that right?"}])


def crashes_at_the_end(text):
    return as_it_was(text) + 1


def writes_a_file(text):
    return as_it_was(text), append()


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (stops_early, "the end of the turn"),
        (asks_again, "goes on to ask the model again"),
        (crashes_at_the_end, "TypeError"),
        (writes_a_file, "allow_effects"),
    ],
)
def test_code_that_does_something_else_has_diverged(program, words):
    Suite("runs", as_it_was).add(ran(as_it_was), "a")
    (row,) = Suite("runs", program).check(**QUIET).itertuples()
    assert (row.status, words in row.difference) == ("diverged", True)
    assert not Path("ledger").exists()


def test_a_run_that_was_paused_or_crashed_is_the_same_if_it_does_so_again():
    with Simulator(crashes_at_the_end) as sim:
        suite = Suite("runs", crashes_at_the_end)
        sim.run("Go.", until="find")
        suite.add(sim, "at the tool")
        sim.step()
        suite.add(sim, "at the model")
        sim.run()
        suite.add(sim, "crashed")
    assert list(suite.check(**QUIET).status) == ["same"] * 3


def test_imported_logs_are_a_suite():
    Path("runs").mkdir()
    log = transcript(("find", {}, '{"status":"open"}'), "Done.", system="Help.")
    Path("runs/one.json").write_text(json.dumps(log))
    Path("runs/more.jsonl").write_text(f"{json.dumps({'messages': log})}\n" * 2)
    program = Program(None, find, system="Help.")
    suite = Suite("runs", program.agent)
    table = suite.check(**QUIET)
    assert rows(table, "run", "status") == [(n, "same") for n in ("more[0]", "more[1]", "one")]
    assert "In 3, the log does not say all that the model was sent" in table._repr_html_()
    program.system = "Hurry."
    assert set(suite.check(**QUIET).status) == {"request changed"}
    program.system, program.template = "Help.", "Request: {}"
    assert suite.check(**QUIET).difference[0] == "- messages: Go.\n+ messages: Request: Go."


def test_a_tool_that_an_imported_log_calls_has_to_be_offered_still():
    Path("runs").mkdir()
    Path("runs/a.json").write_text(
        json.dumps(transcript(("find", {}, "1"), ("pay", {}, "2"), "Ok."))
    )
    (row,) = Suite("runs", Agent(print, tools=[find])).check(**QUIET).itertuples()
    assert (row.status, row.step) == ("diverged", 4)
    assert row.difference == "It calls 'pay', which the agent does not offer."


def test_bad_files_among_good_ones_come_first_and_say_why(folder):
    whole = Path(folder, "a.jsonl").read_bytes()
    Path(folder, "torn.jsonl").write_bytes(whole[:-40])
    Path(folder, "noise.json").write_text("{[")
    other = Agent(ScriptedModel([call("fly"), "Ok."]), tools=[fly], name="travel")
    suite = Suite(folder, Shop().agent)
    suite.add(ran(other), "trip")
    table = suite.check(**QUIET).set_index("run")
    assert list(table.status.items()) == [
        *(("trip", "diverged"), ("noise", "unreadable"), ("torn", "unreadable")),
        *(("a", "same"), ("b", "same")),
    ]
    assert "conversation of another agent, 'travel'. Its tools: fly." in table.difference["trip"]
    assert "cut short" in table.difference["torn"]
    with pytest.raises(ExpectationError, match=r"noise: unreadable\n.*noise.json") as failure:
        suite.expect_same("noise")
    assert "accept" not in str(failure.value)


def fly():
    return "booked"


def test_an_empty_folder_and_other_mistakes():
    suite = Suite("runs", Shop().agent)
    assert suite.names == []
    for method in (suite.check, suite.compare, suite.accept, suite.expect_same):
        with pytest.raises(UsageError, match=r"runs, does not exist.*suite.add"):
            method()
    path = suite.add(ran(Shop().agent), "refund v1.2")
    assert suite.names == ["refund v1.2"]
    mistakes = {
        "Did you mean 'refund v1.2'": lambda: suite.expect_same("refund v1"),
        "no tool. Did you mean 'find'": lambda: suite.check(["fnd"]),
        "a list of tools": lambda: suite.check("find"),
        "is a file": lambda: Suite(path, Shop().agent),
        "no pattern": lambda: Suite("runs", Shop().agent, ignore=["("]),
        "has not replied": lambda: suite.add(Simulator(Shop().agent), "empty"),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(UsageError, match=words):
            mistake()


@pytest.mark.parametrize(
    "name",
    ["a", "A", "a.jsonl", "../c", "c/d", "c\\d", "/c", "", ".c", "..", "c.accepted", "c" * 300, 3],
)
def test_a_name_that_is_taken_or_is_a_path_is_refused(folder, name):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with pytest.raises(UsageError, match=r"is taken|no path|too long"):
        Suite(folder, Shop().agent).add(ran(Shop().agent, "Another."), name)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_the_table_opens_to_both_runs_and_text_stays_text(folder):
    table = Suite(folder, Shop("<script>$x$").agent).check(["find"], **QUIET)
    page = table._repr_html_()
    assert (page.count("<details>"), "<script>" in page) == (2, False)
    assert "2 conversations: 2 result changed." in page
    assert page.count("first difference") == 2
    assert "Recording" not in repr(table) + table[["run", "recording"]]._repr_html_()


def test_on_processes(folder):
    suite = Suite(folder, Shop(instructions="Hurry.").agent)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert set(suite.check(executor=pool, **QUIET).status) == {"request changed"}
        assert suite.compare(budget=4, executor=pool, **QUIET).model_calls.sum() == 4
        assert set(suite.accept(executor=pool, **QUIET).status) == {"accepted"}
    suite.expect_same()


DESK = """
from agentsim.demos import returns
agent = returns.returns_agent(returns.INSTRUCTIONS.replace("30 days", "{} days"), varies=0)
"""
TEST = """
import pytest
from agentsim import Suite
from desk import agent

suite = Suite("{}", agent)

@pytest.mark.parametrize("name", suite.names)
def test_conversation(name):
    suite.expect_same(name)
"""


def test_pytest_shows_the_difference_and_a_command_that_accepts_it(capsys, monkeypatch):
    def run_pytest():
        options = ["-q", "--continue-on-collection-errors", "-p", "no:cacheprovider"]
        command = [sys.executable, "-m", "pytest", *options]
        return subprocess.run(command, capture_output=True, text=True).stdout

    suite = Suite("my runs", agent := returns_agent(varies=0))
    for order in ("A1", "A2"):
        suite.add(ran(agent, f"Take back {order}."), order)
    Path("desk.py").write_text(DESK.format(20))
    Path("test_desk.py").write_text(TEST.format("my runs"))
    Path("test_empty.py").write_text(TEST.format("nothing"))
    printed = run_pytest()
    assert "2 failed, 1 error" in printed
    assert "nothing, does not exist" in printed
    assert "+ instructions: " in printed

    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.delitem(sys.modules, "desk", raising=False)
    assert main(["suite", "compare", "my runs", "desk.py:agent"]) == 1
    assert "A2: changed at step 3\n    was: refund(" in capsys.readouterr().out
    for line in (line for line in printed.splitlines() if line.startswith("E ")):
        if "agentsim suite accept" in line:
            assert main(["suite", "check", "my runs", "desk:agent"]) == 1
            assert main(shlex.split(line)[2:]) == 0
    assert main(["suite", "check", "my runs", "desk:agent"]) == 0
    Path("my runs/bad.json").write_text("{")
    assert main(["suite", "check", "my runs", "desk:agent"]) == 2
    assert main(["suite", "check", "my runs", "desk:nobody"]) == 2
    del sys.modules["desk"]
