"""A script on imported logs, and as the agent of a suite."""

import json
from pathlib import Path

import pytest

from agentsim import ExpectationError, Simulator, Suite, from_logs
from agentsim.cli import main
from tests.suites.kit import QUIET, imported, rows, transcript

SHOP = """
def as_text():
    open(LEDGER, "a").write("ran\\n")

def as_data() -> dict:
    open(LEDGER, "a").write("ran\\n")

print(loop("{}" + sys.argv[1], as_text, as_data))
"""
CALLS = [("as_text", {}, '{"a":1}'), ("as_data", {}, '{"a":1}'), ("as_text", {}, "Error: gone")]
HEARD = """{"a":1} | {'a': 1} | Error: gone\n"""


def test_no_tool_of_an_imported_log_runs_again(project):
    script, log = project.script(SHOP.format(""), args=["{message}"]), imported(*CALLS, "Done.")
    project.model(*(call[:2] for call in CALLS))
    resumed = project.keep(Simulator.resume(log, script, at=7))
    resumed.run()
    fresh = project.simulator(script)
    fresh.mocks.update(from_logs(log))
    fresh.run("Go.")
    fork = project.keep(fresh.fork(at=7))
    fork.run()
    assert (resumed.printed, fresh.printed, fork.printed, project.paid()) == (*[HEARD] * 3, 0)


def test_a_suite_from_a_terminal(project, capsys):
    Path("runs").mkdir()
    Path("runs/a.json").write_text(json.dumps(transcript(CALLS[0], "Done.")))
    script = project.script(SHOP.format("Hurry: "), args=["{message}"], python=None)
    with pytest.raises(ExpectationError, match=r"accept runs \S+agent.py -- '{message}'"):
        Suite("runs", script).expect_same()
    assert project.sent() == []
    assert rows(Suite("runs", script).compare(1, **QUIET), "verdict") == [("changed",), ("same",)]
    for action, code in [("accept", 0), ("check", 0)]:
        assert main(["suite", action, "runs", str(script.path), "--", "{message}"]) == code
    assert capsys.readouterr().out.endswith("1 conversation: 1 same.\n")
    assert project.paid() == 0


@pytest.mark.parametrize(
    "needs_a_key",
    [
        'os.environ["SHOP_API_KEY"]',
        'os.getenv("SHOP_API_KEY") or sys.exit("Set SHOP_API_KEY.")',
        'os.getenv("SHOP_API_KEY") or sys.exit(print("Set SHOP_API_KEY."))',
    ],
)
def test_a_check_makes_up_only_the_key_that_the_script_asks_for(project, monkeypatch, needs_a_key):
    monkeypatch.delenv("OPENAI_API_KEY")
    source = f'{needs_a_key}\nassert "OPENAI_API_KEY" not in os.environ\n{SHOP.format("")}'
    suite = Suite("runs", script := project.script(source, args=["{message}"]))
    suite.add(imported(CALLS[0], "Done."), "a")
    suite.expect_same()
    assert (script.env, project.sent()) == ({}, [])
