"""However a script's run ends, it leaves no process, no folder, and no mark on the user's files."""

import gc
import os
import signal
import subprocess
import sys
import threading
from unittest import mock

import pytest

from agentsim import Script, Simulator, StateError, UsageError, trials
from agentsim.experiments.cases import Case
from tests.kit import WAIT
from tests.scripts.kit import SHELL, eventually, files, leftovers, outputs

HANGS = """
    import signal, time
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    def work():
        if os.path.exists(LEDGER):
            return "quick"
        subprocess.Popen(["sleep", "600"], env={}, start_new_session=True)
        subprocess.run("sleep 600 &", shell=True, start_new_session=True)
        open(LEDGER, "w").close()
        time.sleep(600)
    print(loop("Go.", work))
"""


@pytest.fixture
def hangs(project):
    project.model(("work", {}))
    return project.script(HANGS)


def hanging(project, sim):
    sim.run(max_steps=1)
    sim.step(timeout=0)
    eventually(project.ledger.exists)
    assert len(leftovers(project.top)) == 4
    return sim


def test_close(project, hangs):
    hanging(project, Simulator(hangs)).close()
    assert leftovers(project.top) == []


def test_stop_and_then_go_on(project, hangs):
    sim = hanging(project, project.simulator(hangs))
    sim.stop()
    assert leftovers(project.top) == []
    assert (sim.status, sim.pending[0].tool) == ("paused", "work")
    assert "starts it anew" in sim.events[-1].text
    sim.run()
    assert (sim.result, len(project.sent())) == ("quick\n", 2)


def test_stop_in_its_own_code(project, monkeypatch):
    monkeypatch.setattr("agentsim.runtime.session.CANCEL_GRACE", 0.5)
    sim = project.simulator("open(LEDGER, 'w').close()\nwhile True: pass")
    sim.step(timeout=0)
    eventually(project.ledger.exists)
    sim.stop()
    assert (sim.status, leftovers(project.top)) == ("failed", [])
    assert "stopped in its own code" in sim.reason


def test_stop_takes_a_request_back(project):
    has_come, may_answer, usual = threading.Event(), threading.Event(), project.server.answer
    project.server.answer = lambda seen: (has_come.set(), may_answer.wait(WAIT), usual(seen))[2]
    sim = project.simulator("print(os.getpid(), flush=True)\nprint(loop('Go.'))")
    sim.step()
    printed = sim.printed
    sim.step(timeout=0)
    assert has_come.wait(WAIT)
    sim.stop()
    may_answer.set()
    sim.run()
    assert sim.result == f"{printed}Done.\n"


def test_a_timeout(project, hangs):
    table = trials(hangs, n=1, timeout=3, allow_real=True, progress=False)
    assert (table.outcome.tolist(), leftovers(project.top)) == (["unfinished"], [])


def test_stopping_an_experiment_ends_a_fork_that_is_still_in_its_past(project, interruptible):
    project.model(("work", {}))
    source = """
        def work():
            if os.path.exists(LEDGER):
                __import__("time").sleep(600)
        loop("Go.", work)
    """
    with Simulator(project.script(source)) as sim:
        sim.run(max_steps=2)
        sim.fork().close()  # The control has passed.
    real = Case._run

    def interrupt():
        eventually(lambda: len(leftovers(project.top)) == 2)
        os.kill(os.getpid(), signal.SIGINT)

    def hang_from_now_on(case):
        project.ledger.touch()
        threading.Thread(target=interrupt).start()
        return real(case)

    with mock.patch.object(Case, "_run", hang_from_now_on):
        assert len(trials(sim, n=1, progress=False)) == 0
    eventually(lambda: leftovers(project.top) == [])


def test_what_it_has_left_running_ends_with_the_run(project):
    sim = project.ran("subprocess.run('sleep 600 &', shell=True, env={})")
    assert len(leftovers(project.top)) == 2
    sim.close()
    assert leftovers(project.top) == []


def test_a_dropped_simulator(project, hangs):
    hanging(project, Simulator(hangs))
    gc.collect()
    eventually(lambda: leftovers(project.top) == [])


def test_a_killed_owner(project, hangs):
    project.write("ends.py", "")
    source = f"""if True:
        from agentsim import Script, Simulator
        (ended := Simulator(Script("project/ends.py"))).run()
        Simulator(Script({str(hangs.path)!r})).run()
    """
    with subprocess.Popen([sys.executable, "-c", source]) as owner:
        eventually(project.ledger.exists)
        assert len(leftovers(project.top)) == 5
        owner.kill()
    eventually(lambda: leftovers(project.top) == [])


def test_a_crash_has_the_scripts_own_traceback(project):
    project.write("helper.py", "def parse(text):\n    return int(text)\n")
    sim = project.simulator("import helper\nhelper.parse(loop('Go.'))")
    sim.run()
    assert (sim.status, isinstance(sim.error, ValueError)) == ("failed", True)
    trace = sim.events[-1].traceback
    assert f'File "{project.folder / "helper.py"}", line 2, in parse\n    return int(text)' in trace
    assert trace.count("File ") == 2


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("sys.exit()", None),
        ("sys.exit(0)", None),
        ("sys.exit(3)", "SystemExit: 3"),
        ("sys.exit('No key.')", "SystemExit: No key."),
        ("import argparse; argparse.ArgumentParser().parse_args(['-x'])", "unrecognized arguments"),
        ("def broken(:", "SyntaxError"),
        ("import nowhere", "No module named 'nowhere'"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("os._exit(4)", "ended with the code 4"),
        ("os.kill(os.getpid(), 9)", "ended by Killed"),
    ],
)
def test_an_exit_is_the_runs_end_or_its_failure(project, source, reason):
    sim = project.simulator(source)
    sim.run()
    assert sim.status == ("failed" if reason else "idle")
    assert not reason or reason in sim.reason


def test_a_process_that_dies_in_a_tool_fails_the_run(project):
    project.model(("die", {}))
    sim = project.simulator("def die(): os._exit(7)\nloop('Go.', die)")
    sim.run()
    assert (sim.status, sim.pending) == ("failed", [])
    assert "the code 7" in sim.reason


def test_its_threads_and_exit_handlers_finish_first(project):
    source = """
        import atexit, threading
        unclosed = open("left", "w")
        unclosed.write("written")
        atexit.register(print, "last")
        later = lambda: (threading.main_thread().join(), print(loop("Go.")))
        threading.Thread(target=later).start()
    """
    sim = project.ran(source)
    assert (sim.result, (sim.world / "left").read_text()) == ("Done.\nlast\n", "written")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_it_may_use_multiprocessing(project, method):
    project.model(("squares", {}))
    source = f"""
        import multiprocessing
        def square(number): return number**2
        def squares():
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                return pool.map(square, [2, 3])
        if __name__ == "__main__":
            print(loop("Go.", squares))
    """
    sim = project.ran(script := project.script(source))
    assert sim.result == "[4, 9]\n"
    project.assert_forks_alike(sim, script)


def test_a_large_folder_is_refused_with_its_largest_parts(project, monkeypatch):
    for name, size in (("models/weights", 300), ("data.csv", 20), (".git/pack", 900)):
        os.truncate(project.write(name, ""), size * 10**6)
    with pytest.raises(UsageError, match=r"has 320 MB.* are models \(300 MB\), data.csv \(20 MB"):
        project.script("")
    monkeypatch.setattr("agentsim.adapters.script.folder.MOST_FILES", 10)
    for number in range(20):
        project.write(f"many/{number}", "")
    with pytest.raises(UsageError, match=r"more than 10 files.* are many \("):
        project.script("")


def test_what_is_left_out_of_the_copy(project):
    for name in (".git/HEAD", "env/pyvenv.cfg", "a/__pycache__/b.pyc", ".env", "a/kept"):
        project.write(name, "")
    os.mkfifo(project.folder / "pipe")
    world = project.simulator("").world
    assert sorted(files(world)) == [".env", "a", "a/kept", "agent.py", "loop.py"]


def test_no_link_leads_a_write_to_the_users_files(project):
    (outside := project.top / "outside").mkdir()
    (outside / "file").write_text("theirs\n")
    project.write("own", "own\n")
    links = {
        "to-a-file": outside / "file",
        "to-a-folder": "../outside",
        "to-nothing": outside / "new",
        "absolute": project.folder / "own",
        "circle": "circle",
    }
    for name, target in links.items():
        (project.folder / name).symlink_to(target)
    (outside / "back").symlink_to(outside)
    written = "to-a-file to-a-folder/back/other to-nothing absolute"
    project.model(("shell", {"command": f"echo x | tee -a {written} >&2; cat to-a-file own"}))
    script = project.script(SHELL)
    before = files(outside), files(project.folder)
    assert outputs(project.ran(script)) == ["theirs\nx\nown\nx\n"]
    assert (files(outside), files(project.folder)) == before


def test_a_write_through_a_new_link_is_seen(project):
    sim = project.ran("os.symlink(LEDGER, 'link')\nopen('link', 'w').close()")
    assert sim.effects.kind.tolist() == ["file"]


def test_a_path_to_the_users_folder_is_the_copys_or_is_refused(project):
    theirs = project.write("data", "theirs")
    source = "for path in sys.argv[1][5:], os.environ['DATA']: open(path, 'a').write('+')"
    sim = project.ran(project.script(source, args=[f"--in={theirs}"], env={"DATA": theirs}))
    assert (sim.world / "data").read_text() == "theirs++"
    ways = ["open({!r}, 'w')", "logging.FileHandler({!r}, 'w')", "os.remove({!r})"]
    for writing in (*ways, "os.rename({!r}, LEDGER)", "os.link({!r}, 'same')"):
        sim = project.simulator(f"import logging\n{writing.format(str(theirs))}")
        with pytest.raises(StateError, match="in your own folder"):
            sim.run()
    assert theirs.read_text() == "theirs"


def test_a_project_that_is_installed_from_its_folder_runs_from_the_copy(project):
    project.write("src/shop.py", "open(__file__ + '.log', 'w').close()")
    project.write("agent.py", "import shop")
    env = {"PYTHONPATH": os.pathsep.join(["/nowhere", str(project.folder / "src")])}
    sim = project.ran(Script(project.folder / "agent.py", env=env))
    assert (sim.world / "src/shop.py.log").exists()


def test_a_kernel_shows_what_it_prints_and_may_be_killed(project, hangs, kernel):
    project.write("hello.py", "print('hello')")
    kernel.run("from agentsim import Script, Simulator")
    assert kernel.run("Simulator(Script('project/hello.py')).run();") == "hello"
    kernel.send(f"Simulator(Script({str(hangs.path)!r})).run()")
    eventually(project.ledger.exists)
    kernel.manager.signal_kernel(signal.SIGKILL)
    eventually(lambda: leftovers(project.top) == [])
