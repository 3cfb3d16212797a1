import ast
import importlib
import os
import re
import runpy
import subprocess
import sys

import pytest

from agentsim import (
    Agent,
    Sandbox,
    Simulator,
    ToolContext,
    ToolError,
    UsageError,
    adapt,
    call,
    export_test,
    sequence,
)
from agentsim.demos import refund_agent
from tests.kit import WAIT, counted, scripted

HOSTILE = '"""\'\'\'\n{0}{name}\\\x00\u202e\ud800__import__("os").mkdir("pwned")#'
SHOP = f"""
from agentsim import Agent, ScriptedModel, call

HOSTILE = {HOSTILE!r}

def price(item: str):
    return 3

def pay(amount: int):
    raise SystemExit("the real payment ran")

def note(text: str):
    return text

def make():
    calls = [call("price", item=HOSTILE), call("pay", amount=3), call("pay", amount=4)]
    replies = [*calls, call("note", text=HOSTILE), call(HOSTILE), HOSTILE]
    return Agent(ScriptedModel(replies), tools=[price, pay, note], name=HOSTILE)
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    (tmp_path / "exported_shop.py").write_text(SHOP, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    import exported_shop

    with Simulator(exported_shop.make()) as sim:
        sim.mocks.update(pay=sequence(ToolError(HOSTILE), {HOSTILE: None}), note=HOSTILE)
        sim.run(HOSTILE)
        yield sim
    del sys.modules["exported_shop"]


def pytest_in(folder):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    command += ["-p", "no:langsmith_plugin"]  # It comes with LangChain, and loads for a second.
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=2 * WAIT
    )


@pytest.mark.parametrize("agent", ["exported_shop:make", None])
def test_the_exported_test_is_green_and_then_red_after_a_tool_changes(shop, tmp_path, agent):
    path = export_test(shop, tmp_path / "test_shop.py", agent=agent)
    green = pytest_in(tmp_path)
    assert "1 passed" in green.stdout, green.stdout + path.read_text()
    (tmp_path / "exported_shop.py").write_text(SHOP.replace("return 3", "return 30"), "utf-8")
    red = pytest_in(tmp_path)
    assert red.returncode == 1
    assert "the output of price differs from the recording. Expected: 3. Got: 30." in red.stdout
    assert not (tmp_path / "pwned").exists()


def test_hostile_text_stays_data(shop, tmp_path):
    path = export_test(shop, tmp_path / "test_shop.py")
    names = {
        node.id for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Name)
    }
    assert "__import__" not in names
    mocks = runpy.run_path(str(path))["MOCKS"]
    assert mocks["note"] == HOSTILE
    assert (str(mocks["pay"].results[0]), mocks["pay"].results[1]) == (HOSTILE, {HOSTILE: None})


def test_mistakes_write_nothing(shop, simulate, tmp_path):
    local = simulate(scripted(call("lookup"), "done", tools=[counted()[0]]))
    local.run("go")
    target = tmp_path / "test_x.py"
    for run, path, agent, says in [
        (local, target, None, "No module has the tool"),
        (shop, target, "os; import x:y", "Cannot import"),
        (shop, target, "exported_shop:missing", "Cannot import"),
        (shop, tmp_path / "test_x.txt", None, r"ends in \.py"),
        (shop, tmp_path / "exported_shop.py", None, "overwrite=True"),
        (simulate(Agent(print)), target, None, "nothing to test"),
    ]:
        with pytest.raises(UsageError, match=says):
            export_test(run, path, agent=agent)
    assert [path.name for path in tmp_path.glob("*.*")] == ["exported_shop.py"]


def test_the_fixture_closes_simulators_and_prints_the_timeline_on_failure(tmp_path):
    (tmp_path / "test_plugin.py").write_text("""
from agentsim import Agent

made = []

def test_fails(simulate):
    made.append(simulate(Agent(lambda chat: "A reply to look for.")))
    made[0].run("go")
    assert False

def test_it_was_closed():
    assert made[0].status == "closed"
""")
    report = pytest_in(tmp_path).stdout
    assert "1 failed, 1 passed" in report
    assert "◂ reply           A reply to look for." in report.partition("agentsim timeline")[2]


def test_what_a_literal_cannot_say_is_left_to_the_recording(shop, tmp_path):
    def keep(context: ToolContext):
        context.state["paid"] = True

    shop.mocks["pay"] = keep
    shop.rewind(before="pay").run(until=lambda call: call.tool == HOSTILE)
    shop.answer("an answer to an unknown tool")
    shop.run()
    exported = runpy.run_path(str(export_test(shop, tmp_path / "test_shop.py")))
    assert list(exported["MOCKS"]) == ["note"]
    exported["test_shop"]()


THEIRS = """
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.test import TestModel

def price(context: RunContext[dict], item: str):
    "Look up a price."
    return context.deps["price"]

agent = Agent(TestModel(model_name="small"), tools=[price], instructions="Be brief.")
"""


@pytest.mark.parametrize(
    ("old", "new"), [("Be brief.", "Be rude."), ("small", "large"), ("a price", "the cost")]
)
def test_it_keeps_its_options_finds_its_module_and_sees_a_changed_request(
    tmp_path, monkeypatch, old, new
):
    pytest.importorskip("pydantic_ai")
    source, tests = tmp_path / "source/their_shop.py", tmp_path / "tests"
    for folder in (source.parent, tests):
        folder.mkdir()
    source.write_text(THEIRS, encoding="utf-8")
    monkeypatch.syspath_prepend(source.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setitem(sys.modules, "their_shop", None)
    del sys.modules["their_shop"]
    agent = importlib.import_module("their_shop").agent
    with Simulator(adapt(agent, deps={"price": 3})) as sim:
        sim.run("How much?")
        path = export_test(sim, tests / "test_shop.py")
    assert str(tmp_path) not in path.read_text(encoding="utf-8")
    runpy.run_path(str(path))["test_shop"]()
    source.write_text(THEIRS.replace(old, new), encoding="utf-8")
    red = pytest_in(tests).stdout
    assert re.search(rf"(?s)1 is not the one.*- \w+: .*{old}.*\+ \w+: .*{new}.*overwrite=True", red)


def test_a_test_in_a_sandbox(tmp_path):
    with Simulator(Sandbox(refund_agent)) as sim:
        sim.run("Refund order A17.")
        path = export_test(sim, tmp_path / "test_refund.py")
    assert "agent=Sandbox(refund_agent)" in path.read_text(encoding="utf-8")
    runpy.run_path(str(path))["test_refund"]()


CLOCK = """
from agentsim import Agent

def make():
    return Agent(lambda chat: "Hello.", instructions="It is 09:00. Help.")
"""


def test_it_passes_over_the_time_in_a_prompt_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "exported_clock.py").write_text(CLOCK)
    monkeypatch.syspath_prepend(tmp_path)
    clock = importlib.import_module("exported_clock")
    with Simulator(clock.make()) as sim:
        sim.run("Hi.")
    time = re.compile(r"IS \d\d:\d\d", re.IGNORECASE)
    path = export_test(sim, tmp_path / "test_clock.py", agent="exported_clock:make", ignore=[time])

    def run_it_with(instructions):
        monkeypatch.setattr(clock, "make", lambda: Agent(print, instructions=instructions))
        runpy.run_path(str(path))["test_clock"]()

    run_it_with("It is 17:45. Help.")
    with pytest.raises(AssertionError, match="Hurry"):
        run_it_with("It is 17:45. Hurry.")
    del sys.modules["exported_clock"]
