"""The provider cannot tell a simulator, a fork or a resumed file from the bare agent."""

import json

import pytest

from agentsim import Simulator, adapt, call
from tests.adapters.kit import INSTRUCTIONS, Script
from tests.adapters.providers import models
from tests.adapters.providers.pairs import (
    SCRIPT,
    TEXTS,
    every_pair,
    finish,
    only,
    played,
    reloaded,
)
from tests.adapters.providers.server import HEADER, KEY, StandIn
from tests.adapters.providers.wires import Says
from tests.adapters.shop import errors


@every_pair
def test_the_provider_cannot_tell(pair, server, tmp_path):
    pair.kit.bare(pair.agent(), *TEXTS)
    bare = server.take()
    assert len(bare) == len(SCRIPT)
    with played(pair.agent()) as sim:
        assert server.take() == bare
        recording, asked = reloaded(sim, tmp_path), list(sim.model_calls["step"])
        for step in range(1, asked[-1] + 1):
            with sim.fork(at=step) as fork:
                assert server.take() == []
                finish(fork)
            assert server.take() == bare[sum(earlier < step for earlier in asked) :], step
    for count, step in enumerate(asked[1:], 1):
        with sim.fork(at=step) as fork:
            part = reloaded(fork, tmp_path)
        with Simulator.replay(part, agent=pair.agent()) as resumed:
            finish(resumed)
        assert server.take() == bare[count:], step
    assert [recording.request(step) for step in asked] == [sim.request(step) for step in asked]


@every_pair
def test_a_model_call_is_logged_whole_and_with_no_key_or_header(pair, server, tmp_path):
    with played(pair.agent()) as sim:
        recording = reloaded(sim, tmp_path)
    saved = (tmp_path / "run.jsonl").read_text(encoding="utf-8")
    assert (KEY in saved, HEADER in saved) == (False, False)
    table = recording.model_calls
    name = {"anthropic": models.CLAUDE, "gemini": models.GEMINI}.get(pair.wire, models.GPT)
    assert set(zip(table.model, table.input_tokens, table.source, strict=True)) == {
        (name, 90, "real")
    }
    assert (table.cost > 0).all()
    if pair.framework != "livekit":  # Its chunks have no reasoning and no finish reason.
        assert list(table.output_tokens) == [50] * 4
        assert table.finish_reason.notna().all()
        if pair.wire != "chat":
            assert list(table.reasoning.dropna()) == [says.thought for says in SCRIPT[:3]]
    request = recording.request(table.step[1])
    assert (request.model, request.exact) == (name, True)
    assert [m["role"] for m in request.messages] == ["system", "user", "assistant", "tool", "tool"]
    assert request.messages[0]["content"].startswith(INSTRUCTIONS)
    assert {tool.name for tool in request.tools} == {"find_order", "count_stock", "refund"}


@every_pair
def test_an_edited_call_reaches_the_provider(pair, server):
    with Simulator(pair.agent()) as sim:
        sim.say(TEXTS[0])
        sim.step()
        sim.edit({"order_id": "Z99"})
        sim.step()
        sim.step()
        sim.step()
    sent = server.take()[-1]
    if pair.wire == "responses":
        sent = server.wires["/responses"].conversation(sent)
    assert ("Z99" in json.dumps(sent), "A17" in json.dumps(sent)) == (True, False)


@every_pair
def test_the_provider_takes_a_reply_written_by_hand(pair, server):
    with Simulator(pair.agent()) as sim:
        sim.say(TEXTS[0])
        sim.answer([call("find_order", order_id="Z99"), call("count_stock", item="tea")])
        finish(sim)
    assert len(server.take()) == len(SCRIPT) - 1


def failures(run):
    return [text.partition(":")[0] for text in errors(run)]


@every_pair
@pytest.mark.parametrize("ending", ["refusal", "length"])
def test_a_refusal_or_a_cut_reply_ends_a_fork_the_same_way(pair, server, tmp_path, ending):
    server.script[:] = [Says("I cannot", ending=ending), Says("Fine.")]
    with Simulator(pair.agent()) as sim:
        sim.run(TEXTS[0])
        server.take()
        recording, ended, failed = reloaded(sim, tmp_path), sim.status, failures(sim)
        with sim.fork() as fork, Simulator.replay(recording, agent=pair.agent()) as resumed:
            assert (failures(fork), server.take()) == (failures(sim), [])
            assert fork.model_calls.finish_reason.equals(sim.model_calls.finish_reason)
            if sim.pending:  # The framework takes it for a failure of the model.
                assert [call.step for call in fork.pending] == [1]
                return
            resumed.run()
            sent = []
            for run in (sim, fork, resumed):
                assert (run.status, failures(run)) == (ended, failed)
                run.run(TEXTS[1])
                sent.append(server.take())
            assert sent[0] == sent[1] == sent[2] != []


@only("openai_agents-responses")
@pytest.mark.filterwarnings("ignore:.*ran again for real")
def test_a_conversation_that_the_server_keeps_goes_on_in_a_fork(pair, server, tmp_path):
    from agents import Runner

    inner = pair.agent()

    async def ask(request: str) -> str:
        return (await Runner.run(inner, request, auto_previous_response_id=True)).final_output

    outer = pair.kit.agent(Script(call("ask", request=TEXTS[0]), "Done."), [ask], "front")
    with Simulator(outer) as sim:
        sim.run("Go.")
        sent, calls = server.take(), sim.model_calls
        assert ["previous_response_id" in body for body in sent] == [False, True, True]
        for count, step in enumerate(calls.step[calls.agent == "support"]):
            with sim.fork(at=step) as fork:
                fork.run()
            assert server.take() == sent[count:]
        with sim.fork(before="count_stock") as fork:
            fork.edit({"item": "tea"}, "count_stock")
            fork.run()
        assert "tea" in json.dumps(server.take()[0])


@only("adk-gemini")
def test_grounding_is_kept(pair, server, tmp_path):
    seen = []

    def note(callback_context, llm_response):
        if grounding := llm_response.grounding_metadata:
            seen.append(grounding.grounding_chunks[0].web.title)

    agent = pair.agent(after_model_callback=note)
    with played(agent) as sim, sim.fork():
        finish(Simulator.replay(reloaded(sim, tmp_path), agent=agent))
    assert seen == ["Orders"] * 6


@only("adk-gemini")
@pytest.mark.parametrize("ending", ["MALFORMED_FUNCTION_CALL", "SAFETY"])
def test_a_reply_with_no_content_goes_as_it_does_in_adk_alone(pair, server, ending):
    seen = []
    agent = pair.agent(after_model_callback=lambda llm_response, **_: seen.append(llm_response))
    server.script[:] = [Says(ending=ending)]
    assert pair.kit.bare(agent, *TEXTS) is None
    bare, endings = server.take(), [(r.error_code, r.finish_reason) for r in seen]
    seen.clear()
    with played(agent.clone({"model": pair.model()})) as sim:
        assert (server.take(), [(r.error_code, r.finish_reason) for r in seen]) == (bare, endings)
        assert set(sim.model_calls.finish_reason) == {ending}
        seen.clear()
        with sim.fork():
            assert [(r.error_code, r.finish_reason) for r in seen] == endings


@only(
    "pydantic_ai-anthropic",
    "openai_agents-responses",
    "adk-gemini",
    "langchain-chat",
    "livekit-chat",
)
def test_streamed_text_shows_as_it_comes(pair):
    options, seen = {"stream": True}, []
    if pair.framework == "adk":
        from google.adk.agents.run_config import RunConfig, StreamingMode

        options = {"run_config": RunConfig(streaming_mode=StreamingMode.SSE)}
    with Simulator(adapt(pair.agent(), **({} if pair.framework == "livekit" else options))) as sim:
        sim._core.settings.listeners.add(lambda: seen.extend(call.text for call in sim.running))
        sim.say(TEXTS[0])
        finish(sim)
        with sim.fork(at=4) as fork:
            finish(fork)
            assert fork.diff(sim).empty
    assert {SCRIPT[0].text, SCRIPT[2].text} <= {*seen}


@every_pair
def test_a_fork_with_other_instructions_and_another_model(pair, server):
    """It sends what an agent that was written that way sends."""
    with played(pair.agent()) as sim:
        before = server.take()
        with sim.fork(at=4, instructions=lambda old: old.replace("orders", "parcels")) as fork:
            finish(fork)
            after = server.take()
            assert after != before[1:]
            assert json.dumps(after).replace("with parcels", "with orders") == json.dumps(
                before[1:]
            )
            texts = [fork.request(step).messages[0]["content"][:18] for step in (1, 4)]
            assert [text.startswith(INSTRUCTIONS) for text in texts] == [True, False]
            with fork.fork(at=6) as again:
                finish(again)
                assert server.take() == after[1:]
        with sim.fork(at=4, model=lambda chat: f"I have {len(chat.tools)} tools.") as fork:
            fork.run()
            assert (fork.events[-1].text, server.take()) == ("I have 3 tools.", [])
        with StandIn([*SCRIPT[:1], Says("From elsewhere.")]) as other:
            model = getattr(models, pair.framework)(pair.wire, other.url)
            with sim.fork(at=4, model=model) as fork:
                fork.run()
            assert (fork.events[-1].text, server.take()) == ("From elsewhere.", [])
            (sent,) = other.take()
            assert sent["tools"] == before[1]["tools"]
