"""A plain async loop on a provider's SDK, whose script is played by a stand-in server."""

import asyncio
import functools
import itertools
import json
import threading

from agentsim import adapt
from tests.adapters.providers.loops import Loop
from tests.adapters.providers.server import StandIn
from tests.adapters.providers.wires import Says

LENIENT = {}
REQUEST = "request"
_names = (f"script-{n}" for n in itertools.count())


def heard_in(body):
    """The user's messages and the tools' results."""
    for item in body.get("messages") or body["contents"]:
        parts = item.get("parts") or item["content"]
        for part in parts if isinstance(parts, list) else [{"text": parts}]:
            if item["role"] in ("user", "tool"):
                yield (
                    part.get("text") or part.get("content") or part["functionResponse"]["response"]
                )


class Scripts(StandIn):
    def says(self, position, path, body):
        script = self.script[path.split("/")[1]]
        self.bodies.clear()
        reply = script.reply(position, list(heard_in(body)))
        calls = tuple((call.name, json.dumps(call.arguments)) for call in reply.calls)
        return Says(reply.text, calls, sent=11, got=7)


@functools.cache
def server():
    return Scripts({})


def tool(function):
    return function


def agent(wire, script, tools=(), name="support", hosted=False):
    server().script[key := next(_names)] = script
    loop, run = (
        Loop(wire, f"{server().url}/{key}", "scripted", tools, is_async=True),
        threading.local(),
    )
    loop.declared += [loop.style.hosted] * hosted

    async def program(text):
        return await loop.aturn(vars(run).setdefault("history", []), text)

    program.__name__, program.loop = name, loop
    inner = [t for function in tools for t in getattr(function, "leads_to", ())]
    made = adapt(program, tools=[*tools, *inner])
    program.tools = [*tools, *inner]
    return made


async def ask(agent, text):
    return await agent.function.loop.aturn([], text)


def in_a_block(agent):
    return agent.name


def as_tool(agent):
    async def delegate(request: str) -> str:
        """Ask another agent."""
        return await ask(agent, request)

    delegate.__name__, delegate.leads_to = agent.name, agent.function.tools
    return delegate


def bare(agent, *texts):
    history = []
    return [asyncio.run(agent.function.loop.aturn(history, text)) for text in texts][-1]
