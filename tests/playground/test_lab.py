"""`agentsim lab` in a real browser: the tour opens, behind Jupyter's own token."""

import re
import sys
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from tests.browser.harness import launch, visit
from tests.browser.user import User
from tests.sockets import reserved_port


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    config = folder / ".jupyter-home" / "config"
    config.mkdir(parents=True)
    (config / "jupyter_lab_config.py").write_text(
        "c.LabApp.expose_app_in_browser = True\nc.LabApp.extension_manager = 'readonly'\n"
    )
    command = [sys.executable, "-m", "agentsim", "lab", "--no-browser", "--allow-root"]
    with launch([*command, f"--port={reserved_port()}"], folder) as (url, announcement):
        yield url, announcement


def test_it_asks_for_the_token_that_it_prints(lab):
    url, announcement = lab
    assert re.search(r"http://127\.0\.0\.1:\d+/.*token=\w{32}", announcement)
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(f"{url}/api/contents")


def test_the_tour_opens_in_colour_and_its_panel_does_what_it_says(lab, chrome):
    url, announcement = lab
    token = re.search(r"token=(\w+)", announcement)[1]
    with visit(chrome, f"{url}/?token={token}") as tab:
        tab.wait_for_kernel()
        saved = tab.page.locator(".agentsim-table td", has_text="repeat: abort")
        expect(saved).to_have_css("font-weight", "600")

        tab.run_all()
        user = User(tab.panel())
        user.step(5)
        expect(user.messages).to_contain_text("arrives on Thursday")
        for mock, status in [("outage", "aborted"), ("recovers", "idle")]:
            user.choose("track_parcel", mock)
            user.say("Where is my order A17?")
            user.sees("paused")
            user.press("Run")
            user.sees(status)
        assert tab.our_errors == []
