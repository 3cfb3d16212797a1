"""A model plays a tool."""

import json

import pytest

from agentsim import (
    Agent,
    HumanModel,
    MockError,
    Reply,
    ScriptedModel,
    Simulator,
    call,
    from_logs,
    load,
    played_by,
    sweep,
    trials,
)
from tests.forks.kit import script
from tests.suites.kit import QUIET, Program, imported, ran, results, rows


def find(order: str) -> dict:
    """Look up an order."""
    raise AssertionError("No tool runs.")


A, B = call("find", order="A"), call("find", order="B")


def agent_that(*replies):
    return Agent(ScriptedModel([*replies, "Done."]), tools=[find])


class Player:
    def __init__(self):
        self.briefings = []

    def __call__(self, chat):
        self.briefings.append(json.loads(chat.messages[-1]["content"]))
        return f'```json\n{{"answer": {len(self.briefings)}}}\n```'


def test_it_is_told_the_schema_the_examples_and_the_run_so_far():
    player, log = Player(), imported(("find", {"order": "Z"}, '{"status": "lost"}'), "Done.")
    ran(agent_that(A, B), "Where are they?", {find: played_by(player, examples=log)})
    briefing = player.briefings[1]
    assert briefing["tool"]["description"] == "Look up an order."
    assert briefing["tool"]["parameters"]["required"] == ["order"]
    assert briefing["examples"] == [{"arguments": {"order": "Z"}, "result": {"status": "lost"}}]
    assert briefing["run so far"][0]["text"] == "Where are they?"
    assert {"result of": "find", "result": {"answer": 1}} in briefing["run so far"]
    assert briefing["call"] == {"tool": "find", "arguments": {"order": "B"}}


def test_the_same_call_gets_the_same_result_and_a_fork_takes_it_from_the_log():
    player, agent = Player(), agent_that(Reply(calls=[A, A]), B, A)
    sim = ran(agent, mocks={find: played_by(player)})
    expected = [{"answer": number} for number in (1, 1, 2, 1)]
    sim.save("run.jsonl")
    resumed = Simulator.resume(load("run.jsonl"), agent, at=6)
    resumed.mocks[find] = played_by(Player())
    for fork in (sim.fork(at=1), sim.fork(at=4), resumed):
        with fork:
            fork.run()
        assert results(fork) == results(sim) == expected
        assert fork.timeline.made_up.sum() == 4
    assert len(player.briefings) == 2
    with sim.fork(at=1) as fork:  # Another player is asked anew.
        fork.mocks[find] = played_by(lambda chat: "new")
        fork.run()
    assert set(results(fork)) == {"new"}


def test_what_is_made_up_is_marked_wherever_it_goes():
    mocks = from_logs(
        imported(("find", {"order": "A"}, "open"), "Ok."), missing=played_by(Player())
    )
    sim = ran(agent_that(A, B), mocks=mocks)
    assert sim.styled.to_html().count("[made up]") == 1
    assert ran(agent_that(B), mocks=from_logs(sim)).timeline.made_up.sum() == 1
    variants = {"logged": {}, "new": {"agent": agent_that(A, B)}}
    table = trials(agent_that(A), "Go.", n=3, variants=variants, mocks=mocks, **QUIET)
    assert table.summary().made_up.to_dict() == {"logged": 0, "new": 3}
    swept = sweep(agent_that(A), "Go.", {find: {"a": 1, "b": played_by(Player())}}, **QUIET)
    assert list(swept.made_up) == [False, True]


def broken(chat):
    raise ConnectionError("down")


@pytest.mark.parametrize(
    ("model", "why"), [(broken, "failed: ConnectionError: down"), (lambda chat: A, "gave no text")]
)
def test_a_player_that_fails_is_no_failure_of_the_tool_or_the_agent(model, why):
    with Simulator(agent_that(A)) as sim:
        sim.mocks[find] = played_by(model)
        sim.run("Go.")
        assert (results(sim), sim.pending[0].tool) == ([], "find")
        assert why in sim.events[-1].text
        assert why in sim.reason
        sim.mocks[find] = played_by(ScriptedModel(["fine"]))
        sim.run()
        assert results(sim) == ["fine"]
    table = trials(agent_that(A), "Go.", n=1, mocks={find: played_by(model)}, **QUIET)
    assert (table.outcome[0], table.success.isna().all()) == ("unanswered", True)


def test_a_program_that_expects_data_gets_data_and_the_players_request_is_no_step():
    ask, said = script("Certainly!"), []

    def player(chat):
        said.append(ask(list(chat.messages))["content"])
        return said[-1] if len(said) == 1 else '{"days": 3}'

    def policy(got, messages):
        return got[0] if got else ("find", {"order": "A"})

    program = Program(policy, find, render=lambda result: f"{result['days']} days")
    sim = ran(program.agent, mocks={find: played_by(player)})
    assert (sim.result, len(said), list(sim.model_calls.step)) == ("3 days", 2, [1, 3])


def test_its_calls_count_towards_the_budget():
    player = Player()
    table = trials(agent_that(A), "Go.", n=3, budget=4, mocks={find: played_by(player)}, **QUIET)
    assert (rows(table, "outcome"), len(player.briefings)) == ([("passed",), ("over_budget",)], 1)


def test_a_person_can_play_it_and_a_name_cannot():
    sim = ran(agent_that(A), mocks={find: played_by(HumanModel())})
    assert "answer it by hand" in sim.reason
    with pytest.raises(MockError, match="OpenAIModel"):
        played_by("gpt-4o")
