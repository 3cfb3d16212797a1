"""OpenAIModel through the real SDK, against a loopback server."""

import asyncio
import logging
import pickle
import threading
import traceback

import pytest

from agentsim import Agent, Chat, ModelError, OpenAIModel, Simulator, Tool, UsageError
from agentsim.agents.openai.credentials import is_trusted
from tests.kit import of_kind, outputs, values, wait_until
from tests.models.loopback import Loopback, delta, part, plain, refusal, says, silence, stream
from tests.toolsets.rig import refusing_url

KEY = "sk-test-5d41402abc4b2a76"
USAGE = {"prompt_tokens": 12, "completion_tokens": 5}
CALLED = delta("tool_calls")


def find(order: str = "any") -> str:
    """Look up an order."""
    return f"found {order}"


def simulator(tools=(find,), runner="thread", **settings):
    agent = Agent(OpenAIModel("m", **settings), tools=tools, instructions="Be brief.")
    return Simulator(agent, runner=runner)


def run(server, *script, **settings):
    server.script += script
    with simulator(**settings) as sim:
        sim.run("hi")
    return sim


@pytest.mark.parametrize("runner", ["thread", "nested"])
def test_parallel_calls_usage_and_a_final_reply(server, runner):
    calls = stream(
        {"choices": []},
        delta(content="Looking."),
        part("find", "", index=0, id="x"),
        part("find", '{"ord', index=1, id="y"),
        part(None, '{"order": "A"}', index=0),
        part(None, 'er": "B"}', index=1),
        CALLED,
        {"choices": [], "usage": USAGE},
    )
    sim = run(server, calls, says("Both found."), runner=runner, options={"temperature": 0})
    assert {e.call_id: e.output for e in outputs(sim)} == {"x": "found A", "y": "found B"}
    rows = sim.timeline.set_index("text")
    assert list(rows.loc["Looking.", ["input_tokens", "output_tokens"]]) == [12, 5]
    assert (sim.events[-1].text, sim.events[-1].input_tokens) == ("Both found.", None)
    first, second = server.bodies
    assert set(first) == {"model", "messages", "tools", "stream", "stream_options", "temperature"}
    assert first["tools"][0]["function"]["description"] == "Look up an order."
    assert [m["role"] for m in second["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "tool",
    ]


def test_text_shows_while_it_is_being_written(server):
    rest = threading.Event()
    server.script.append(stream(delta(content="It "), rest, delta("stop", content="shipped.")))
    with simulator() as sim:
        sim.say("hi")
        sim.step(timeout=0)
        wait_until(sim, lambda: [call.text for call in sim.running] == ["It "])
        rest.set()
        sim.run()
    assert sim.events[-1].text == "It shipped."


@pytest.mark.parametrize("streaming", [True, False])
def test_a_whole_response_is_read_whether_or_not_a_stream_was_asked_for(server, streaming):
    calls = [{"id": "", "function": {"name": "find", "arguments": {"order": o}}} for o in "AB"]
    first = {"choices": [{"message": {"tool_calls": calls}}], "usage": USAGE}
    second = {"choices": [{"message": {"content": [{"type": "text", "text": "Done."}]}}]}
    sim = run(server, plain(200, first), plain(200, second), stream=streaming)
    assert (sorted(values(sim)), sim.events[-1].text) == (["found A", "found B"], "Done.")
    assert sim.events[1].output_tokens == 5
    assert server.bodies[0].get("stream", False) is streaming


A, B = '{"order": "A"}', '{"order": "B"}'
NO_OBJECT = "Error: the arguments for find must be one JSON object, but were: "


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([part("find", A, index=0, id="")], ["found A"]),
        ([part("find", {"order": "A"}, index=0, id="x")], ["found A"]),
        ([part("find", "", index=0, id="x")], ["found any"]),
        ([part("find", '{"order', index=0, id="x")], [NO_OBJECT + '{"order']),
        ([part("find", "[1]", index=0, id="x")], [NO_OBJECT + "[1]"]),
        ([part("find", A, index=0, id="x"), part("find", B, index=1, id="x")], None),
        ([part("find", A, index=0, id="x"), part("find", B, index=0, id="y")], None),
        ([part("find", A), part("find", B)], None),
        ([part("find", A[:4], index=0), part("find", A[4:], index=0)], ["found A"]),
        ([part("fi", None, index=0), part("nd", A, index=0)], ["found A"]),
    ],
)
def test_malformed_calls_are_read_and_sent_back_well_formed(server, parts, expected):
    sim = run(server, stream(*parts, CALLED), says("ok"))
    assert sorted(values(sim)) == (expected or ["found A", "found B"])
    assert sim.events[-1].text == "ok"
    ids = {event.call_id for event in of_kind(sim, "function_call")}
    assert ids == {event.call_id for event in outputs(sim)}
    assert len(ids) == len(outputs(sim))


def test_names_schemas_and_text_that_a_server_would_refuse_are_made_fit(server):
    tools = [Tool(lambda: "\ud83d", name=name, parameters={}) for name in ("db.read", "db/read")]

    def call_the_second(handler):
        name = server.bodies[0]["tools"][1]["function"]["name"]
        stream(part(name, "{}", index=0), part("", "{}", index=1), CALLED)(handler)

    sim = run(server, call_the_second, says("ok"), tools=tools)
    assert {(e.tool, e.is_error) for e in outputs(sim)} == {("db/read", False), ("", True)}
    assert sim.events[-1].text == "ok"


def test_options_about_tools_are_left_out_with_no_tools_and_none_removes_a_field(server):
    options = {"tool_choice": "auto", "stream_options": None}
    sim = run(server, stream(delta("stop", refusal="No.")), tools=(), options=options)
    assert set(server.bodies[0]) == {"model", "messages", "stream"}
    assert sim.events[-1].text == "No."


def test_the_sdk_retries_429_and_500(server):
    sim = run(server, refusal(429, "slow down"), refusal(500, "oops"), says("ok"))
    assert ([event.text for event in sim.events], len(server.bodies)) == (["hi", "ok"], 3)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ([refusal(429, "slow down")] * 2, "HTTP 429: slow down"),
        ([plain(500, "<h1>oops</h1>", "text/html")] * 2, "HTTP 500: <h1>oops"),
        ([refusal(400, "too long")], "HTTP 400: too long"),
        ([stream(part("find", A, index=0), cut=True)], "was cut"),
        ([stream(delta(content="It has"))], "ended before the reply was complete"),
        ([stream(delta(content="It"), {"error": {"message": "overloaded"}})], "overloaded"),
        ([stream(delta("length"))], "finish_reason is 'length'"),
        ([stream(part("find", "", index=0), delta("length"))], "cut off the call of find"),
        ([stream(part("find", " \n", index=0), delta("length"))], "cut off the call of find"),
        ([plain(200, "<html>")], "not JSON"),
        ([plain(200, [1])], "no chat completion"),
    ],
)
def test_a_failed_call_is_logged_and_can_be_stepped_again(server, script, message):
    server.script += [*script, says("ok")]
    with simulator(max_retries=1) as sim:
        sim.run("hi")
        assert (sim.status, type(sim.error)) == ("failed", ModelError)
        assert message in sim.reason
        sim.step()
        assert [event.kind for event in sim.events] == ["message", "error", "message"]
        assert sim.events[-1].text == "ok"


def test_a_server_that_is_silent_or_absent_is_an_error(server):
    silent = run(server, silence, timeout=0.05, max_retries=0)
    with refusing_url() as url:
        absent = run(server, base_url=url, max_retries=0)
    assert "timed out" in of_kind(silent, "error")[0].text
    assert f"{url[7:]}: the connection failed" in of_kind(absent, "error")[0].text


def test_stopping_a_call_hangs_up(server):
    server.script.append(silence)
    with simulator() as sim:
        sim.say("hi")
        sim.step(timeout=0)
        server.until(lambda: server.bodies)
        sim.stop()
        server.until(lambda: server.connections == 0)
        assert sim.status == "paused"


def test_a_copy_works_on_any_loop_and_reads_the_key_at_each_call(server, monkeypatch):
    server.script += [says("ok")] * 4
    chat = Chat([{"role": "user", "content": "hi"}])
    model = pickle.loads(pickle.dumps(OpenAIModel("m", base_url=server.url)))  # noqa: S301
    assert asyncio.run(model(chat)).text == "ok"
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    monkeypatch.setenv("OTHER_KEY", "other")
    for each in (model, *(OpenAIModel("m", api_key_env=name) for name in ("OTHER_KEY", None))):
        asyncio.run(each(chat))
    assert server.keys == [None, f"Bearer {KEY}", "Bearer other", None]


@pytest.mark.parametrize(
    "echo",
    [
        refusal(401, f"Incorrect key {KEY}, also known as {KEY[:11]}****2a76."),
        plain(403, "x" * 580 + KEY, "text/plain"),
        stream({"error": {"message": KEY}}),
    ],
)
def test_the_key_shows_nowhere_even_if_the_server_echoes_it(
    server, echo, monkeypatch, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script.append(echo)
    model = OpenAIModel("m")
    with Simulator(Agent(model)) as sim:
        sim.run("hi")
        sim.save(tmp_path / "run.jsonl")
        error = sim.error and (traceback.format_exception(sim.error), sim.error.__context__)
        shown = [sim, sim.reason, sim.events, error, model, vars(model), pickle.dumps(model)]
        everything = repr(shown) + (tmp_path / "run.jsonl").read_text() + caplog.text
    assert server.keys == [f"Bearer {KEY}"]
    assert "[hid" in everything
    assert KEY[:10] not in everything


def test_a_key_in_a_reply_reaches_the_agent_but_no_file(server, monkeypatch, tmp_path):
    monkeypatch.setenv("FOR_THE_GATEWAY", key := "in-a-variable-of-any-name")
    server.script.append(stream(delta(content=f"Bad {key[:9]}"), delta("stop", content=key[9:])))
    sim = run(server, api_key_env="FOR_THE_GATEWAY")
    sim.save(tmp_path / "run.jsonl")
    assert sim.events[-1].text == f"Bad {key}"
    assert key[:9] not in (tmp_path / "run.jsonl").read_text()


@pytest.fixture
def stranger(server):
    with Loopback() as other:
        yield other
        other.shutdown()


def ask(model):
    return asyncio.run(model(Chat([{"role": "user", "content": "hi"}])))


def noting_headers(seen, respond):
    def note(handler):
        seen.append(str(handler.headers))
        respond(handler)

    return note


def test_the_default_key_goes_to_another_server_only_if_it_is_named(server, stranger, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    stranger.script += [says("ok"), says("ok"), refusal(401, "Who are you?")]
    ask(OpenAIModel("m", base_url=stranger.url))
    ask(OpenAIModel("m", base_url=stranger.url, api_key_env="OPENAI_API_KEY"))
    with pytest.raises(ModelError, match=r"no key was sent.*api_key_env"):
        ask(OpenAIModel("m", base_url=stranger.url))
    assert stranger.keys == [None, f"Bearer {KEY}", None]


@pytest.mark.parametrize("is_redirected", [False, True])
def test_nothing_else_of_openais_reaches_another_server(
    server, stranger, monkeypatch, is_redirected
):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"{KEY}-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}-GATE\nAuthorization: {KEY}")
    there, here = [], []
    moved = {"Location": f"{stranger.url}/chat/completions", "Content-Length": 0}
    server.script.append(noting_headers(here, lambda h: h.begin(307, "text/plain", moved)))
    stranger.script.append(noting_headers(there, says("ok")))
    assert ask(OpenAIModel("m", base_url=None if is_redirected else stranger.url)).text == "ok"
    assert KEY not in there[0]
    assert [f"{KEY}-GATE" in sent and f"{KEY}-ORG_ID" in sent for sent in here] == [
        True
    ] * is_redirected


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://api.openai.com/v1", True),
        ("https://EU.api.openai.com:443/v1/", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.org/v1", False),
        ("https://myapi.openai.com/v1", False),
        ("https://example.org/api.openai.com", False),
    ],
)
def test_which_addresses_are_openais(url, gets_it):
    assert is_trusted(url) is gets_it


@pytest.mark.parametrize(
    ("value", "message"), [("", "variable MY_KEY"), (f"{KEY}\nx", "character")]
)
def test_a_missing_or_broken_key_is_an_error_before_any_request(
    server, monkeypatch, value, message
):
    monkeypatch.setenv("MY_KEY", value)
    error = of_kind(run(server, api_key_env="MY_KEY"), "error")[0]
    assert message in error.text
    assert (server.bodies, KEY in repr(error)) == ([], False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": "127.0.0.1:11434"}, "must be a URL"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "no credentials"),
        ({"api_key_env": KEY}, "not a key"),
        ({"options": {"api_key": KEY}}, "cannot set 'api_key'"),
        ({"options": {"n": 2}}, "one reply"),
        ({"options": {"stop": object()}}, "JSON data"),
        ({"tool_calls": "xml"}, '"native" or "json"'),
        ({"timeout": 0}, "above 0"),
        ({"max_retries": -1}, "whole number"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, message):
    with pytest.raises(UsageError, match=message) as caught:
        OpenAIModel("m", **settings)
    assert KEY not in str(caught.value)
