import pytest

from tests.browser import harness
from tests.browser.user import User

SETUP = """
import asyncio, threading
from agentsim import *
from agentsim.demos import SCENARIOS, refund_agent, support_agent, trip_agent

def shop(**options):
    sim = Simulator(support_agent(), **options)
    sim.say("Where is my order A17?")
    return sim

def once(tool, **arguments):
    sim = Simulator(Agent(ScriptedModel([call(tool.__name__, **arguments), "done"]), tools=[tool]))
    sim.say("go")
    return sim
"""
# A cell that runs again keeps its panel's toggles and breakpoints, and a new one has none.
NEW_CELL = """() => {
    const cells = jupyterapp.shell.currentWidget.content.model.sharedModel;
    cells.deleteCell(1);
    cells.insertCell(1, {cell_type: "code"});
}"""


# Not for the session: while Playwright is open, its event loop runs on this thread.
@pytest.fixture(scope="package")
def chrome(chromium):
    with harness.browser(chromium) as chrome:
        yield chrome


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    with harness.serve("lab", tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture(scope="package")
def tab(lab, chrome):
    """One page serves every test. Each test gets a new second cell, with code of its own."""
    with lab.open(chrome, [SETUP, "", ""]) as tab:
        tab.run_cell(0)
        yield tab


@pytest.fixture
def show(tab):
    """Gives the panel that some code displays."""

    def show(code):
        tab.run_cell(1, "pass")  # This closes its panel.
        tab.page.evaluate(NEW_CELL)
        return User(tab.run_cell(1, code).locator(".as-panel"))

    tab.errors.clear()
    yield show
    assert tab.our_errors == []


@pytest.fixture
def user(show):
    return show("sim = shop()\nsim")
