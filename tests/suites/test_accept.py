"""`Suite.accept`."""

import json
import os
from pathlib import Path

from agentsim import Agent, ScriptedModel, SimulatedUser, Simulator, Suite, call, load
from tests.suites.kit import QUIET, Program, ran, results, rows, transcript
from tests.suites.test_check import Shop, find, fly


def files():
    return {path.name: path.read_bytes() for path in Path("runs").iterdir()}


def test_it_records_again_only_what_has_changed_and_runs_no_tool():
    shop = Shop("closed", "Hurry.")
    suite = Suite("runs", shop.agent)
    old = ran(Shop().agent)
    old.metadata.update(ticket=17, reward=1)
    suite.add(old, "old")
    suite.add(ran(Shop(instructions="Hurry.").agent), "new")
    before = files()
    assert rows(suite.accept(**QUIET), "run", "status", "model_calls") == [("old", "accepted", 3)]
    assert (shop.asked, shop.ran, files()["new.jsonl"]) == (3, [], before["new.jsonl"])
    assert (files().keys(), suite.accept(**QUIET).empty) == (before.keys(), True)
    assert load("runs/old.jsonl").metadata == {
        "ticket": 17,
        "agent": "agent",
    }

    # A result that came through the old recording can still be checked against the real tool.
    assert set(suite.check(["find"], **QUIET).status) == {"result changed"}
    suite.accept("old", ["find"], **QUIET)
    assert results(load("runs/old.jsonl")) == [{"status": "closed"}, "paid"]
    assert "pay" not in shop.ran


def test_a_fault_that_was_mocked_stays_in_its_conversation():
    suite = Suite("runs", (shop := Shop(instructions="Hurry.")).agent)
    suite.add(ran(Shop().agent, mocks={"find": ConnectionError("down")}), "outage")
    suite.accept(real_tools=["find"], **QUIET)
    suite.expect_same(real_tools=["find"])
    assert ("down" in results(load("runs/outage.jsonl"))[0], shop.ran) == (True, [])


def test_the_user_says_again_all_that_they_said():
    def agent(instructions):
        return Agent(lambda chat: f"{instructions} {chat.position}", instructions=instructions)

    user = SimulatedUser(ScriptedModel(["One.", "Two.", "###STOP###"]), "Count.")
    with Simulator(agent("Old"), user=user) as sim:
        sim.run()
    (suite := Suite("runs", agent("New"))).add(sim, "a")
    suite.accept(**QUIET)
    assert list(load("runs/a.jsonl").timeline.text) == ["One.", "New 0", "Two.", "New 1"]
    suite.expect_same()


def test_one_that_cannot_be_finished_keeps_its_file(monkeypatch):
    shop = Shop()
    suite = Suite("runs", shop.agent)
    suite.add(ran(shop.agent), "a")
    suite.add(ran(Agent(ScriptedModel([call("fly"), "Ok."]), tools=[fly])), "trip")
    Path("runs/bad.jsonl").write_text("{")
    before = files()

    def note_on(*replies, **options):
        agent = Agent(ScriptedModel(replies), tools=[shop.find, shop.pay, find_more])
        table = Suite("runs", agent).accept(**options, **QUIET).set_index("run")
        assert (list(table.status), files()) == (["kept"] * 3, before)
        assert "another agent" in table.note["trip"]
        return table.note["a"]

    assert "The logs do not have find_more()" in note_on(call("find_more"), "Done.")
    assert "The script has run out" in note_on(call("find"))
    assert "budget" in note_on(call("find"), "Done.", budget=1)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in note_on("Done.")


def find_more():
    raise AssertionError("No tool runs.")


def test_a_file_that_holds_more_than_our_one_run_stays_as_it_is():
    def policy(got, messages):
        return "Done." if got else ("find", {})

    program = Program(policy, find, system="Help.", template="Please do this: {}")
    suite = Suite("runs", program.agent)
    Path("runs").mkdir()
    log = transcript(
        ("find", {}, '{"a":1}'), "Done.", system="Help.", user="Please do this: Go on."
    )
    Path("runs/log.jsonl").write_text(f"{json.dumps({'messages': log})}\n" * 2)
    with ran(program.agent, journal="runs/journal.jsonl").fork() as sim:
        sim.rewind(at=1).run()
        sim.save("runs/branches.jsonl", branches=True)
    before, names = files(), suite.names
    for program.system in ("Hurry.", "Rush."):
        assert list(suite.accept(**QUIET).status) == ["accepted"] * 4
        suite.expect_same()
        assert suite.names == names
        assert files().items() > before.items()
        assert files().keys() - before.keys() == {f"{name}.accepted.jsonl" for name in names}
    sent = load("runs/log[1].accepted.jsonl").request(3).messages
    assert (sent[1]["content"], sent[-1]["content"]) == ("Please do this: Go on.", '{"a":1}')
