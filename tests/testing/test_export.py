import ast
import os
import runpy
import subprocess
import sys

import pytest

from agentsim import (
    Agent,
    Simulator,
    ToolContext,
    ToolError,
    UsageError,
    call,
    export_test,
    sequence,
)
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
