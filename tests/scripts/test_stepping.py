"""A script is stepped, mocked and talked to as any agent is."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest

from agentsim import MockError, Script, Simulator, StateError, UsageError, call, mock_tools
from tests.scripts.kit import calls, files, outputs

ORDERS = """
    import argparse

    def find_order(order_id):
        print("looking")
        return "pending"

    if __name__ == "__main__":
        parser = argparse.ArgumentParser()
        parser.add_argument("--ask", required=True)
        print(loop(parser.parse_args().ask, find_order))
"""
FIND = ("find_order", {"order_id": "A17"})


@pytest.fixture
def orders(project):
    project.model(FIND)
    return project.script(ORDERS, args=["--ask", "{message}"])


def test_each_call_waits_to_be_released(project, orders):
    sim = project.simulator(orders)
    sim.say("Where is {it}?")
    assert sim.pending[0].chat.messages == [{"role": "user", "content": "Where is {it}?"}]
    assert project.sent() == []
    sim.step()
    assert (sim.pending[0].tool, sim.pending[0].arguments) == FIND
    assert sim.printed == ""
    sim.run()
    assert sim.result == "looking\npending\n"
    assert sim.metadata["agent"] == "agent"


def test_each_message_runs_it_anew_in_the_same_folder(project):
    source = """
        with open("heard", "a+") as file:
            file.write(sys.argv[1])
            file.seek(0)
            print(loop("Go."), file.read())
    """
    sim = project.ran(script := project.script(source, args=["{message}"]), "a")
    sim.run("b")
    assert sim.result == "Done. ab\n"
    project.assert_forks_alike(sim, script)


def test_a_mock_holds_in_each_new_process(project, orders):
    sim = project.simulator(orders)
    sim.mocks["find_order"] = lambda order_id: f"{order_id} in {os.getpid()}"
    for _ in range(2):
        sim.run("Go.")
        assert sim.result == f"A17 in {os.getpid()}\n"


def test_mocks_of_a_block_and_of_a_cell_do_not_leak(project, orders):
    sim, other = project.simulator(orders), project.simulator(orders)
    with mock_tools(orders, {"find_order": "block"}):
        sim.run("Go.")
    other.cell(mocks={"find_order": "cell"}).run("Go.")
    sim.run("Again.")
    assert outputs(sim) + outputs(other) == ["block", "pending", "cell"]


def test_a_mistyped_mock_is_refused_and_no_real_tool_need_run(project, orders):
    sim = project.simulator(orders, allow_real=False)
    sim.mocks["find_ordre"] = "shipped"
    with pytest.raises(MockError, match="no such tool"):
        sim.run("Go.")
    sim.mocks.clear()
    sim.run()
    assert (sim.pending[0].tool, sim.printed) == ("find_order", "")


def test_you_can_be_the_model_and_edit_a_call(project, orders):
    sim = project.simulator(orders)
    sim.say("Go.")
    sim.answer(call("find_order", order_id="B2"))
    sim.mocks["find_order"] = lambda order_id: order_id
    sim.edit({"order_id": "C3"})
    sim.step()
    sim.answer("Fine.")
    assert (outputs(sim), sim.result, project.sent()) == (["C3"], "Fine.\n", [])


def test_a_mocks_exception_and_object_arrive_as_the_scripts_own(project):
    @dataclass
    class Order:
        status: str

    source = """
        from dataclasses import dataclass

        @dataclass
        class Order:
            status: str

        def find_order(order_id) -> Order: ...

        try:
            print(find_order("A17"))
        except LookupError as error:
            print("caught", repr(error))
    """

    class Missing(KeyError):
        pass

    script = project.script(source, tools=["find_order"])
    for mock, printed in (
        (Order("sent"), "Order(status='sent')"),
        (Missing(3), "caught Missing(3)"),
    ):
        sim = project.simulator(script)
        sim.mocks["find_order"] = mock
        sim.run()
        assert sim.result == f"{printed}\n"
        project.assert_forks_alike(sim, script)


def test_the_guard_warns_and_then_stops_it(project):
    project.policy(lambda *_: FIND)
    source = """
        def find_order(order_id): return "pending"
        while True:
            try:
                loop("Go.", find_order)
            except BaseException:
                pass
    """
    sim = project.simulator(source)
    sim.run()
    assert sim.status == "aborted"
    assert [e.repeat_level for e in sim.events if e.kind == "repeat_detected"][-1] == "abort"
    assert "repeating yourself" in project.sent()[-1].body["messages"][-1]["content"]


@pytest.mark.parametrize(
    "lines", ['iter(lambda: input("> "), None)', "(line.strip() for line in sys.stdin)"]
)
def test_it_reads_the_next_message(project, lines):
    project.policy(lambda _, messages: str(len(messages)))
    source = f"""
        history = []
        print(os.get_terminal_size().columns)
        for line in {lines}:
            if line == "quit":
                break
            print(line, loop(line, messages=history))
    """
    sim = project.ran(script := project.script(source), "één")
    sim.run("two")
    assert sim.result == "two 3\n"
    for fork in project.forks(sim, script):
        assert fork.status == "idle"
    fork.run("three")
    assert fork.result == "three 5\n"
    sim.run("quit")
    with pytest.raises(StateError, match="The script has ended"):
        sim.run("More?")


def test_a_message_that_it_never_reads_is_said_to_be(project, caplog):
    project.ran("loop('Its own.')", "Mine.")
    assert "never read the message" in caplog.text


def test_what_its_children_print_is_kept_in_order(project, capsys):
    source = """
        print("one")
        os.system("echo two")
        os.system("echo and a half > /dev/stdout")
        print("three")
        sys.stdout.buffer.write("fôur\\n".encode())
        print("aside", file=sys.stderr)
        os.write(1, b"five")
    """
    assert project.ran(source).result == "one\ntwo\nand a half\nthree\nfôur\nfive"
    assert capsys.readouterr() == ("one\ntwo\nand a half\nthree\nfôur\nfive", "aside\n")


def test_it_sees_what_it_would_by_itself(project):
    project.write("queue.py", "MINE = True")
    project.write("data/name.txt", "data")
    source = """
        import datetime, pickle, queue, random, time
        here = os.path.dirname(os.path.abspath(__file__))
        class Timer:
            clock = time.time
        print(__name__, sys.argv[1:], sys.path[0] == here == os.getcwd(), queue.MINE, __spec__)
        print(open(os.path.join(here, "data/name.txt")).read(), os.path.basename(here))
        print(type(datetime.datetime.now()), Timer().clock() > 0, os.environ.get("GONE"))
        print(pickle.loads(pickle.dumps(time.time)) is time.time, pickle.dumps(Timer()))
        random.seed(7)
        print(random.random(), random.sample(range(99), 5), random.gauss(0, 1), random.randbytes(2))
    """
    script = project.script(source, args=["a b", 3], env={"GONE": None})
    bare = [script.python or sys.executable, script.path, "a b", "3"]
    expected = subprocess.check_output(bare, cwd=project.folder, text=True)
    assert project.ran(script).result == expected


def test_a_module_is_run_from_the_folder(project):
    project.write("shop/__init__.py", "")
    project.write("shop/tools.py", "def find_order(order_id): return __name__")
    main = "from loop import loop\nfrom .tools import find_order\nprint(loop('Go.', find_order))"
    project.write("shop/__main__.py", main)
    project.model(FIND)
    before = files(project.folder)
    sim = project.ran(script := Script("-m shop", folder=project.folder))
    assert outputs(sim) == ["shop.tools"]
    project.assert_forks_alike(sim, script)
    assert files(project.folder) == before
    assert not list(project.folder.rglob("__pycache__"))


def test_an_installed_module_is_the_scripts_own_code(project):
    (installed := project.top / "site-packages/shop").mkdir(parents=True)
    (installed / "__init__.py").write_text("def pay(): pass\ndef find_order(order_id): pass")
    main = "from loop import loop\nfrom shop import *\npay()\nloop('Go.', find_order)"
    (installed / "__main__.py").write_text(main)
    project.model(FIND)
    options = {"folder": project.folder, "env": {"PYTHONPATH": installed.parent}}
    sim = project.simulator(Script("-m shop", tools=["pay"], **options))
    sim.mocks.update({"pay": "paid", "find_order": "found"})
    sim.run()
    assert outputs(sim) == ["paid", "found"]


def test_a_python_that_has_nothing_installed(project, orders):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.folder / "env"])
    source = "import importlib.util\nprint(importlib.util.find_spec('pandas'), loop('Go.'))"
    project.model("Done.")
    sim = project.ran(project.script(source, python=project.folder / "env"))
    assert sim.result == "None Done.\n"
    assert not (sim.world / "env").exists()


def test_the_nested_runner(project, orders):
    sim = project.ran(orders, "Go.", runner="nested")
    assert calls(project.keep(sim.fork())) == calls(sim)


@pytest.mark.parametrize(
    ("path", "options", "said"),
    [
        ("agent.py --ask", {}, "There is no file .* in args="),
        ("-m shop --ask", {}, "the rest in args="),
        (print, {}, "is a path"),
        ("project/agent.py", {"args": "--ask"}, "args is a list"),
        ("project/agent.py", {"env": ["A=1"]}, "env is a dict"),
        ("project/agent.py", {"folder": "nowhere"}, "There is no folder"),
        ("project/agent.py", {"python": "no-such-python"}, "There is no Python"),
        ("project/agent.py", {"tools": [print]}, "named by text"),
        ("project/agent.py", {"tools": ["find_ordre"]}, "lacks.*find_order"),
        ("project/agent.py", {"tools": ["loop:find_order"]}, "lacks"),
        ("project/agent.py", {"tools": ["a:A.run", "b:B.run"]}, "Two tools are called 'run'"),
    ],
)
def test_a_mistake_is_named_at_once(orders, path, options, said):
    with pytest.raises(UsageError, match=said):
        Script(path, **options)


def test_what_is_no_python_is_named(project):
    with pytest.raises(UsageError, match=r"Cannot run a script on .*false"):
        project.simulator(project.script("", python=shutil.which("false"))).run()
    with pytest.raises(UsageError, match=r"give Script\(path\)"):
        Simulator("agent.py")
