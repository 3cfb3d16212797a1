import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from agentsim import (
    Agent,
    MCPToolset,
    OpenAIModel,
    ScriptedModel,
    Simulator,
    UsageError,
    adapt,
    extras,
)
from agentsim.adapters.frameworks import FRAMEWORKS
from agentsim.runtime.invocation import Invocation

ROOT = Path(__file__).parents[2]


def test_no_framework_is_imported_until_its_agent_is_passed():
    code = (
        "import sys\n"
        "from agentsim import Agent, ScriptedModel, Simulator\n"
        "Simulator(Agent(ScriptedModel(['Hi.']))).run('Hi.')\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    frameworks = {"pydantic_ai", "agents", "google.adk", "langchain_core", "langgraph", "livekit"}
    assert "agentsim.adapters.frameworks" in loaded
    assert not frameworks & set(loaded)


def test_an_unsupported_object_is_told_what_is_supported():
    with pytest.raises(UsageError) as refused:
        Simulator(type("Agent", (), {"__module__": "agents_of_mine"})())
    assert all(framework.title in str(refused.value) for framework in FRAMEWORKS)
    with pytest.raises(UsageError, match="instance"):
        Simulator(Agent)


def test_an_unknown_option_is_told_the_known_ones():
    with pytest.raises(UsageError, match="It takes: none"):
        adapt(Agent(ScriptedModel([])), deps=1)
    with pytest.raises(UsageError, match="It takes: context, hooks"):
        adapt(pytest.importorskip("agents").Agent("support"), deps=1)


def test_a_version_that_is_too_old(monkeypatch):
    agent = pytest.importorskip("agents").Agent("support")
    monkeypatch.setattr(extras, "_version", lambda _: "0.27.9")
    with pytest.raises(UsageError, match=r"supports >=0\.28\. "):
        Simulator(agent)


def test_a_hook_finds_the_invocation_that_it_runs_in():
    def model(chat):
        return Invocation.current().agent

    with Simulator(Agent(model, name="desk")) as sim:
        sim.run("Who?")
        assert (sim.events[-1].text, Invocation.current()) == ("desk", None)


@pytest.mark.parametrize("make", [lambda: OpenAIModel("m"), lambda: MCPToolset(["server"])])
def test_the_other_extras_have_their_versions_checked_too(monkeypatch, make):
    monkeypatch.setattr(extras, "_version", lambda _: "1.0")
    with pytest.raises(UsageError, match=r"1\.0 is installed, and agentsim supports >="):
        make()


def test_the_versions_that_are_checked_are_those_that_the_extras_install():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for extra, versions in extras.OLDEST.items():
        checked = [f"{name}>={oldest}" for name, oldest in versions.items()]
        assert checked == project["optional-dependencies"][extra]


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=lambda framework: framework.extra)
def test_the_manual_names_the_versions(framework):
    manual = (ROOT / "docs/frameworks.md").read_text()
    for name, oldest in extras.OLDEST[framework.extra].items():
        assert f"`{name}>={oldest}`" in manual
