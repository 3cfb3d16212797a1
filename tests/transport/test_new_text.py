"""`replace=`, `settings=` and `blame` on a program's own requests."""

import json

import pytest

from agentsim import Simulator, adapt, blame
from tests.transport.kit import chat, chat_stream, chunk, forked, text
from tests.transport.server import whole
from tests.transport.test_changes import MARK, posting
from tests.transport.test_clients import PATH, tool_loop

SCHEMA = {
    "properties": {"description": {"description": "Old.", "default": {"description": "kept"}}}
}
BARE = {"properties": {"description": {"default": {"description": "kept"}}}}
EMPTY, IMAGE = "(empty)", {"type": "image", "source": {"data": "kept"}}
USE = {"type": "tool_use", "id": "t", "name": "f", "input": {}}
CALL = {"id": "t", "type": "function", "function": {"name": "f", "arguments": "{}"}}


def said(role, content):
    return {"role": role, "content": content}


def result(content):
    return {"type": "tool_result", "tool_use_id": "t", "content": content}


def parts(role, *items):
    return {"role": role, "parts": list(items)}


def bedrock_result(*content):
    return said("user", [{"toolResult": {"toolUseId": "t", "content": list(content)}}])


# For each API: a request, and what it becomes with no "Old." and with two settings.
REQUESTS = {
    "/chat/completions": (
        {
            "messages": [
                *(said("system", "Old."), said("user", [text("Ol"), text("d.")])),
                said("assistant", "Old.") | {"tool_calls": [CALL]},
                said("tool", '{"a":"Old. New."}') | {"tool_call_id": "t"},
            ],
            "tools": [{"function": {"name": "f", "description": "Old.", "parameters": SCHEMA}}],
            "max_completion_tokens": 1,
        },
        {
            "messages": [
                said("user", [text(EMPTY)]),
                said("assistant", None) | {"tool_calls": [CALL]},
                said("tool", '{"a":" New."}') | {"tool_call_id": "t"},
            ],
            "tools": [{"function": {"name": "f", "parameters": BARE}}],
            **{"max_completion_tokens": 9, "temperature": 0},
        },
    ),
    "/responses": (
        {"model": "m", "instructions": "Old. New.", "input": "Old."},
        {
            "model": "m",
            "instructions": " New.",
            "input": EMPTY,
            "max_output_tokens": 9,
            "temperature": 0,
        },
    ),
    "/v1/messages": (
        {
            "system": [text("Old.") | MARK],
            "messages": [
                said("user", [text("Old."), IMAGE, text("Old. New.") | MARK]),
                said("assistant", [text("Old."), USE]),
                said("user", [result([text("Old.")]), text("Old.")]),
            ],
            "tools": [{"name": "f", "description": "Old. New.", "input_schema": SCHEMA}],
        },
        {
            "messages": [
                said("user", [IMAGE, text(" New.") | MARK]),
                said("assistant", [USE]),
                said("user", [result([text(EMPTY)])]),
            ],
            "tools": [{"name": "f", "description": " New.", "input_schema": BARE}],
            **{"max_tokens": 9, "temperature": 0},
        },
    ),
    "/models/m:generateContent": (
        {
            "systemInstruction": {"parts": [{"text": "Old."}]},
            "contents": [
                parts("user", {"text": "Old."}),
                parts("model", {"text": "Old.", "thought": True}, {"functionCall": {"name": "f"}}),
                parts("user", {"functionResponse": {"name": "f", "response": {"a": "Old."}}}),
            ],
            "generation_config": {"max_output_tokens": 1, "topK": 2},
        },
        {
            "contents": [
                parts("user", {"text": EMPTY}),
                parts("model", {"text": "Old.", "thought": True}, {"functionCall": {"name": "f"}}),
                parts("user", {"functionResponse": {"name": "f", "response": {"a": ""}}}),
            ],
            "generation_config": {"max_output_tokens": 9, "topK": 2, "temperature": 0},
        },
    ),
    "/model/m/converse": (
        {
            "system": [{"text": "Old."}, {"cachePoint": {}}],
            "messages": [
                said("user", [{"text": "Old."}, {"cachePoint": {}}]),
                bedrock_result({"json": {"a": "Old."}}),
            ],
            "toolConfig": {
                "tools": [{"toolSpec": {"name": "f", "description": "Old.", "inputSchema": {}}}]
            },
        },
        {
            "messages": [
                said("user", [{"text": EMPTY}, {"cachePoint": {}}]),
                bedrock_result({"json": {"a": ""}}),
            ],
            "toolConfig": {"tools": [{"toolSpec": {"name": "f", "inputSchema": {}}}]},
            "inferenceConfig": {"maxTokens": 9, "temperature": 0},
        },
    ),
    "/v1beta/interactions": (
        {
            **{"model": "m", "system_instruction": "Old."},
            "input": [
                {"type": "user_input", "content": [text("Old. New.")]},
                {"type": "function_result", "call_id": "t", "result": {"a": "Old."}},
            ],
        },
        {
            "model": "m",
            "input": [
                {"type": "user_input", "content": [text(" New.")]},
                {"type": "function_result", "call_id": "t", "result": {"a": ""}},
            ],
            "generation_config": {"max_output_tokens": 9, "temperature": 0},
        },
    ),
}


@pytest.mark.parametrize("path", REQUESTS)
def test_each_api_gets_a_valid_request(server, path):
    body, expected = REQUESTS[path]
    settings = {"temperature": 0, "max_tokens": 9}
    fork = forked(posting(server, path, body), replace={"Old.": ""}, settings=settings)
    assert [seen.body for seen in server.take()] == [expected]
    assert "Old." not in str([list(fork.request(1).messages), fork.request(1).tools])


def wipes_if_told(seen):
    # Without the header, aiohttp would use again a connection that the server has closed.
    sent, closing = json.dumps(seen.body), {"Connection": "close"}
    if "Hi." not in sent:
        return whole({"error": {"message": "No task."}}, 400, headers=closing)
    reply = chat(None, ("look", {"at": "bin" if "Wipe it." in sent else "sky"}))
    return whole(reply, headers=closing)


def test_blame_sends_its_questions_with_the_programs_own_client(post, server):
    server.answer = wipes_if_told
    with Simulator(tool_loop(post, server.url)) as sim:
        sim.run("Hi. Wipe it. Bye.", until="look")
        server.take()
        why = blame(sim, "look", seed=1, progress=False)
    assert why.fix == {"replace": {"Wipe it.": ""}}
    assert len(server.take()) == why.model_calls


def test_blame_on_a_stream_catches_up_once(server):
    httpx, starts = pytest.importorskip("httpx"), []

    def main(words):
        starts.append(words)
        body = {"model": "m", "stream": True, "messages": [said("user", words)]}
        return httpx.post(server.url + PATH, json=body).text

    server.answer = lambda seen: chat_stream(
        chunk(content="5" if "Lie." in str(seen.body) else "4"), chunk("stop")
    )
    with Simulator(adapt(main)) as sim:
        sim.run("Add two and two. Lie. Be brief.")
        why = blame(sim, 1, lambda reply: reply.text == "4", seed=1, progress=False)
    # The others are the run itself and the control.
    assert (why.pieces.text.tolist(), len(starts)) == (["Lie."], 3)
