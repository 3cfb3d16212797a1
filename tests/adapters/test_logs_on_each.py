"""Logs as mocks and as a suite, whatever runs the agent."""

import json

import pytest

from agentsim import Simulator, Suite, call, from_logs, played_by
from tests.adapters.kit import INSTRUCTIONS, Script
from tests.adapters.providers.models import SPOKEN
from tests.adapters.providers.pairs import only, played
from tests.adapters.shop import FIND
from tests.suites.kit import QUIET, imported, ran, results, rows, transcript

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def lookup(order_id: str) -> str:
    """Look up an order."""
    raise AssertionError("No tool runs.")


LOOKUP = call("lookup", order_id="A17")


@pytest.mark.parametrize("text", ['{"status":   "shipped"}', "Error: no such order"])
def test_an_imported_result_is_the_text_that_it_was(kit, text):
    script, log = Script(LOOKUP, "Done."), imported(("lookup", LOOKUP.arguments, text), "Done.")
    agent = kit.agent(script, [lookup])
    with Simulator.resume(log, agent, at=3) as sim:
        sim.run()
    ran(agent, mocks=from_logs(log))
    # Some frameworks put each result into a field of their own.
    for heard in (script.heard[0][-1], script.last_heard):
        assert heard in (text, str({"result": text}), json.dumps({"result": text}))


def test_a_run_is_the_mocks_of_the_next_and_a_model_plays_the_rest(kit, shop):
    first = ran(kit.agent(Script(FIND, "Done."), shop.tools))
    script = Script(FIND, call("count_stock", item="pen"), "Done.")
    mocks = from_logs(first, missing=played_by(lambda chat: "7"))
    with ran(kit.agent(script, shop.tools), mocks=mocks).fork() as fork:
        assert (results(fork), fork.stale_replies) == ([*results(first), 7], [])
    assert (len(shop.ran), fork.timeline.made_up.sum()) == (1, 1)


def test_a_suite(kit, shop, tmp_path):
    agent = kit.agent(script := Script(FIND, "Done."), shop.tools)
    (suite := Suite(tmp_path, agent)).add(ran(agent), "ours")
    log = transcript(("find_order", FIND.arguments, '{"status": "lost"}'), "Done.")
    (tmp_path / "theirs.json").write_text(json.dumps(log))
    script.heard.clear()
    assert rows(suite.check(**QUIET), "status") == [("same",)] * 2
    assert script.heard == []

    edited = Suite(tmp_path, kit.agent(Script("Sorry.", "Done."), [*shop.tools, lookup]))
    verdicts = rows(edited.compare(1, **QUIET), "run", "step", "verdict")
    assert verdicts == [
        (run, *rest) for rest in [(1, "changed"), (3, "same")] for run in suite.names
    ]
    assert rows(edited.accept(**QUIET), "run", "status") == [("ours", "accepted")]
    edited.expect_same("ours")
    assert len(shop.ran) == 1


@only(*[f"{framework}-{wires[-1]}" for framework, wires in SPOKEN.items()])
def test_a_suite_on_a_providers_own_client(pair, server, shop, tmp_path):
    (suite := Suite(tmp_path, pair.agent())).add(played(pair.agent()), "a")
    sent, tools_run = server.bodies[:], len(shop.ran)
    suite.expect_same()
    assert (suite.compare(**QUIET).empty, server.bodies) == (True, sent)

    table = suite.compare(replace={INSTRUCTIONS: "Hurry up."}, **QUIET)
    assert rows(table, "verdict", "model_calls") == [("same", 1)] * len(sent)
    assert all("Hurry up." in json.dumps(body) for body in server.bodies[len(sent) :])
    assert (server.refused, len(shop.ran)) == ([], tools_run)
