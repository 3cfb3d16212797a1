"""What each model call was sent, and the rest of what a run keeps of it."""

import asyncio
import json

import pandas as pd
import pytest

from agentsim import (
    Adapter,
    Agent,
    Chat,
    Conversation,
    DivergenceError,
    Reply,
    Usage,
    UsageError,
    call,
    load,
)
from agentsim.simulator.commands import Back
from tests.kit import counted, of_kind, outputs, scripted, values
from tests.time_travel.test_files import VERSION_1


class Loop(Adapter):
    """Each turn is one model call for each history that `histories()` gives."""

    def __init__(self, histories, **options):
        self.histories, self.options = histories, options

    def start(self):
        loop = self

        class Talk(Conversation):
            async def turn(self, text, gate):
                async def reply():
                    return "ok"

                for messages in loop.histories():
                    await gate.model(Chat(messages, **loop.options), reply)

        return Talk()


def reloaded(sim, folder, **options):
    sim.save(folder / "run.jsonl", **options)
    return load(folder / "run.jsonl")


def said(text):
    return {"role": "user", "content": text}


def test_a_request_is_what_the_model_got_also_after_a_save(simulate, tmp_path):
    got = []

    def model(chat):
        got.append(chat)
        return [call("lookup", n=1), "done"][chat.position]

    sim = simulate(Agent(model, tools=[counted()[0]], instructions="Be brief."))
    sim.run("go")
    for run in (sim, sim.cell(), reloaded(sim, tmp_path)):
        assert [run.request(1), run.request(3)] == got
    assert sim.request(1).messages == [{"role": "system", "content": "Be brief."}, said("go")]
    with pytest.raises(UsageError, match=r"Step 2 is no model call.*step 1"):
        sim.request(2)


def test_a_file_with_no_requests_has_them_rebuilt():
    recording = load(VERSION_1)
    request = recording.request(recording.model_calls.step.max())
    assert (request.exact, request.model, request.messages[-1]["role"]) == (False, None, "tool")


def changed_in_place():
    history = [said("a"), {"role": "user", "content": [{"text": "b"}]}]
    yield history
    history[1]["content"][0]["text"] = "changed"
    yield history
    history[0]["content"] = "also changed"
    yield history


def sliding(rounds=6):
    for start in range(rounds):
        yield [said(f"{n:0100}") for n in range(start, start + 20)]


def summarised():
    yield [said("a"), said("b"), said("c")]
    yield [said("a"), said("in short")]
    yield []
    yield [{"role": "system", "content": "New."}, said("a")]


@pytest.mark.parametrize("histories", [changed_in_place, sliding, summarised])
def test_a_rewritten_history_is_kept_as_each_call_had_it(simulate, tmp_path, histories):
    sim, expected = simulate(Loop(histories)), [json.loads(json.dumps(h)) for h in histories()]
    sim.run("go")
    with sim.fork() as fork:
        for run in (sim, fork, reloaded(sim, tmp_path)):
            assert [run.request(step).messages for step in run.model_calls.step] == expected
        assert fork.stale_replies == []


def test_the_file_grows_in_step_with_the_run(simulate, tmp_path):
    def size(agent):
        sim = simulate(agent)
        sim.run("go", max_steps=None)
        sim.save(tmp_path / "run.jsonl")
        return (tmp_path / "run.jsonl").stat().st_size

    def growing(rounds):
        replies = [call("lookup", n=n) for n in range(rounds)]
        return scripted(*replies, "done", tools=[counted()[0]], instructions="Be brief. " * 100)

    assert size(growing(1000)) < 11 * size(growing(100))
    assert size(Loop(lambda: sliding(100))) < 100 * 700  # Each request is 2,000 characters.


def test_no_key_or_header_is_kept(simulate, tmp_path):
    settings = {"api_key": "s3", "extra_headers": {"X-Team": "s3"}, "max_tokens": 5}
    sim = simulate(Loop(lambda: [[said("a")]], settings=settings | {"more": {"auth": "s3"}}))
    sim.run("go")
    assert reloaded(sim, tmp_path).request(1).settings == {"max_tokens": 5, "more": {}}
    assert "s3" not in (tmp_path / "run.jsonl").read_text(encoding="utf-8")


def test_model_calls(simulate):
    known = Reply("a", usage=Usage(10**6, 10**5), model="gpt-4o", finish_reason="length")
    sim = simulate(scripted(known, Reply("b", reasoning="Hm."), "c"))
    sim.run("one")
    sim.run("two")
    sim.say("three")
    sim.answer("by hand")
    table = sim.model_calls
    assert (list(table.step), list(table.source)) == ([1, 2, 3], ["real", "real", "manual"])
    assert (table.cost[0], table.finish_reason[0], table.reasoning[1]) == (3.5, "length", "Hm.")
    assert all(pd.isna(table[name][1]) for name in ("model", "input_tokens", "cost"))
    assert list(sim.fork().model_calls.source) == ["replay"] * 3
    assert "[ended: length] a" in sim.styled.to_html()


def test_branches_are_saved_only_when_asked_for(simulate, tmp_path):
    sim = simulate(scripted(call("lookup"), "done", tools=[counted()[0]]))
    sim.run("go")
    sim.rewind(at=2)
    sim.answer("other")
    assert reloaded(sim, tmp_path).branches == ()
    recording = reloaded(sim, tmp_path, branches=True)
    (branch,) = recording.branches
    assert (values(recording), values(branch)) == (["other"], ["real"])
    assert branch.request(3) == sim.branches[0].request(3)


def test_a_request_that_holds_the_time_gets_a_stale_reply(simulate):
    clock = iter(range(100))
    sim = simulate(Loop(lambda: [[said("a")], [said(f"It is {next(clock)}.")]]))
    sim.run("go")
    fork = sim.fork()
    assert (sim.stale_replies, fork.stale_replies) == ([], [2])
    assert fork.request(2).messages == [said("It is 1.")]


def test_with_several_candidates_and_no_match_nothing_is_guessed(simulate):
    clock = iter(range(100))

    class Both(Conversation):
        async def turn(self, text, gate):
            async def reply():
                return "ok"

            chats = [Chat([said(f"{city} at {next(clock)}")]) for city in ("Oslo", "Rome")]
            await asyncio.gather(*(gate.model(chat, reply) for chat in chats))

    sim = simulate(type("Gathering", (Adapter,), {"start": lambda self: Both()})())
    sim.say("go")
    sim.run()
    with pytest.raises(DivergenceError, match=r"(?s)no telling.*Oslo at 0.*Rome at 1.*Oslo at 2"):
        sim.fork()


def test_a_fork_that_strays_is_shown_the_nearest_request(simulate):
    histories = [[said("Plan a trip.")], [said("Book a hotel in Oslo.")]]
    sim = simulate(Loop(lambda: histories))
    sim.run("go")
    histories[:] = [[said("Plan a holiday.")]]
    with pytest.raises(DivergenceError, match=r"nearest.*step 1.*\n- .*a trip.*\n\+ .*a holiday"):
        sim.fork()


def test_back_undoes_the_call_that_ended_last(simulate):
    sim = simulate(scripted([call("lookup", n=1), call("lookup", n=2)], tools=[counted()[0]]))
    sim.run("go", max_steps=1)
    sim.answer("by hand", 3)
    sim.step(2)
    sim._send(Back())
    assert [(event.step, event.output) for event in outputs(sim)] == [(3, "by hand")]
    assert [pending.step for pending in sim.pending] == [2]


def test_an_earlier_failure_stays_when_going_back(simulate):
    sim = simulate(scripted(call("lookup"), "done", tools=[counted()[0]]))
    sim.say("go")
    sim.answer(TimeoutError("slow"))
    sim.run()
    for step in (3, 2, 1):
        sim.rewind(at=step)
        assert [event.text for event in of_kind(sim, "error")] == ["TimeoutError: slow"]
