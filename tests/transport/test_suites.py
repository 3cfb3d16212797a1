"""A suite of cassettes, on the providers' SDKs, and on a machine with no key."""

import json
import os
import sys
from pathlib import Path

import pytest
import yaml

from agentsim import Suite, adapt
from agentsim.cli import main
from tests.suites.kit import QUIET, imported, rows
from tests.transcripts.tool_logs import interaction
from tests.transport.kit import chat, claude, message, response, text
from tests.transport.server import KEY

SCHEMA = {"type": "object", "properties": {"at": {"type": "string"}}}
SKY = {"at": "sky"}
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY")


def look(at):
    return "blue"


def on_chat(url, system, said):
    client = pytest.importorskip("openai").OpenAI(base_url=url)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": said}]
    tools = [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
    while True:
        got = client.chat.completions.create(model="m", messages=messages, tools=tools)
        messages.append(reply := got.choices[0].message)
        if not reply.tool_calls:
            return reply.content
        for asked in reply.tool_calls:
            result = look(**json.loads(asked.function.arguments))
            messages.append({"role": "tool", "tool_call_id": asked.id, "content": result})


def on_responses(url, system, said):
    client = pytest.importorskip("openai").OpenAI(base_url=url)
    items = [{"role": "user", "content": said}]
    tools = [{"type": "function", "name": "look", "parameters": SCHEMA}]
    while True:
        got = client.responses.create(model="m", instructions=system, input=items, tools=tools)
        items += got.output
        if (asked := got.output[-1]).type != "function_call":
            return got.output_text
        result = look(**json.loads(asked.arguments))
        items.append({"type": "function_call_output", "call_id": asked.call_id, "output": result})


def on_anthropic(url, system, said):
    client = pytest.importorskip("anthropic").Anthropic(base_url=url)
    messages = [{"role": "user", "content": said}]
    fixed = {"model": "m", "max_tokens": 9, "tools": [{"name": "look", "input_schema": SCHEMA}]}
    while True:
        got = client.messages.create(system=system, messages=messages, **fixed)
        messages.append({"role": "assistant", "content": got.content})
        if (asked := got.content[-1]).type != "tool_use":
            return asked.text
        result = {"type": "tool_result", "tool_use_id": asked.id, "content": look(**asked.input)}
        messages.append({"role": "user", "content": [result]})


def on_gemini(url, system, said):
    client = pytest.importorskip("google.genai").Client(http_options={"base_url": url})
    contents = [{"role": "user", "parts": [{"text": said}]}]
    tools = [{"function_declarations": [{"name": "look", "parameters": SCHEMA}]}]
    while True:
        config = {"system_instruction": system, "tools": tools}
        got = client.models.generate_content(model="m", contents=contents, config=config)
        if not got.function_calls:
            return got.text
        result = {"name": "look", "response": {"colour": look(**got.function_calls[0].args)}}
        contents.append(got.candidates[0].content)
        contents.append({"role": "user", "parts": [{"function_response": result}]})


def gemini(*parts):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


def with_the_servers_own_fields(reply):
    said = reply["choices"][0]["message"]
    said |= {"refusal": None, "annotations": [], "reasoning_content": "Hm."}
    said["tool_calls"][0]["index"] = 0
    return reply


CALLED = {"type": "function_call", "id": "fc_1", "call_id": "c0", "status": "completed"}
REPLIES = {
    on_chat: [with_the_servers_own_fields(chat(None, ("look", SKY))), chat("Blue.")],
    on_responses: [
        response(
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"},
            CALLED | {"name": "look", "arguments": '{"at":"sky"}'},
        ),
        response(message("Blue."), key="resp_2"),
    ],
    on_anthropic: [
        claude(
            {"type": "thinking", "thinking": "Hm.", "signature": "x"},
            text("Let me see."),
            {"type": "tool_use", "id": "c0", "name": "look", "input": SKY},
        ),
        claude(text("Blue."), key="msg_2"),
    ],
    on_gemini: [
        gemini({"functionCall": {"name": "look", "args": SKY}, "thoughtSignature": "eA=="}),
        gemini({"text": "Blue."}),
    ],
}


@pytest.fixture(params=REPLIES)
def suite_with(request, server, tmp_path, monkeypatch):
    """Records the bare program in a cassette. Returns a function from its prompt to a suite."""
    for name in KEYS:
        monkeypatch.setenv(name, KEY)
    program, replies = request.param, REPLIES[request.param]
    server.answer = lambda _: replies[len(server.seen) - 1]
    assert program(server.url, "Help.", "Hi.") == "Blue."
    made = [interaction(s.path, s.body, r) for s, r in zip(server.take(), replies, strict=True)]
    Path(tmp_path, "a.yaml").write_text(yaml.safe_dump({"interactions": made, "version": 1}))
    yield lambda system: Suite(
        tmp_path, adapt(lambda said: program(server.url, system, said), tools=[look])
    )
    assert server.take() == []


def test_what_a_server_added_to_its_reply_is_no_change(suite_with):
    suite_with("Help.").expect_same()
    assert suite_with("Help.").compare(**QUIET).empty
    assert rows(suite_with("Hurry.").check(**QUIET), "status", "step") == [("request changed", 1)]


def test_a_check_needs_no_key_and_leaves_none(suite_with, monkeypatch, caplog):
    for name in KEYS:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GEMINI_API_KEY", "")  # As a CI service sets a secret that it lacks.
    before = dict(os.environ)
    suite_with("Help.").expect_same()
    assert list(suite_with("Hurry.").check(**QUIET).status) == ["request changed"]
    assert dict(os.environ) == before
    assert [record for record in caplog.records if record.name == "agentsim"] == []


def test_the_command_checks_a_module_that_makes_its_client_on_import(
    server, tmp_path, monkeypatch, capsys
):
    pytest.importorskip("openai")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (file := tmp_path / "makes_a_client.py").write_text(
        "from openai import OpenAI\n"
        f"client = OpenAI(base_url={server.url!r})\n"
        "def main(said):\n"
        "    client.chat.completions.create(model='m', messages=[dict(role='user', content=said)])"
    )
    Suite(folder := tmp_path / "runs", lambda said: said).add(imported("Hello."), "a")
    assert main(["suite", "compare", str(folder), f"{file}:main"]) == 2
    assert "OPENAI_API_KEY" in capsys.readouterr().err
    assert main(["suite", "check", str(folder), f"{file}:main"]) == 0
    assert ("OPENAI_API_KEY" in os.environ, server.take()) == (False, [])
    del sys.modules["makes_a_client"]
