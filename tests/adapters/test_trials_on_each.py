"""The defaults of experiments, whatever runs the agent."""

import os
import subprocess
import sys

import pytest

from agentsim import UsageError, call, trials
from tests.adapters.kit import KITS, Script
from tests.adapters.providers.models import SPOKEN
from tests.adapters.providers.pairs import Pair, only
from tests.adapters.shop import FIND, Shop
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
QUIET = {"n": 2, "progress": False}


def test_no_real_tool_runs_unasked(kit, shop):
    agent = kit.agent(Script(FIND, "Done."), shop.tools)
    with pytest.raises(UsageError, match=r"'find_order'.*allow_real=True"):
        trials(agent, "Go.", **QUIET)
    held = trials(agent, "Go.", allow_real=False, **QUIET)
    assert (list(held.outcome), held.success.isna().all()) == (["unanswered"] * 2, True)
    assert trials(agent, "Go.", mocks={"find_order": "mocked"}, **QUIET).success.all()
    assert shop.ran == []


def test_the_guard_blocks_only_our_own_agent(kit, shop):
    agent = kit.agent(Script(*[FIND] * 3, "Done."), shop.tools)
    run = trials(agent, "Go.", n=1, allow_real=True, progress=False).recording[0]
    assert len(shop.ran) == (2 if kit.__name__.endswith("own") else 3)
    assert [e.repeat_level for e in run.events if e.kind == "repeat_detected"] == ["warn"]


def test_a_run_that_the_budget_cut_goes_on_from_its_replies(kit, shop, tmp_path):
    script = Script(FIND, call("count_stock", item="pen"), "Done.")
    agent, options = kit.agent(script, shop.tools), {"journal": tmp_path / "j.jsonl", **QUIET}
    cut = trials(agent, "Go.", budget=5, allow_real=True, **options)
    assert list(cut.outcome) == ["passed", "over_budget"]
    whole = trials(agent, "Go.", budget=1, allow_real=True, **options)
    assert (list(whole.outcome), len(script.heard)) == (["passed"] * 2, 6)
    assert whole.recording[1].diff(whole.recording[0]).empty


IN_ANOTHER_PROCESS = """
import sys
from agentsim import trials
from tests.adapters.providers.pairs import Pair
from tests.adapters.shop import Shop

class Server:
    url = sys.argv[1]

for name in sys.argv[2:]:
    agent = Pair(name, Server, Shop()).agent()
    trials(agent, "Go.", n=1, allow_real=True, journal=f"{name}.jsonl", progress=False)
"""
ONE_OF_EACH = [f"{framework}-chat" for framework in SPOKEN]


def test_a_journal_knows_the_same_agent_in_another_process(server, tmp_path, monkeypatch):
    for package in KITS.values():
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    for name in ONE_OF_EACH:
        agent = Pair(name, server, Shop()).agent()
        for n in (1, 2):
            table = trials(
                agent, "Go.", n=n, allow_real=True, journal=f"{name}.jsonl", progress=False
            )
        assert list(table.outcome) == ["passed"] * 2
    server.take()
    command = [sys.executable, "-c", IN_ANOTHER_PROCESS, server.url, *ONE_OF_EACH]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True)
    assert (done.returncode, server.take()) == (0, []), done.stderr.decode()


@only(*ONE_OF_EACH)
@pytest.mark.parametrize("change", ["instructions", "model", "tools", "code"])
def test_a_journal_notices_a_change_to_a_frameworks_agent(pair, change, tmp_path, monkeypatch):
    options = {"n": 1, "allow_real": True, "journal": tmp_path / "j.jsonl", "progress": False}
    trials(pair.agent(), "Go.", **options)
    if change == "instructions":
        monkeypatch.setattr(pair.kit, "INSTRUCTIONS", "Be curt.")
    elif change == "model":
        monkeypatch.setattr("tests.adapters.providers.models.GPT", "gpt-4o")
    elif change == "tools":
        pair.tools = pair.tools[:1]
    else:
        monkeypatch.setattr(pair.tools[0], "__doc__", "Finds nothing.")
    with pytest.raises(UsageError, match="What has changed: agent"):
        trials(pair.agent(), "Go.", **options)
