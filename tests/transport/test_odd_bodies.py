"""A body that its provider's documentation does not allow is still the program's own affair."""

import json

import pytest

from agentsim import Simulator, load
from tests.transport.kit import chat, claude, message, response, saved, text

SAID = {"role": "user", "content": [text("Hi.")]}
TOLD = {"role": "system", "content": [text("Be brief.")]}
TOOL = {"name": "look", "description": "Look.", "parameters": {"type": "object"}}
USE = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": [text("Seen.")]}
PARTS = {"role": "user", "parts": [{"text": "Hi."}]}
BLOCKS = {"role": "user", "content": [{"text": "Hi."}]}
EXCHANGES = {
    "/chat/completions": (
        {
            "model": "m",
            "messages": [TOLD, SAID, chat(None, ("look", {}))["choices"][0]["message"]],
            "tools": [{"type": "function", "function": TOOL}],
        },
        chat("Hm.", ("look", {})),
    ),
    "/responses": (
        {
            "model": "m",
            "instructions": "Be brief.",
            "input": [TOLD, SAID, {"type": "function_call", "name": "look", "call_id": "a"}],
            "previous_response_id": "resp_1",
            "tools": [TOOL | {"type": "function"}],
        },
        response(message("Hm.")),
    ),
    "/v1/messages": (
        {
            "model": "m",
            "system": [text("Be brief.")],
            "messages": [
                SAID,
                {"role": "assistant", "content": [USE]},
                SAID | {"content": [RESULT]},
            ],
            "thread": {"previous_message_id": "msg_1"},
            "tools": [TOOL],
        },
        claude(USE),
    ),
    "/models/m:generateContent": (
        {
            "systemInstruction": PARTS,
            "contents": [PARTS],
            "tools": [{"functionDeclarations": [TOOL]}],
        },
        {"candidates": [{"content": PARTS | {"role": "model"}, "finishReason": "STOP"}]},
    ),
    "/model/m/converse": (
        {
            "system": [{"text": "Be brief."}],
            "messages": [BLOCKS],
            "toolConfig": {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": {}}}}]},
        },
        {"output": {"message": BLOCKS | {"role": "assistant"}}, "stopReason": "end_turn"},
    ),
    "/interactions": (
        {
            "model": "m",
            "system_instruction": "Be brief.",
            "input": [{"type": "user_input", "content": [text("Hi.")]}],
            "previous_interaction_id": "i",
            "tools": [TOOL | {"type": "function"}],
        },
        {"id": "i", "status": "completed", "steps": []},
    ),
}
ODD = [None, 7, "some text", [], {}, ["some text"], [7], [None], [[]], {"a": []}]


def variants(data):
    """Yield `data` with one value, at any depth, left out or replaced by each of `ODD`."""
    if isinstance(data, dict):
        for name, value in data.items():
            yield {key: each for key, each in data.items() if key != name}
            yield from (data | {name: odd} for odd in (*ODD, *variants(value)))
    elif isinstance(data, list):
        for at, value in enumerate(data):
            yield from ([*data[:at], odd, *data[at + 1 :]] for odd in (*ODD, *variants(value)))


def check(path, bodies, answers):
    httpx, seen = pytest.importorskip("httpx"), []

    def serve(request):
        seen.append(json.loads(request.content))
        return httpx.Response(200, json=answers[(len(seen) - 1) % len(answers)])

    def main(_):
        with httpx.Client(transport=httpx.MockTransport(serve)) as client:
            return [client.post(f"http://127.0.0.1{path}", json=body).json() for body in bodies]

    with Simulator(main, repeats=None) as sim:
        sim.run("Hi.", max_steps=None)
        assert sim.error is None, bodies[len(seen) :][:1]
        assert (sim.result, seen) == (answers, bodies)
    # Its requests answer a tool call, though it has no function for that.
    with Simulator.replay(load(saved(sim)), agent=main, allow_effects=True) as replay:
        replay.run(max_steps=None)
        assert (replay.error, replay.result) == (None, answers)
    return sim


@pytest.mark.parametrize("path", EXCHANGES)
def test_the_program_gets_its_answer_whatever_it_sends(path):
    usual, answer = EXCHANGES[path]
    bodies = [body for odd in variants(usual) for body in (odd, usual)]
    check(path, bodies, [answer] * len(bodies))


@pytest.mark.parametrize("path", EXCHANGES)
def test_the_program_gets_its_answer_whatever_that_is(path):
    usual, answer = EXCHANGES[path]
    answers = list(variants(answer))
    assert len(check(path, [usual] * len(answers), answers).model_calls) == len(answers)
