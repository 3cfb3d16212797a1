"""The Python for the toggles is run as a user would: in a program of its own."""

import ast
import json
import subprocess
import sys

from agentsim import RepeatPolicy, Simulator, one_of
from agentsim.demos import support_agent
from agentsim.notebook.export.python_source import python_for

AWKWARD = "'''\"\"\")\nprint('not data')\n# \\ \ud800 \x00 \u2028 {x}"
NOTEBOOK = """
import json
from agentsim import Simulator, one_of
from agentsim.demos import support_agent
sim = Simulator(support_agent())
sim.cell({name!r}, mocks={{"refund_order": one_of(flat=1, own=lambda order_id: order_id)}})
{source}
shown = lambda mock: "code" if callable(mock) else repr(mock)
mocks = {{tool: [cell.mocks.chosen(tool), shown(mock)] for tool, mock in cell.mocks.items()}}
print(json.dumps([mocks, sim.repeats.threshold, sim.repeats.enforce]))
"""


def test_it_gives_the_same_toggles_and_keeps_text_as_data(connect, tmp_path):
    declared = {"refund_order": one_of(flat=1, own=lambda order_id: order_id)}
    remote = connect(Simulator(support_agent()).cell(AWKWARD, mocks=declared))
    value, name = {AWKWARD: [AWKWARD * 9, None, 1.5]}, AWKWARD[:29]
    remote.ask("save_mock", tool="find_order", name=name, text=json.dumps(value), is_error=False)
    remote.ask("save_mock", tool="track_parcel", name="down", text=AWKWARD, is_error=True)
    remote.ask("choose_mock", tool="refund_order", name="own")
    remote.cell.repeats = RepeatPolicy(threshold=5, enforce=False)

    script = tmp_path / "notebook.py"
    source = remote.ask("python")["text"]
    script.write_text(NOTEBOOK.format(name=AWKWARD, source=source), encoding="utf-8")
    printed = subprocess.run([sys.executable, script], capture_output=True, check=True).stdout

    mocks = {
        "refund_order": ["own", "code"],
        "find_order": [name, repr(value)],
        "track_parcel": ["down", f"ToolError({AWKWARD!r})"],
    }
    assert json.loads(printed) == [mocks, 5, False]


def test_a_mock_that_is_off_is_switched_off():
    with Simulator(support_agent(), repeats=None) as sim:
        cell = sim.cell(mocks={"find_order": 1})
        del cell.mocks["find_order"]
        assert [ast.unparse(line) for line in ast.parse(python_for(cell)).body] == [
            "cell = sim.cell()",
            "cell.mocks.choose('find_order', None)",
            "sim.repeats = None",
            "cell",
        ]


KERNEL_SETUP = """
from ipywidgets.widgets.widget import _instances
from agentsim import Simulator
from agentsim.demos import support_agent
from agentsim.notebook.export.python_source import python_for
from agentsim.notebook.widget import Panel, parts_of

def made(label):
    new = Simulator(support_agent())
    new.metadata["label"] = label
    return new

def shown():
    return parts_of([w for w in _instances.values() if isinstance(w, Panel)][-1]).cell

sim, cell = made("another"), "the user's own"
"""
TOGGLE = """
shown().mocks.add("find_order", "typed", 7)
shown().repeats = None
print(python_for(shown()))
"""
STATE = """
print(shown().metadata["label"], shown().name, shown().mocks, shown().repeats)
print(cell, sim.repeats is not None)
"""
NOT_CALLED_SIM = [
    ('live = made("right")\nlive.cell("a")', "a", "live.cell('a')"),
    ('live = made("right")\ndisplay(live)', None, "live.cell()"),
    ('mine = made("right").cell("a")\nmine', "a", "mine.cell('a')"),
    ('other = made("right").cell("b")\nother.cell("a")', "a", "other.cell('a')"),
    ('%env A=1\nmade("right")', None, "made('right').cell()"),
    ('both = [sim, made("right")]\nboth[1].cell("a")', "a", "both[1].cell('a').cell('a')"),
]


def test_its_lines_find_the_simulator_under_any_name_or_none(kernel):
    assert kernel.run(KERNEL_SETUP) == ""
    for number, (code, name, handle) in enumerate(NOT_CALLED_SIM):
        kernel.run(code, f"cell {number}")
        kernel.run("alias = shown()")  # It will hold the old simulator.
        source = kernel.run(TOGGLE)
        assert source.splitlines()[0].endswith(f" = {handle}")
        assert "Error" not in kernel.run(f"{code}\n{source}", f"cell {number}")
        assert kernel.run(STATE).splitlines() == [
            f"right {name} {{'find_order': 7}} None",
            "the user's own True",
        ]

    kernel.run('display(made("lost"))', "no handle")
    assert kernel.run(TOGGLE).startswith("StateError: No variable holds this simulator")


def test_a_page_with_no_cells_says_so(connect, monkeypatch):
    assert connect(support_agent()).screen["has_cells"]
    monkeypatch.setenv("VOILA_REQUEST_URL", "http://127.0.0.1/")
    assert not connect(support_agent()).screen["has_cells"]
