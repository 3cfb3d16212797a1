"""Binder's links in a real browser. `.ci/binder` builds the environment and runs this file."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.harness import launch, visit
from tests.browser.user import User
from tests.sockets import reserved_port


@pytest.fixture(scope="module")
def link():
    """Makes an address on a JupyterLab that runs where binder/postBuild has run."""
    work = Path(os.environ["AGENTSIM_BINDER"])
    programs = work / "binder" / "bin"
    environment = {
        "PATH": f"{programs}{os.pathsep}{os.defpath}",
        "JUPYTER_DATA_DIR": str(work / "data"),
        "JUPYTERLAB_WORKSPACES_DIR": str(work / "config" / "lab" / "workspaces"),
    }
    command = [
        programs / "jupyter-lab",
        "--ip=127.0.0.1",
        f"--port={reserved_port()}",
        "--no-browser",
    ]
    command += ["--allow-root", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    with launch(command, work / "repository", environment) as (url, announcement):
        token = re.search(r"token=\w+", announcement)[0]
        yield lambda path: f"{url}/{path}?{token}"


def test_a_link_that_names_no_notebook_opens_the_tour(link, chrome):
    with visit(chrome, link("lab")) as tab:
        tab.wait_for_kernel()
        tab.run_all()
        user = User(tab.panel())
        user.step(5)
        expect(user.messages).to_contain_text("arrives on Thursday")
        assert tab.our_errors == []


def test_the_playgrounds_link_in_the_manual_opens_the_gallery(link, chrome):
    manual = (Path(__file__).parents[2] / "docs" / "teaching.md").read_text(encoding="utf-8")
    with visit(chrome, link(re.search(r"urlpath=(voila/\S+\.ipynb)", manual)[1])) as tab:
        user = User(tab.panel())
        user.press("Run")
        user.sees("aborted")
        tab.page.get_by_role("button", name="Three sub-agents").click()
        user.sees("paused")
        user.press("Run")
        expect(user.messages).to_contain_text("comes to €149")
        assert tab.our_errors == []
        with tab.page.expect_popup() as opened:
            tab.page.get_by_role("link", name="Read the course").click()
        expect(opened.value.locator(".jp-Notebook h1")).to_contain_text("The tour")
