import subprocess
import sys
import tomllib
import weakref
from pathlib import Path

import pytest

from agentsim import Agent, ScriptedModel, Simulator, UsageError, adapt
from agentsim.adapters import frameworks
from agentsim.adapters.common.chats import Said, Snapshot
from agentsim.adapters.common.hooks import intercept
from agentsim.adapters.frameworks import FRAMEWORKS
from agentsim.engine.invocation import Invocation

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


@pytest.mark.parametrize("version", ["0.27.9", "0.29.0rc1"])
def test_an_unsupported_version(monkeypatch, version):
    agent = pytest.importorskip("agents").Agent("support")
    monkeypatch.setattr(frameworks, "_version", lambda _: version)
    with pytest.raises(UsageError, match=r"supports >=0\.28,<0\.29"):
        Simulator(agent)


def test_a_framework_without_a_hooks_function_is_refused():
    with pytest.raises(UsageError, match=r"has no Path\.run_tool"):
        intercept(Path, "run_tool", lambda: None)


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=lambda framework: framework.extra)
def test_the_versions_are_those_of_the_extra_and_the_manual(framework):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    wanted = [f"{name}>={first},<{last}" for name, (first, last) in framework.versions.items()]
    assert extras[framework.extra] == wanted
    assert all(line in (ROOT / "docs/frameworks.md").read_text() for line in wanted)


def test_a_long_run_keeps_one_copy_of_its_history():
    class Copy(list):
        """A list that a weak reference can point to."""

    def read(items):
        return (Said("user", str(item["n"])) for item in items)

    snapshots, copies = [], []
    for items in (range(400), range(402), range(404), range(1, 406)):
        copies.append(weakref.ref(history := Copy({"n": n} for n in items)))
        snapshots.append(Snapshot(history, read))
        if len(snapshots) > 1:
            snapshots[-1].take_over(snapshots[-2])
    assert [copy() is not None for copy in copies] == [False, False, True, True]
    assert [list(snapshot())[-1].text for snapshot in snapshots] == ["399", "401", "403", "405"]


def test_a_hook_finds_the_invocation_that_it_runs_in():
    def model(chat):
        return Invocation.current().agent

    with Simulator(Agent(model, name="desk")) as sim:
        sim.run("Who?")
        assert (sim.events[-1].text, Invocation.current()) == ("desk", None)
