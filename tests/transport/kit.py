"""Replies in the providers' forms, and the check that a program cannot tell."""

import asyncio
import inspect
import json
import tempfile
from pathlib import Path

from agentsim import Simulator, adapt, load
from tests.transport.server import SSE, Raw, sse

HI = [{"role": "user", "content": "Hi."}]


def chat(text=None, *calls, **more):
    made = [
        {
            "id": f"c{n}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given)},
        }
        for n, (name, given) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"id": "c", "model": "m", "choices": [choice], **more}


def chunk(ending=None, **delta):
    return sse({"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": ending}]})


def chat_stream(*pieces, **more):
    return Raw([*pieces, b"data: [DONE]\n\n"], SSE, **more)


def claude(*content, key="msg_1"):
    ending = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
    head = {"id": key, "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    usage = {"input_tokens": 5, "output_tokens": 2}
    return head | {"content": list(content), "stop_reason": ending, "usage": usage}


def text(words):
    return {"type": "text", "text": words}


def response(*output, key="resp_1", status="completed"):
    return {"id": key, "model": "gpt-5.1", "status": status, "output": list(output)}


def message(words):
    part = {"type": "output_text", "text": words, "annotations": []}
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}


def bare(program):
    result = program("Hi.")
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def saved(sim):
    with tempfile.TemporaryDirectory() as folder:
        sim.save(path := Path(folder, "run.jsonl"))
        return path.read_bytes()


def cannot_tell(server, program, tools=()):
    """Check a run, a fork and a resumed file against the bare program. Return the recording."""
    expected, sent = bare(program), [(seen.path, seen.body) for seen in server.take()]
    with Simulator(adapt(program, tools=tools)) as sim:
        sim.run("Hi.")
        assert (sim.error, sim.result) == (None, expected)
        assert [(seen.path, seen.body) for seen in server.take()] == sent
        recording = load(saved(sim))
        with sim.fork() as fork:
            assert (fork.result, fork.stale_replies) == (expected, [])
    with Simulator.replay(recording, agent=adapt(program, tools=tools)) as replay:
        replay.run()
        assert (replay.result, replay.divergences) == (expected, [])
    assert server.take() == []
    return recording


def forked(program, tools=(), at=None, **change):
    """Run a program, and then a fork of it with a change. Return the fork, which is closed."""
    with Simulator(adapt(program, tools=tools)) as sim:
        sim.run("Hi.") if at else sim.say("Hi.")
        with sim.fork(at=at, **change) as fork:
            fork.run()
    return fork
