"""VCR.py cassettes, and the YAML that they are in."""

import base64
import gzip
import json
import struct

import pytest
import yaml

from agentsim import FormatError, Reply, ToolCall, TranscriptWarning, load, load_all
from agentsim.formats.input import yaml_text
from agentsim.providers import CODECS
from tests.transcripts import checks, tool_logs
from tests.transcripts.samples import ANSWER, QUESTION
from tests.transcripts.tool_logs import asks, interaction

pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")
USER = {"role": "user", "content": QUESTION}
CALL = ToolCall("weather", {"city": "Köln"}, "c0")


def cassette(*interactions):
    return yaml.safe_dump({"interactions": list(interactions), "version": 1}).encode()


def chat(messages, message, **fields):
    body = {"model": "m", "messages": messages}
    return interaction("/v1/chat/completions", body, {"choices": [{"message": message}]}, **fields)


def says(text):
    return {"role": "assistant", "content": text}


@pytest.mark.parametrize("packing", ["plain", "gzip", "stream"])
@pytest.mark.parametrize("wire", CODECS, ids=lambda wire: wire.name)
def test_each_wire_however_its_response_came(wire, packing):
    whole = wire.made_up(Reply("Let me see.", [CALL]), "m-1", "k")
    events = [
        next(iter(e.values())) if wire.name == "converse" else e for e in wire.events(whole, {})
    ]
    answer = {
        "plain": whole,
        "gzip": gzip.compress(json.dumps(whole).encode()),
        "stream": "".join(f"data: {json.dumps(e)}\r\n\r\n" for e in events),
    }[packing]
    body = {"model": "m", "messages": [USER], "input": [USER], "api_key": "secret"}
    body["contents"] = [{"parts": [{"text": QUESTION}]}]
    if wire.name == "converse":
        body["messages"] = [{"role": "user", "content": [{"text": QUESTION}]}]
    elif wire.name == "interactions":
        body["input"] = QUESTION
    path = "/model/m" if wire.name == "converse" else "/models/m"
    run = load(cassette(interaction(f"{path}{wire.endings[0]}?key=secret", body, answer)))
    assert checks.said(run) == [("user", QUESTION), ("agent", "Let me see.")]
    assert checks.exchanges(run) == [("weather", {"city": "Köln"})]
    assert (run.request(1).model, run.events[1].model) == (
        "m",
        "m" if wire.name == "converse" else "m-1",
    )
    assert "secret" not in repr([run.metadata, run.request(1).settings])


def frames(events):
    """Amazon's event stream, with no headers. Checksums are not looked at."""
    bodies = [json.dumps(event).encode() for event in events]
    return b"".join(
        struct.pack(">III", len(body) + 16, 0, 255) + body + b"\xff" * 4 for body in bodies
    )


def test_bedrocks_streams():
    use = {"toolUseId": "c0", "name": "weather"}
    converse = [
        {"contentBlockIndex": 0, "delta": {"reasoningContent": {"text": "Hm."}}},
        {"contentBlockIndex": 1, "start": {"toolUse": use}},
        *(
            {"contentBlockIndex": 1, "delta": {"toolUse": {"input": t}}}
            for t in ('{"city":', '"Köln"}')
        ),
        {"stopReason": "tool_use"},
        {"usage": {"inputTokens": 4, "outputTokens": 2}},
    ]
    wire = next(wire for wire in CODECS if wire.name == "anthropic")
    whole = wire.made_up(Reply(None, [CALL]), "m", "k")
    chunks = [
        {"bytes": base64.b64encode(json.dumps(e).encode()).decode()} for e in wire.events(whole, {})
    ]
    body = {"anthropic_version": "1", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    kind = "application/vnd.amazon.eventstream"
    runs = load_all(
        cassette(
            interaction("/model/a%3A0/converse-stream", body, frames(converse), content_type=kind),
            interaction(
                "/model/b/invoke-with-response-stream", body, frames(chunks), content_type=kind
            ),
        )
    )
    assert [checks.exchanges(run) for run in runs] == [[("weather", {"city": "Köln"})]] * 2
    assert [run.request(1).model for run in runs] == ["a:0", "b"]
    assert (runs[0].events[1].reasoning, runs[0].events[1].input_tokens) == ("Hm.", 4)


def test_conversations_that_interleave_are_runs_of_their_own():
    first = {key: chat([USER], asks(key, {})) for key in "ab"}
    second = {
        key: chat(
            [USER, asks(key, {}), {"role": "tool", "tool_call_id": key, "content": key}], says(key)
        )
        for key in "ab"
    }
    runs = load_all(cassette(*first.values(), *second.values()))
    assert [checks.exchanges(run) for run in runs] == [
        [("weather", {}, key, False)] for key in "ab"
    ]
    assert [len(run.request(3).messages) for run in runs] == [3, 3]


def test_a_retry_a_later_turn_and_a_shortened_history_carry_a_run_on():
    refused = interaction(
        "/v1/chat/completions", {"messages": [USER]}, {"error": {"message": "Slow"}}, 429
    )
    result = {"role": "tool", "tool_call_id": "a", "content": "Rain"}
    run = load(
        cassette(
            refused,
            chat([USER], says("Where?")),
            interaction("/weather", {}, "a tool's own request"),
            chat([USER, says("Where?"), {"role": "user", "content": "Here."}], asks("a", {})),
            chat([asks("a", {}), result], says(ANSWER)),
        )
    )
    texts = [event.text or event.tool for event in run.events]
    assert texts == [QUESTION, "HTTP 429: Slow", "Where?", "Here.", "weather", "weather", ANSWER]
    assert run.metadata["skipped"] == {"requests that are no model call": 1}


def test_a_tool_that_the_provider_ran_is_a_call():
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "rain"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": "None"},
    ]
    run = load(cassette(interaction("/v1/messages", {"messages": [USER]}, {"content": content})))
    assert checks.exchanges(run) == [("web_search", {"query": "rain"}, "None", False)]


SEARCH = {"type": "tool_search_call", "id": "s", "status": "completed", "arguments": {"q": "rain"}}
FOUND = {"type": "tool_search_output", "id": "o", "tools": ["weather"]}
SAID = {"type": "message", "role": "assistant", "content": [{"text": ANSWER}]}
LATE = {"call_id": "c"}


@pytest.mark.parametrize(
    "exchanges",
    [
        [([USER], [SEARCH, FOUND, SAID])],
        [([USER, SEARCH, FOUND], [SAID])],
        [([USER], [SEARCH | LATE]), ([USER, SEARCH | LATE, FOUND | LATE], [SAID])],
        [([USER], [SEARCH, FOUND]), ([USER, SEARCH, FOUND], [SAID])],
    ],
    ids=["in the reply", "in the history", "answered by the program", "sent again"],
)
def test_a_providers_tool_keeps_its_result(exchanges):
    sent = [({"model": "m", "input": given}, {"output": said}) for given, said in exchanges]
    run = load(cassette(*(interaction("/v1/responses", *pair) for pair in sent)))
    assert checks.exchanges(run) == [("tool_search", {"q": "rain"}, ["weather"], False)]
    assert checks.said(run) == [("user", QUESTION), ("agent", ANSWER)]


def test_the_own_tools_of_gemini_and_bedrock():
    parts = [
        {"toolCall": {"id": "s", "toolType": "SEARCH", "args": {"q": "rain"}}},
        {"toolResponse": {"id": "s", "response": "Some"}},
    ]
    use = {"toolUseId": "s", "name": "search", "input": {"q": "rain"}, "type": "server_tool_use"}
    blocks = [{"toolUse": use}, {"toolResult": {"toolUseId": "s", "content": [{"text": "Some"}]}}]
    gemini = {"contents": []}, {"candidates": [{"content": {"role": "model", "parts": parts}}]}
    bedrock = {"messages": []}, {"output": {"message": {"role": "assistant", "content": blocks}}}
    events = [
        {"start": {"toolUse": use | {"input": ""}}},
        {"delta": {"toolUse": {"input": '{"q": "rain"}'}}},
        {"contentBlockIndex": 1, "start": {"toolResult": {"toolUseId": "s"}}},
        {"contentBlockIndex": 1, "delta": {"toolResult": [{"text": "Some"}]}},
        {"stopReason": "end_turn"},
    ]
    for path, pair in [
        ("/models/m:generateContent", gemini),
        ("/model/m/converse", bedrock),
        ("/model/m/converse-stream", ({"messages": []}, events)),
    ]:
        run = load(cassette(interaction(path, *pair)))
        assert checks.exchanges(run) == [("search", {"q": "rain"}, "Some", False)]


def test_a_request_to_gemini_in_snake_case():
    def asked(contents, part):
        body = {"contents": contents, "system_instruction": {"parts": [{"text": "Be brief."}]}}
        body["tools"] = [{"function_declarations": [tool_logs.WEATHER]}]
        whole = {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
        return interaction("/models/m:generateContent", body, whole)

    call, result = {"name": "weather", "args": {}}, {"name": "weather", "response": {"sky": "grey"}}
    history = [
        {"role": "user", "parts": [{"text": QUESTION}]},
        {"role": "model", "parts": [{"function_call": call}]},
        {"role": "user", "parts": [{"function_response": result}]},
    ]
    run = load(cassette(asked(history[:1], {"functionCall": call}), asked(history, {"text": "Hm"})))
    assert checks.exchanges(run) == [("weather", {}, {"sky": "grey"}, False)]
    assert checks.said(run) == [("system", "Be brief."), ("user", QUESTION), ("agent", "Hm")]
    assert [tool.name for tool in run.request(1).tools] == ["weather"]


def test_a_call_of_an_unknown_api_is_refused_if_its_messages_would_be_lost():
    messages = {"messages": [USER | {"content": "And in Bonn?"}]}
    known = chat([USER], says(ANSWER))
    with pytest.raises(FormatError, match=r"And in Bonn.*an unknown API"):
        load(cassette(known, interaction("/v2/chat", messages, {})))
    run = load(cassette(known, interaction("/v1beta/cachedContents", messages, {})))
    assert run.metadata["skipped"] == {"requests that are no model call": 1}


def test_what_cannot_be_read_is_told_of():
    unknown = interaction("/v2/chat", {"messages": [USER]}, {})
    broken = interaction("/v1/messages", {"messages": [USER]}, b"\xff", content_encoding="br")
    with pytest.warns(TranscriptWarning, match="an unknown API.*compressed with br"):
        load(cassette(chat([USER], says(ANSWER)), unknown, broken))
    with pytest.raises(FormatError, match="a VCR cassette with no call of"):
        load(cassette(unknown))


def test_a_folder_has_cassettes_among_other_yaml(tmp_path):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(tool_logs.vcr(2)))
    (tmp_path / "config.yml").write_text("model: m\n")
    with pytest.warns(TranscriptWarning, match=r"no transcript: 1 \(config.yml\)"):
        assert load(tmp_path).events == load(tool_logs.vcr(2)).events


LAUGHS = "".join(f"\nk{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]" for n in range(12))
CHAIN = "".join(f"\nk{n + 1}: &k{n + 1} [*k{n}]" for n in range(300))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("!!python/object/apply:builtins.print [ran]", "line 1: not valid YAML, or not safe"),
        ("[" * 100_000, "nest"),  # Some builds of libyaml have a limit of their own.
        ("\n" + "- " * 100_000, "deeper than the limit of 200"),
        (f"&k0 []{CHAIN}", "deeper than the limit of 200"),
        (f"&k0 ha{LAUGHS}", "more than the limit of 10 times its size"),
        ("&a [*a]", "names nothing that has ended"),
        ("\n- a: 1\n b: 2", "line 3: not valid YAML"),
        ("x" * 2**18, "more than the limit of 0.25 MiB of YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_is_unsafe_or_past_a_limit(text, cause, monkeypatch, capsys):
    monkeypatch.setattr(yaml_text, "MAX_CHARACTERS", 2**18)
    with pytest.raises(FormatError, match=cause):
        load(f"interactions: {text}".encode())
    assert not capsys.readouterr().out
