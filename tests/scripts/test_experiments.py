"""Trials, sweeps, the search for a cause, an exported test and the terminal, on a script."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from agentsim import Simulator, UsageError, call, export_test, find_cause, load, sweep, trials
from tests.scripts.kit import SHELL, outputs

SHOP = """
    refunds = []
    def find_order():
        return "found"
    def refund(amount):
        refunds.append(amount)
        print(amount, file=open("refunds", "a"))
        return len(refunds)
    print(loop(sys.argv[1], find_order, refund))
"""


@pytest.fixture
def shop(project):
    project.model(("find_order", {}), ("refund", {"amount": 5}))
    return project.script(SHOP, args=["{message}"])


def refunded_once(run):
    return (run.world / "refunds").read_text() == "5\n"


def test_each_trial_has_its_own_memory_and_folder(project, shop):
    table = trials(shop, "Go.", n=4, success=refunded_once, progress=False)
    assert table.outcome.tolist() == ["passed"] * 4
    assert {run.printed for run in table.recording} == {"found | 1\n"}
    assert not (project.folder / "refunds").exists()


@pytest.mark.parametrize("kind", ["processes", "dask"])
def test_trials_of_a_fork_on_an_executor(project, shop, kind):
    sim = project.ran(shop, "Go.").fork(before="refund")
    options = {"n": 2, "success": refunded_once, "progress": False}
    if kind == "processes":
        with sim, ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
            table = trials(sim, executor=executor, **options)
    else:
        from distributed import Client

        local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": "dask"}
        with sim, Client(n_workers=1, threads_per_worker=2, **local) as client:
            table = trials(sim, executor=client.get_executor(), **options)
    assert table.outcome.tolist() == ["passed"] * 2


@pytest.mark.parametrize(
    "tool",
    [
        "def pay(): print(1, file=open(LEDGER, 'a'))",
        "def pay(): os.system(f'echo 1 >> {LEDGER}')",
        "def pay(): post('/pay', {})",
        "pay = eval(\"lambda: print(1, file=open(LEDGER, 'a'))\")",
    ],
)
def test_a_tool_that_reaches_outside_stops_trials_unless_they_may(project, tool):
    project.model(("pay", {}))
    script = project.script(f"{tool}\nloop('Go.', pay=pay)")
    with pytest.raises(UsageError, match=r"The tool 'pay' .* would .*allow_real=True"):
        trials(script, n=2, progress=False)
    assert (project.paid(), project.sent("/pay")) == (0, [])
    trials(script, n=2, allow_real=True, progress=False)
    assert project.paid() + len(project.sent("/pay")) == 2


def test_a_sweep(project, shop):
    table = sweep(shop, "Go.", mocks={"refund": [..., KeyError("x")]}, progress=False)
    assert table.outcome.tolist() == ["finished", "crashed"]


def test_the_cause_is_found(project, shop):
    sim = project.simulator(shop)
    sim.run("Go.", max_steps=2)
    sim.answer(call("refund", amount=500))
    sim.run()
    cause = find_cause(sim, refunded_once, seed=0, progress=False)
    assert cause.step == 3


def test_a_journal_knows_when_the_scripts_files_have_changed(project, shop):
    project.write("loop.py", (project.folder / "loop.py").read_text() + "open('rules.txt')")
    project.write("rules.txt", "one")
    options = {"n": 1, "journal": project.folder / "trials.jsonl", "progress": False}
    trials(shop, "Go.", **options)
    project.write("notes.md", "")
    trials(shop, "Go.", **options)
    assert len(project.sent()) == 3
    project.write("rules.txt", "two")
    with pytest.raises(UsageError, match=r"rules\.txt"):
        trials(shop, "Go.", **options)


def test_an_exported_test_passes_until_the_script_changes(project, shop):
    test = export_test(project.ran(shop, "Go."), project.top / "test_shop.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    assert subprocess.run(command, capture_output=True).returncode == 0
    shop.path.write_text(shop.path.read_text().replace('"found"', '"lost"'))
    assert b"lost" in subprocess.run(command, capture_output=True).stdout
    assert len(project.sent()) == 3


def record(*arguments, typed=""):
    command = [sys.executable, "-m", "agentsim", "record", *map(str, arguments)]
    return subprocess.run(command, input=typed, capture_output=True, text=True)


def test_a_run_from_the_terminal_resumes(project):
    project.model(("shell", {"command": f"echo 1 | tee made {project.ledger}"}))
    source = f"print(sys.argv[1:])\n{SHELL}\nwhile True: print(loop(input('> '), shell))"
    script = project.script(source, args=["-o", "--"])
    done = record(script.path, "-o", "saved.jsonl", "--", "-o", "--", typed="Again.\n")
    assert (done.returncode, done.stdout) == (0, "['-o', '--']\n1\n\n> \n1\n\n> \n")
    assert "saved.jsonl" in done.stderr
    assert "1 file, in the copy only" in done.stderr
    project.ledger.unlink()
    sim = project.keep(Simulator.resume(load("saved.jsonl"), script))
    assert (outputs(sim), project.paid(), sim.printed) == (["1\n"] * 2, 0, done.stdout)
    sim.run("More.")
    assert project.paid() == 1
    assert "exists" in record(script.path, "-o", "saved.jsonl").stderr


def test_a_run_that_fails_is_saved_too(project):
    done = record(project.script("loop('Go.')\n1 / 0").path)
    assert done.returncode == 1
    assert "1 / 0" in done.stderr
    assert load("run.jsonl").events[-1].text == "ZeroDivisionError: division by zero"
