"""A fork's instructions and model make a request that its provider takes, or else an error."""

import json

import pytest

from agentsim import Simulator, UsageError, adapt, trials
from agentsim.providers.codec import with_text
from tests.transport.kit import HI, chat, claude, forked, message, response, text
from tests.transport.server import KEY, whole

MARK = {"cache_control": {"type": "ephemeral"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
AFTER_A_THOUGHT = [*HI, {"role": "assistant", "content": [THOUGHT, text("Yes?")]}, *HI]
CACHED = {"contents": [{"parts": [{"text": "Hi."}]}], "cachedContent": "cachedContents/1"}


def posting(server, path, body):
    httpx, server.answer = pytest.importorskip("httpx"), lambda _: {}
    return lambda _: httpx.post(server.url + path, json=body).status_code


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (
            "Rules. Manual. Now. More.",
            [text("Rules. "), text("Manual.") | MARK, text(" Now. More.")],
        ),
        ("Laws. Manual. Now.", [text("Laws. "), text("Manual.") | MARK, text(" Now.")]),
        ("Rules. Guide. Now.", [text("Rules. "), text("Guide.") | MARK, text(" Now.")]),
        ("Rules. Manual.", [text("Rules. "), text("Manual.") | MARK]),
        ("Other.", [text("Other.") | MARK]),
    ],
)
def test_blocks_keep_their_places_and_cache_marks(new, expected):
    assert with_text([text("Rules. "), text("Manual.") | MARK, text(" Now.")], new) == expected


def binding(seen):
    """Answer as a model that has bound its thinking to the old instructions."""
    sent = json.dumps(seen.body)
    if THOUGHT["signature"] in sent and "drop_block" not in sent and "Old." not in sent:
        return whole({"error": {"message": "The block is bound to a different conversation."}}, 400)
    return claude(THOUGHT, text("Yes?"))


SIGNED = [
    {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}},
    {"text": "Yes?"},
]


@pytest.mark.parametrize(
    ("path", "fields", "binds", "with_thinking"),
    [
        ("/v1/messages", {"model": "m", "thinking": {"type": "adaptive"}}, True, [True]),
        ("/v1/messages", {"model": "m"}, True, [True, False]),
        ("/v1/messages", {"model": "m"}, False, [True]),
        ("/model/m/invoke", {"anthropic_version": "1"}, True, [True, False]),
        (
            "/model/m/converse",
            {"system": [], "messages": [{"role": "assistant", "content": SIGNED}]},
            True,
            [True, False],
        ),
    ],
)
def test_signed_thinking_is_kept_unless_the_server_refuses_it(
    server, path, fields, binds, with_thinking
):
    main = posting(server, path, {"system": "Old.", "messages": AFTER_A_THOUGHT, **fields})
    server.answer = binding if binds else server.answer
    fork = forked(main, instructions="New.")
    assert (fork.result, len(fork.model_calls)) == (200, 1)
    assert ["c2ln" in json.dumps(seen.body) for seen in server.seen] == with_thinking
    assert ("anthropic-beta" in server.seen[0].headers) == ("thinking" in fields)


@pytest.mark.parametrize(
    ("path", "body", "new_path", "model"),
    [
        (
            "/deployments/old/chat/completions?v=1",
            {"model": "old", "messages": HI},
            "/deployments/new/chat/completions?v=1",
            "new",
        ),
        ("/responses", {"prompt": {"id": "pmpt_1"}}, "/responses", "new"),
        ("/models/old:generateContent", {"contents": []}, "/models/new:generateContent", None),
        (
            "/models/old@1:rawPredict",
            {"anthropic_version": "1", "messages": HI},
            "/models/new:rawPredict",
            None,
        ),
        ("/v1beta/interactions", {"model": "old", "input": "Hi."}, "/v1beta/interactions", "new"),
    ],
)
def test_another_model_is_named_where_its_provider_looks(server, path, body, new_path, model):
    forked(posting(server, path, body), model="new")
    assert [(seen.path, seen.body.get("model")) for seen in server.take()] == [(new_path, model)]


THREAD = {"type": "continue", "previous_message_id": "msg_of_yesterday"}


@pytest.mark.parametrize(
    ("path", "body", "change", "cause"),
    [
        ("/models/m:generateContent", CACHED, "instructions", "cached content"),
        ("/models/m:generateContent", CACHED, "model", "cached content"),
        ("/endpoints/7:generateContent", {"contents": []}, "model", "tuned model"),
        ("/responses", {"prompt": {"id": "pmpt_1"}}, "instructions", "stored prompt"),
        (
            "/model/arn%3Aaws%3Aprompt%2FA/converse",
            {"promptVariables": {}},
            "instructions",
            "stored prompt",
        ),
        ("/v1beta/interactions", {"agent": "research", "input": "Hi."}, "model", "its agent"),
        (
            "/v1/messages",
            {"model": "m", "messages": HI, "thread": THREAD},
            "instructions",
            "thread",
        ),
    ],
)
def test_a_change_that_cannot_be_applied_is_an_error_that_no_handler_hides(
    server, path, body, change, cause
):
    ask = posting(server, path, body)

    def main(words):
        try:
            return ask(words)
        except Exception:
            return "Sorry."

    with pytest.raises(UsageError, match=cause):
        forked(main, **{change: "new"})
    table = trials(main, "Hi.", n=1, variants={"fixed": {change: "new"}}, progress=False)
    assert (table.success.isna().all(), server.take()) == (True, [])


@pytest.mark.parametrize("thinking", [{"type": "adaptive"}, None])
def test_a_framework_keeps_its_cache_marks_and_its_request_is_made_valid_too(server, thinking):
    chat_anthropic = pytest.importorskip("langchain_anthropic").ChatAnthropic
    from langchain.agents import create_agent
    from langchain_core.messages import SystemMessage

    server.answer = binding
    model = chat_anthropic(
        model="claude-fable-5-1",
        base_url=server.url,
        api_key=KEY,
        thinking=thinking,
        max_tokens=9,
    )
    with Simulator(create_agent(model, system_prompt=SystemMessage([text("Old.") | MARK]))) as sim:
        sim.run("Hi.")
        with sim.fork(instructions="New.") as fork:
            fork.run("Again.")
    seen = server.take()[-1]
    assert seen.body["system"] == [text("New.") | MARK]
    assert (fork.events[-1].text, "c2ln" in json.dumps(seen.body)) == ("Yes?", bool(thinking))


def test_a_framework_on_azure_goes_to_the_other_deployment(server):
    azure = pytest.importorskip("langchain_openai").AzureChatOpenAI
    from langchain.agents import create_agent

    server.answer = lambda _: chat("Hi.")
    model = azure(azure_endpoint=server.url, azure_deployment="old", api_key=KEY, api_version="1")
    with Simulator(create_agent(model)) as sim:
        sim.say("Hi.")
        with sim.fork(model="new") as fork:
            fork.run()
    assert [seen.path for seen in server.take()] == [
        "/openai/deployments/new/chat/completions?api-version=1"
    ]


def test_a_framework_on_a_stored_prompt_is_refused(server):
    agents = pytest.importorskip("agents")
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    server.answer = lambda _: response(message("Hi."))
    model = agents.OpenAIResponsesModel("m", AsyncOpenAI(base_url=server.url, api_key=KEY))
    with Simulator(adapt(agents.Agent("a", model=model, prompt={"id": "pmpt_1"}))) as sim:
        sim.say("Hi.")
        with (
            sim.fork(instructions="New.") as fork,
            pytest.raises(UsageError, match="stored prompt"),
        ):
            fork.run()
    assert server.take() == []
