"""The manual is run, and checked against the package."""

import re
import shutil
import subprocess
import sys

import pytest

import agentsim
from scripts import api_reference
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(read(p))], ids=lambda p: p.name)
def test_a_pages_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(read(page))), encoding="utf-8")
    command = [sys.executable, *(["-m", "pytest"] if "\ndef test_" in read(script) else []), script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", read(page))
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read(PAGES[0])] == []


def test_the_manual_stays_short():
    assert len(PAGES[1:]) <= 15
    assert sum(len(read(page).split()) for page in PAGES[1:]) <= 16_500


def test_the_reference_is_what_the_docstrings_say():
    assert read(api_reference.PAGE) == api_reference.page(), "Run scripts/api_reference.py."


def test_the_reference_has_every_public_name_and_member():
    reference = read(ROOT / "docs/api.md")
    classes = (agentsim.Simulator, agentsim.Cell, agentsim.Recording, agentsim.Recordings)
    members = {name for kind in classes for name in dir(kind)} - {*dir(list)}
    public = [name for name in (*agentsim.__all__, *members) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"`{name}\b", reference)] == []
    assert all(getattr(agentsim, name) for name in agentsim.__all__)


def test_running_an_agent_imports_nothing_heavy():
    script = """
import sys
from agentsim import Agent, Simulator
Simulator(Agent(lambda chat: "hello")).run("hi")
heavy = {"pandas", "pydantic", "matplotlib", "ipywidgets", "IPython", "openai", "mcp"}
print(*heavy & {*sys.modules})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
