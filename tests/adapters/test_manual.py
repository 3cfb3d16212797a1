import importlib
import inspect
import re

import pytest

from agentsim import Simulator
from tests.adapters import test_conformance, test_mcp_tools
from tests.adapters.kit import KITS, LACKING, SDK_LOOPS
from tests.adapters.shop import completion, results
from tests.conftest import ROOT
from tests.models.loopback import Loopback

FRAMEWORKS = (ROOT / "docs/frameworks.md").read_text(encoding="utf-8")


def rows(heading):
    section = FRAMEWORKS.split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [line.strip("| ").split(" | ") for line in lines[1:]]


def test_the_capability_table_says_what_the_suite_tests():
    tests = [
        n for m in (test_conformance, test_mcp_tools) for n in vars(m) if n.startswith("test_")
    ]
    others = ("own", *SDK_LOOPS)
    tested = {
        name: [kit not in LACKING.get(name, ()) for kit in KITS if kit not in others]
        for name in tests
    }
    claimed = {
        f"test_{test.strip('`')}": [cell.startswith("yes") for cell in cells]
        for _, test, *cells in rows("Capabilities")
    }
    # The page says that every framework passes the tests that the table leaves out.
    assert {name: [True] * 5 for name in tests} | claimed == tested


def test_the_manual_lists_each_adapters_options():
    from agentsim.adapters import frameworks

    listed = {row[0].strip("`"): re.findall(r"`(\w+)`", row[-1]) for row in rows("What to pass")}
    for framework in frameworks.FRAMEWORKS:
        pytest.importorskip(framework.bases[0][0])
        module, _, name = framework.adapter.rpartition(".")
        adapter = getattr(importlib.import_module(f"agentsim.adapters.{module}"), name)
        assert listed[framework.extra] == list(inspect.signature(adapter).parameters)[1:]


def test_the_while_loop_over_the_openai_sdk(monkeypatch):
    pytest.importorskip("openai")
    adapter = importlib.import_module("docs.while_loop").Support()
    function = {"name": "find_order", "arguments": '{"order_id": "A17"}'}
    asks = completion(
        content=None, tool_calls=[{"id": "a", "type": "function", "function": function}]
    )
    with Loopback() as server, Simulator(adapter) as sim:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "for the loopback server")
        server.script += [asks, completion(content="Pending."), completion(content="Shipped.")]
        sim.run("Where is A17?")
        with sim.fork(before="find_order") as fork:
            assert len(server.bodies) == 2
            fork.mocks["find_order"] = {"status": "shipped"}
            fork.run()
        server.shutdown()
    assert results(sim) == [({"status": "pending"}, "real")]
    assert (sim.events[-1].input_tokens, fork.events[-1].text) == (9, "Shipped.")
    assert server.bodies[-1]["messages"][-1]["content"] == '{"status": "shipped"}'
