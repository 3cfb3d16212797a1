"""A tool loop whose model needs no server, and ways to look at it."""

import json
from pathlib import Path

import httpx
import pytest

from agentsim import Simulator, StateError
from tests.transport.kit import chat


def model_of(policy):
    """`policy(results, messages)` returns text, or a tool's name and its arguments."""

    def answer(request):
        messages = json.loads(request.content)["messages"]
        said = policy([m["content"] for m in messages if m["role"] == "tool"], messages)
        return httpx.Response(200, json=chat(said) if isinstance(said, str) else chat(None, said))

    client = httpx.Client(transport=httpx.MockTransport(answer), base_url="http://127.0.0.1:9")

    def ask(messages, names=()):
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        body = {"model": "m", "messages": messages} | ({"tools": tools} if tools else {})
        return client.post("/chat/completions", json=body).json()["choices"][0]["message"]

    return ask


def script(*replies):
    return model_of(lambda results, _: replies[len(results)])


def loop(ask, text, tools=None, messages=None):
    messages = [] if messages is None else messages
    messages.append({"role": "user", "content": text})
    while True:
        messages.append(reply := ask(messages, tools or ()))
        for asked in reply.get("tool_calls", ()):
            name, arguments = asked["function"]["name"], asked["function"]["arguments"]
            known = tools.get(name, lambda: "There is no such tool.")
            content = str(known(**json.loads(arguments)))
            messages.append({"role": "tool", "tool_call_id": asked["id"], "content": content})
        if not reply.get("tool_calls"):
            return reply["content"]


HELLO = script("Hello.")


def ran(agent, **options):
    sim = Simulator(agent, **options)
    sim.run("Go.")
    assert sim.error is None
    return sim


def first(effect):
    """A program that has the effect, and then asks its model."""
    return lambda text: (effect(), loop(HELLO, text))


def append(name="ledger"):
    with open(name, "a") as file:
        file.write("paid\n")


def lines(name="ledger"):
    return len(Path(name).read_text().splitlines()) if Path(name).exists() else 0


def refused(match):
    return pytest.raises(StateError, match=match)


def effects(run):
    return [(row.step, row.kind) for row in run.effects.itertuples()]
