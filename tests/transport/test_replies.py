"""What is read from the copy of a reply, and what is kept of it."""

import base64
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentsim import Agent, OpenAIModel, Reply, Simulator, ToolCall, adapt, load
from agentsim.adapters.transport.bodies import BodyParser
from agentsim.providers import CODECS
from agentsim.providers.framing import EventReader, encoded_events
from agentsim.providers.reading import read_body
from tests.kit import outputs
from tests.transport.kit import (
    HI,
    cannot_tell,
    chat,
    chat_stream,
    chunk,
    claude,
    message,
    response,
    saved,
    text,
)
from tests.transport.server import AMAZON, KEY, SSE, Raw, sse, wrapped

CHAT, RESPONSES, _, GEMINI, CONVERSE, INTERACTIONS = CODECS
OSLO, ROME = '{"city": "Oslo"}', '{"city": "Rome"}'


def weather(city):
    return f"sunny in {city}"


def piece(arguments, name=None, **more):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


def posting(server, path="/chat/completions", **fields):
    httpx = pytest.importorskip("httpx")
    return lambda _: (
        httpx.post(server.url + path, json={"model": "m", "messages": HI, **fields}).content
    )


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece(OSLO[:5], "weather", id="a"),
            piece(OSLO[5:]),
            chunk(tool_calls=[{"extra_content": {}}]),
            piece(ROME, "weather", id="b"),
        ],
        [piece(OSLO, "weather", id="a", index=0), piece(ROME, "weather", id="b", index=0)],
        [
            piece(OSLO, "weather", id="a", index=0),
            piece("", "weather", id="a", index=0),
            piece(ROME, index=0),
        ],
        [
            piece(OSLO[:5], "weather", index=0),
            piece(OSLO[5:], index=1),
            piece(ROME, "weather", index=2),
        ],
        [piece("", "weather", index=1), piece(ROME, "weather", index=7), piece(OSLO, index=1)],
    ],
    ids=["no index", "one index", "one id", "an index for each chunk", "in turns"],
)
def test_streamed_calls_with_no_finish_reason(pieces):
    reading = read_body(CHAT, b"".join(pieces))
    assert ([call.arguments for call in reading.reply.calls], reading.is_complete) == (
        [OSLO, ROME],
        True,
    )


def test_content_that_is_a_list_and_then_text():
    thought = [{"type": "thinking", "thinking": [text("Easy.")]}]
    reply = read_body(
        CHAT, chunk(content="") + chunk(content=thought) + chunk("stop", content="Four.")
    ).reply
    assert (reply.text, reply.reasoning) == ("Four.", "Easy.")


def test_responses_items_with_no_content_or_call_id():
    whole = response({"type": "message"}, message("Hi."), {"type": "function_call", "name": "look"})
    reply = read_body(RESPONSES, json.dumps(whole).encode()).reply
    assert (reply.text, [call.name for call in reply.calls]) == ("Hi.", ["look"])


def test_a_result_that_is_a_list_of_texts_stays_a_list():
    step = {"type": "function_result", "call_id": "a", "result": ["some text", "more"]}
    (output,) = INTERACTIONS.entries([step])
    assert output.data == ["some text", "more"]


def test_geminis_streamed_arguments():
    values = [("$.to.city", "Os"), ("$.to.city", "lo"), ("$['a b'][0]", "x"), ("$['a b'][1]", "y")]
    calls = [
        {"name": "go"},
        *({"partialArgs": [{"jsonPath": p, "stringValue": v}]} for p, v in values),
    ]
    parts = [
        *({"functionCall": each | {"willContinue": True}} for each in calls),
        {"functionCall": {}},
    ]
    body = b"".join(sse({"candidates": [{"content": {"parts": [part]}}]}) for part in parts)
    assert read_body(GEMINI, body).reply.calls == [
        ToolCall("go", {"to": {"city": "Oslo"}, "a b": ["x", "y"]})
    ]


@pytest.mark.parametrize("codec", CODECS, ids=lambda codec: codec.name)
def test_each_codec_reads_what_it_writes(codec):
    reply = Reply("Hello.", [ToolCall("find", {"id": "é"}, "a"), ToolCall("count", {"n": 1}, "b")])
    whole = codec.made_up(reply, "m", "key")
    framing = "amazon" if codec is CONVERSE else "sse"
    reading = read_body(codec, b"".join(encoded_events(codec.events(whole, {}), framing)))
    assert (reading.reply.text, reading.reply.calls, reading.is_complete) == (
        "Hello.",
        codec.read(whole).calls,
        True,
    )


@given(st.sampled_from([b"\n", b"\r\n"]), st.sampled_from([None, 1]), st.integers(1, 40))
def test_events_are_found_however_their_lines_end_and_the_pieces_fall(end, indent, size):
    events = [{"a": "é\u2028"}, {"b": [1]}]
    lines = [
        line
        for e in events
        for line in (
            b"event: x",
            *(
                b"data: " + part
                for part in json.dumps(e, indent=indent, ensure_ascii=False).encode().split(b"\n")
            ),
            b"",
        )
    ]
    body, reader = end.join([b": hello", *lines, b""]), EventReader()
    found = [
        event for at in range(0, len(body), size) for event in reader.add(body[at : at + size])
    ]
    assert found + reader.finish() == events


VALUES = st.recursive(
    st.none() | st.integers() | st.text('é"\\],: a'),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["messages", "é"]), inner)
    ),
    max_leaves=4,
)


@given(
    st.lists(st.tuples(st.integers(0, 6), st.lists(VALUES, max_size=2), VALUES)),
    st.sampled_from([None, 2]),
    st.booleans(),
)
def test_a_growing_request_is_parsed_as_json_does_it(steps, indent, in_ascii):
    parser, messages = BodyParser(), []
    for kept, added, after in steps:
        messages = messages[: kept + 1] + added
        body = {"model": "é", "messages": messages, "tools": after}
        written = json.dumps(body, indent=indent, ensure_ascii=in_ascii).encode()
        assert (parser.parse(written, "messages"), parser.parse(written[:-1], "messages")) == (
            body,
            None,
        )


def test_two_calls_with_one_id_reach_the_program_as_they_are(server):
    whole = chat(None, ("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"}))
    server.answer, post = (
        lambda _: json.loads(json.dumps(whole).replace('"c1"', '"c0"')),
        posting(server),
    )

    def main(words):
        calls = json.loads(post(words))["choices"][0]["message"]["tool_calls"]
        return {each["id"]: weather(**json.loads(each["function"]["arguments"])) for each in calls}

    assert len(outputs(cannot_tell(server, main, [weather]))) == 2


SECRET = "zq81-made-up-7731-kd02"


def with_base64_decoded(file):
    runs = re.findall(rb"eyJ[\w+/]{20,}", file)
    return file + b"".join(base64.b64decode(run[: len(run) // 4 * 4]) for run in runs)


def claude_saying(*pieces):
    deltas = [
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}}
        for p in pieces
    ]
    return [
        {"type": "message_start", "message": claude(text(""))},
        *deltas,
        {"type": "message_stop"},
    ]


@pytest.mark.parametrize(
    ("path", "raw"),
    [
        (
            "/chat/completions",
            chat_stream(chunk(content=SECRET[:9]), chunk("stop", content=SECRET[9:])),
        ),
        ("/chat/completions", Raw([chunk(content=SECRET[:9]), chunk(content=SECRET[9:])], SSE)),
        ("/chat/completions", Raw([json.dumps(chat(SECRET)).replace("-", "\\u002d").encode()])),
        (
            "/chat/completions",
            Raw(
                [json.dumps(chat("Hi.")).encode()], headers={"X-Api-Key": SECRET, "X-Echo": SECRET}
            ),
        ),
        (
            "/model/m/invoke-with-response-stream",
            Raw([*map(wrapped, claude_saying(SECRET[:9], SECRET[9:]))], AMAZON),
        ),
    ],
    ids=["in two events", "in a stream that fails", "escaped", "in headers", "in base64"],
)
def test_a_secret_in_a_response_is_in_no_file_and_comes_back(
    server, monkeypatch, tmp_path, path, raw
):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    server.answer, main = lambda _: raw, posting(server, path, stream=True, anthropic_version="1")
    with Simulator(main) as sim:
        sim.run("Hi.")
        with sim.fork() as fork:
            assert fork.result == sim.result == b"".join(raw.pieces)
    sim.to_html(tmp_path / "run.html")
    written = with_base64_decoded(saved(sim) + (tmp_path / "run.html").read_bytes())
    assert not any(part.encode() in written for part in (SECRET[:4], SECRET[-4:]))
    with Simulator.resume(load(saved(sim)), main) as resumed:
        codec = CHAT if "chat" in path else CODECS[2]
        assert read_body(codec, resumed.result).reply == read_body(codec, sim.result).reply


SPLIT = [chunk(content=SECRET[:9]), chunk(content=SECRET[9:] + " is the key.")]
FRAMES = [*map(wrapped, claude_saying(SECRET[:9], SECRET[9:] + " is the key."))][:-1]
LISTED = [{"candidates": [{"content": {"parts": [{"text": t}]}}]} for t in (SECRET[:9], SECRET[9:])]


@pytest.mark.parametrize(
    ("path", "pieces", "kind"),
    [
        ("/chat/completions", SPLIT, SSE),
        ("/chat/completions", [b"".join(SPLIT)], SSE),
        ("/model/m/invoke-with-response-stream", FRAMES, AMAZON),
        ("/models/m:streamGenerateContent", [json.dumps(LISTED).encode()], "application/json"),
    ],
    ids=["the last event", "one chunk", "a frame", "a list"],
)
def test_a_secret_that_ends_in_an_event_which_is_cut_is_in_no_file(
    server, post, monkeypatch, path, pieces, kind
):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    size = sum(len(b"%x\r\n%s\r\n" % (len(piece), piece)) for piece in pieces)
    server.answer = lambda _: Raw(pieces, kind, cut=size - 7)
    body = {"model": "m", "messages": HI, "contents": [], "anthropic_version": "1", "stream": True}

    def main(_):
        try:
            post(server.url + path, body, lambda _: None)
        except Exception as error:
            return type(error).__name__

    with Simulator(main) as sim:
        sim.run("Hi.")
    assert sim.result is not None
    assert SECRET[-4:].encode() not in with_base64_decoded(saved(sim))
    with Simulator.resume(load(saved(sim)), main) as resumed:
        assert (resumed.result, len(server.take())) == (sim.result, 1)


def test_the_file_grows_in_step_with_the_run(server):
    httpx, server.answer = pytest.importorskip("httpx"), lambda _: chat("Hm.")

    def size(rounds):
        def main(words):
            messages = list(HI)
            with httpx.Client() as client:
                for _ in range(rounds):
                    got = client.post(f"{server.url}/chat/completions", json={"messages": messages})
                    messages += [got.json()["choices"][0]["message"], *HI]

        with Simulator(main) as sim:
            sim.run("Hi.", max_steps=None)
        return len(saved(sim))

    assert size(200) < 10.5 * size(20)


LONG_CACHE = {
    "input_tokens": 10,
    "output_tokens": 100,
    "cache_creation_input_tokens": 100_000,
    "cache_creation": {"ephemeral_1h_input_tokens": 100_000},
}
REASONED = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "completion_tokens_details": {"reasoning_tokens": 5000},
}


def list_price(whole, provider, flavor):
    import genai_prices

    usage = genai_prices.extract_usage(whole, provider_id=provider, api_flavor=flavor)
    return pytest.approx(float(usage.calc_price().total_price))


@pytest.mark.parametrize(
    ("path", "whole", "provider", "flavor"),
    [
        ("/v1/messages", claude(text("Hi.")) | {"usage": LONG_CACHE}, "anthropic", "default"),
        ("/chat/completions", chat("Hi.", model="grok-4", usage=REASONED), "x-ai", "chat"),
        (
            "/chat/completions",
            chat("Hi.", model="openai/gpt-5.1", usage=REASONED),
            "openrouter",
            "chat",
        ),
    ],
)
def test_the_cost_is_what_genai_prices_reads_from_the_reply(server, path, whole, provider, flavor):
    server.answer = lambda _: whole
    assert cannot_tell(server, posting(server, path)).model_calls.cost[0] == list_price(
        whole, provider, flavor
    )


SEARCHED = {"input_tokens": 50, "output_tokens": 3, "server_tool_use": {"web_search_requests": 3}}
CACHED = {"input_tokens": 900, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 800}}
THOUGHT = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
ASKED = {"type": "function_call", "call_id": "a", "name": "weather", "arguments": OSLO}
USED = {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}}


@pytest.mark.parametrize(
    ("path", "whole"),
    [
        ("/chat/completions", chat("Hi.", ("weather", {}), model="grok-4", usage=REASONED)),
        ("/chat/completions", chat("Hi.", model="openai/gpt-5.1", usage=REASONED)),
        ("/responses", response(THOUGHT, message("Hi."), ASKED) | {"usage": CACHED}),
        ("/v1/messages", claude(text("Hi."), USED) | {"usage": LONG_CACHE}),
        (
            "/v1/messages",
            claude({"type": "thinking", "thinking": "Hm."}, USED) | {"usage": SEARCHED},
        ),
    ],
)
def test_a_response_in_a_log_reads_and_costs_as_a_live_one(server, path, whole):
    server.answer = lambda _: whole
    live = cannot_tell(server, posting(server, path))
    logged = load({"request": {"model": "m", "messages": HI}, "response": whole})
    facts = ["model", "finish_reason", "reasoning", "input_tokens", "output_tokens", "cost"]
    assert logged.model_calls[facts].to_dict() == live.model_calls[facts].to_dict()
    assert live.model_calls.cost[0] > 0
    said = [[(e.text, e.tool, e.arguments) for e in run.events[1:]] for run in (logged, live)]
    assert said[0] == said[1]


def test_geminis_counts_in_an_adk_session_are_priced_too():
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 9, "toolUsePromptTokenCount": 9000}
    whole = {"modelVersion": "gemini-2.5-flash", "usageMetadata": usage}
    event = {"id": "e", "invocationId": "i", "author": "a", "content": {"parts": [{"text": "Hi."}]}}
    logged = load({"id": "s", "appName": "a", "userId": "u", "events": [event | whole]})
    assert logged.model_calls.cost[0] == list_price(whole, "google", "default")


def test_a_log_that_counts_tokens_in_its_own_way_is_priced_by_those_counts():
    by_litellm = {"prompt_tokens": 9000, "completion_tokens": 1, "cache_read_input_tokens": 8000}
    by_claude = {"input_tokens": 1000, "output_tokens": 1, "cache_read_input_tokens": 8000}
    logged = load(chat("Hi.", model="claude-sonnet-4-5", usage=by_litellm))
    expected = list_price(claude() | {"usage": by_claude}, "anthropic", "default")
    assert logged.model_calls.cost[0] == expected


def test_a_frameworks_agent_and_our_own_are_priced_from_the_reply_too(server):
    chat_openai = pytest.importorskip("langchain_openai").ChatOpenAI
    from langchain.agents import create_agent

    server.answer = lambda _: chat("Hi.", model="grok-4", usage=REASONED)
    theirs = create_agent(chat_openai(model="m", base_url=server.url, api_key=KEY))
    for agent in (theirs, Agent(OpenAIModel("m", base_url=server.url))):
        with Simulator(agent) as sim:
            sim.run("Hi.")
        assert sim.model_calls.cost[0] == list_price(server.answer(None), "x-ai", "chat")


def test_openai_model_sends_reasoning_back_to_its_own_server_alone(server):
    pytest.importorskip("openai")
    signature = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    details = [
        [{"type": "reasoning.text", "index": 0, **part}]
        for part in ({"text": "H"}, {"text": "m.", "signature": "s"})
    ]
    thinking = [
        chunk(reasoning_content="Hm."),
        *(chunk(reasoning_details=each) for each in details),
    ]
    first = chat_stream(*thinking, piece(OSLO, "weather", id="a", **signature), chunk("tool_calls"))
    server.answer = lambda seen: chat("Sunny.") if seen.body["messages"][1:] else first
    agent = Agent(OpenAIModel("m", base_url=server.url), tools=[weather])
    with Simulator(agent) as sim:
        sim.run("Hi.", until=weather)
        with sim.fork(model=OpenAIModel("other", base_url=server.url)) as fork:
            fork.run()
    with Simulator.resume(load(saved(sim)), agent) as resumed:
        resumed.run()
    other, own = (seen.body["messages"][1] for seen in server.take()[1:])
    assert own["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Hm.", "signature": "s"}
    ]
    assert (own["reasoning_content"], own["tool_calls"][0]["extra_content"]) == (
        "Hm.",
        signature["extra_content"],
    )
    assert (set(other), set(other["tool_calls"][0])) == (
        {"role", "content", "tool_calls"},
        {"id", "type", "function"},
    )


def test_anthropics_middleware_gets_its_own_kind_of_response(server):
    anthropic = pytest.importorskip("anthropic")
    from anthropic.lib.middleware import BetaRefusalFallbackMiddleware

    refusal = claude() | {"stop_reason": "refusal"}
    server.answer = lambda seen: claude(text("Hi.")) if seen.body["model"] == "other" else refusal
    middleware = [BetaRefusalFallbackMiddleware([{"model": "other"}])]
    create = anthropic.Anthropic(
        base_url=server.url, api_key=KEY, middleware=middleware
    ).beta.messages.create
    recording = cannot_tell(
        server, lambda _: create(model="m", max_tokens=9, messages=HI).to_dict()
    )
    assert list(recording.model_calls.finish_reason) == ["refusal", "end_turn"]


@pytest.mark.parametrize("status", [200, 429])
def test_a_failure_is_the_sdks_own_also_from_a_file(server, status):
    openai = pytest.importorskip("openai")
    error = json.dumps({"error": {"message": "Later.", "code": 429}}).encode()
    server.answer = lambda _: Raw([error], status=status, headers={"Retry-After-Ms": "1"})
    create = openai.OpenAI(base_url=server.url, api_key=KEY).chat.completions.create

    def main(words):
        try:
            return create(model="m", messages=HI).to_dict()
        except openai.RateLimitError as limit:
            return limit.body, limit.response.headers["retry-after-ms"], limit.request_id

    assert list(cannot_tell(server, main).model_calls.finish_reason) == ["error"]


def test_a_failure_by_hand_is_neither_wrapped_nor_retried(server):
    create = (
        pytest.importorskip("anthropic").Anthropic(base_url=server.url, api_key=KEY).messages.create
    )

    def main(words):
        with pytest.raises(TimeoutError, match="Mine"):
            create(model="m", max_tokens=9, messages=HI)
        return "handled"

    with Simulator(adapt(main)) as sim:
        sim.say("Hi.")
        sim.answer(TimeoutError("Mine."))
    assert (sim.result, server.take()) == ("handled", [])
