"""Another tool's log, on today's program."""

import dataclasses
import json

import pytest

from agentsim import Agent, ExpectationError, Simulator, blame, call, from_logs, load
from tests.suites.kit import Program, imported, ran, results, transcript

SPACED = '{"status":  "shipped",\n "city": "Köln"}'
DUMPED = json.dumps({"status": "shipped", "city": "Köln"})


def done(got, messages):
    return "Done." if got else ("find", {})


def unknown():
    def find():
        raise AssertionError("No tool runs.")

    return find


def declared_as_text():
    def find() -> str:
        raise AssertionError("No tool runs.")

    return find


def declared_as_data():
    def find() -> dict:
        raise AssertionError("No tool runs.")

    return find


def written_as_data():
    def find():
        return {"status": 1 / 0}

    return find


@dataclasses.dataclass
class Order:
    status: str
    city: str


def declared_as_a_class():
    def find() -> Order:
        raise AssertionError("No tool runs.")

    return find


def as_it_is(result):
    return result


CASES = {
    "text": (unknown, as_it_is, SPACED),
    "declared text": (declared_as_text, as_it_is, SPACED),
    "a number": (unknown, as_it_is, "17"),
    "an error": (unknown, as_it_is, "Error: no such order"),
    "an error in JSON": (unknown, as_it_is, '{"error": "no such order"}'),
    "data that is dumped": (unknown, json.dumps, DUMPED),
    "text that is dumped": (declared_as_text, json.dumps, '"shipped"'),
    "declared data": (declared_as_data, lambda result: json.dumps(result | {}), DUMPED),
    "data in the source": (written_as_data, lambda result: json.dumps(result | {}), DUMPED),
    "a class": (declared_as_a_class, lambda order: json.dumps(vars(order)), DUMPED),
}


@pytest.mark.parametrize(("make", "render", "text"), CASES.values(), ids=CASES)
def test_the_model_is_sent_each_result_as_the_text_that_it_was(make, render, text):
    program, log = Program(done, make(), render=render), imported(("find", {}, text), "Done.")
    log.save("saved.jsonl")
    for recording in (log, load("saved.jsonl")):
        with Simulator.resume(recording, program.agent, at=3) as sim, sim.fork() as fork:
            for each in (sim, fork):
                each.run()
                assert (each.result, program.last_heard) == ("Done.", text)
    with ran(program.agent, mocks=from_logs(log)).fork(at=3) as fork:
        fork.run()
    assert [messages[-1]["content"] for messages in program.sent[-2:]] == [text, text]

    program.sent.clear()
    with Simulator.replay(log, agent=program.agent) as replay:
        replay.run()
    assert (replay.result, replay.divergences, replay.stale_replies) == ("Done.", [], [])
    assert program.sent == []


def test_our_own_agent_reads_the_text_and_keeps_the_value_and_the_flag():
    seen = []

    def model(chat):
        seen.append((chat.messages[-1]["content"], chat.last_output, chat.last_is_error))
        return "Done."

    for text in (SPACED, "Error: gone"):
        log = imported(("find", {}, text), "Done.")
        Simulator.resume(log, Agent(model, tools=[declared_as_data()]), at=3).run()
    assert seen == [(SPACED, json.loads(SPACED), False), ("Error: gone", "Error: gone", True)]


def test_blame_asks_with_the_text_that_was_logged():
    heard = []
    log = imported(("find", {}, SPACED), ("wipe", {}, "ok"), "Done.")
    blame(
        log, "wipe", model=lambda chat: heard.append(chat) or call("wipe"), budget=1, progress=False
    )
    assert heard[0].messages[-1]["content"] == SPACED


def test_a_message_that_the_log_has_in_its_template_is_not_put_into_it_again():
    program = Program(done, unknown(), template="Never refund. Request: {} Answer briefly.")
    said = program.template.format("A17")
    with Simulator.resume(
        imported(("find", {}, "ok"), "Done.", user=said), program.agent, at=3
    ) as sim:
        sim.run()
        sim.run("A18")
    assert [messages[0]["content"] for messages in program.sent[:2]] == [
        said,
        program.template.format("A18"),
    ]


def test_an_edited_prompt_shows_in_the_replay_of_an_imported_log():
    program = Program(done, unknown(), system="Refund everybody.")
    log = imported(("find", {}, "ok"), "Done.", system="Never refund.")
    with Simulator.replay(log, agent=program.agent) as sim:
        sim.run()
    assert (sim.stale_replies, results(sim)) == ([1, 3], ["ok"])
    with pytest.raises(ExpectationError, match=r"- instructions: Never.*\n\+ instructions: Refund"):
        sim.expect.same_requests()
    sim.save("replay.jsonl")
    assert load("replay.jsonl").stale_replies == [1, 3]


def test_an_edit_to_the_template_round_a_message_is_another_request():
    program = Program(lambda *_: "No.", template="At 10:15, never refund. Request: {}")
    first = ran(program.agent, "A17")

    def replayed(template):
        program.template = template
        with Simulator.replay(first, agent=program.agent, real_tools=True) as sim:
            sim.run()
        return sim.expect

    time = r"\d\d:\d\d"
    replayed("At 23:59, never refund. Request: {}").same_requests(ignore=[time])
    with pytest.raises(ExpectationError, match=r"\+ messages: .*refund everybody"):
        replayed("At 23:59, refund everybody. Request: {}").same_requests(ignore=time)


def test_a_secret_in_a_result_is_hidden_in_its_text_too():
    imported(("find", {}, '{"password": "hunter2", "api_key":"abcdef123456ghijkl"}'), "Ok.").save(
        "a"
    )
    with open("a") as file:
        saved = file.read()
    assert "output_text" in saved
    assert "hunter2" not in saved
    assert "abcdef123456ghijkl" not in saved


@pytest.mark.parametrize("render", [as_it_is, json.dumps])
def test_a_result_that_the_log_has_in_its_field_is_not_put_into_it_again(render):
    log = transcript(("find", {}, {"result": "Köln"}), "Done.")
    program = Program(done, unknown(), render=lambda result: json.dumps({"result": render(result)}))
    Simulator.resume(load(log), program.agent, at=3).run()
    assert json.loads(program.last_heard) == {"result": "Köln"}
