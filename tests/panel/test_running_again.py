"""A notebook cell that makes its simulator is run again, in a real kernel."""

from pathlib import Path

import pytest

from tests.real_kernel import started_in

SETUP = f"""
import gc, sys, weakref
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from ipywidgets.widgets.widget import _instances
from agentsim import Agent, Simulator, one_of
from agentsim.demos import support_agent
from agentsim.notebook import Panel
from agentsim.notebook.widget import parts_of
from agentsim.simulator.player import Player
from tests.panel.remote import Remote

def shown():
    return parts_of([w for w in _instances.values() if isinstance(w, Panel)][-1]).cell

def click(command, /, **arguments):
    remote = Remote(shown())
    remote.ask(command, **arguments)
    remote.link.close()

def state():
    print(shown().mocks, sorted(Player(shown()).breakpoints.tools))
"""
TOUR = """live = Simulator(support_agent())
display(live.cell("try it", mocks={"track_parcel": one_of(late="late", lost="lost")}))"""
CLICKS = """
click("choose_mock", tool="track_parcel", name="lost")
click("save_mock", tool="find_order", name="down", text="no", is_error=True)
click("break_before", tool="refund_order", on=True)
"""
CLICKED = "{'track_parcel': 'lost', 'find_order': ToolError('no')} ['refund_order']"
FRESH = "{'track_parcel': 'late'} []"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        with started_in(folder) as kernel:
            assert kernel.run(SETUP) == ""
            yield kernel


@pytest.fixture
def run(kernel, request):
    """Runs code in one of this test's own cells, and gives the state of the latest panel."""

    def run(code, cell="main"):
        assert kernel.run(code, f"{request.node.name} {cell}") == ""
        return kernel.run("state()")

    return run


def test_toggles_typed_mocks_and_breakpoints_are_kept_and_the_old_simulator_is_not(run):
    assert run(TOUR) == FRESH
    assert (
        run(f"{CLICKS}shown().run('A17')\nold = weakref.ref(live._lifetime)", "clicks") == CLICKED
    )
    assert run(TOUR) == CLICKED
    assert run(f"{TOUR}  # edited") == CLICKED
    run("live.run('A17'); gc.collect(); assert old() is None", "check")
    run('click("remove_mock", tool="find_order", name="down")', "clicks")
    run('click("choose_mock", tool="track_parcel", name=None)', "clicks")
    run('click("break_before", tool="refund_order", on=False)', "clicks")
    assert run(TOUR) == "{} []"


def test_they_are_kept_when_an_earlier_cell_makes_the_simulator_again(run):
    makes, shows = TOUR.splitlines()
    for code, cell in ((makes, "makes"), (shows, "shows"), (CLICKS, "clicks"), (makes, "makes")):
        run(f"{code}\ndisplay(live)" if cell == "makes" else code, cell)
    assert run(shows, "shows") == CLICKED


@pytest.mark.parametrize(
    ("code", "cell", "expected"),
    [
        (TOUR, "another", FRESH),
        (TOUR.replace("try it", "other name"), "main", "{'track_parcel': 'late'} ['refund_order']"),
        (f"{TOUR}\n{TOUR}", "main", FRESH),
        (TOUR.replace("support_agent()", "Agent(str, tools=support_agent().tools)"), "main", FRESH),
        ('display(Simulator(Agent(str, name="support")).cell("try it"))', "main", "{} []"),
    ],
    ids=["cell", "name", "second simulator", "agent", "tools"],
)
def test_no_mock_reaches_another(run, code, cell, expected):
    run(TOUR)
    run(CLICKS, "clicks")
    assert run(code, cell) == expected


def test_what_only_deleted_code_did_is_not_kept(run):
    run(f"{TOUR}\nshown().mocks['find_order'] = 1")
    assert run(TOUR) == FRESH


def test_a_mock_that_was_edited_in_the_code_wins_over_a_typed_one(run):
    run(TOUR)
    run('click("save_mock", tool="track_parcel", name="mine", text="x", is_error=False)', "clicks")
    assert run(TOUR) == "{'track_parcel': 'x'} []"
    edited = TOUR.replace('late="late"', 'late="later"')
    assert run(edited) == run(edited) == "{'track_parcel': 'later'} []"
    assert run('click("choose_mock", tool="track_parcel", name="mine")', "clicks").count("'x'") == 1
