"""The main path outside JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.browser.harness import serve
from tests.browser.user import User

SETUP = """
from agentsim import Simulator
from agentsim.demos import SCENARIOS, support_agent
sim = Simulator(support_agent())"""
PANEL = 'sim.cell("carrier", mocks=SCENARIOS["support"].mocks)'


@pytest.mark.parametrize("app", ["notebook", "voila"])
def test_a_loop_is_stopped_and_then_mended_with_a_mock(app, chrome, tmp_path):
    cells = [SETUP, PANEL, 'sim.say("Where is my order A17?")', PANEL]
    with serve(app, tmp_path) as server, server.open(chrome, cells) as tab:
        if app == "notebook":
            tab.run_all()
        user, twin = User(tab.panel(0)), User(tab.panel(1))
        twin.sees("paused")
        user.sees("paused")
        user.choose("track_parcel", "outage")
        user.step(2)
        user.press("Run")
        user.sees("aborted")
        user.press("Go back to the first call (step 4)")
        user.choose("track_parcel", "lost")
        user.press("Play")
        expect(user.messages).to_contain_text("refunded €39")
        expect(twin.messages).to_contain_text("refunded €39")

        user.upload("run.jsonl", user.download("Download run").read_bytes())
        user.is_at(7)
        assert tab.our_errors == []
