"""Tools for the adapters' tests, and ways to read a run."""

import asyncio
import threading

from agentsim import Simulator, call, load
from agentsim.runtime.loop import loop_thread
from tests.models.loopback import plain

FIND = call("find_order", order_id="A17")


class Shop:
    """Tools that note each time their bodies run."""

    def __init__(self):
        self.ran = ran = []

        async def find_order(order_id: str) -> dict:
            """Look up an order."""
            ran.append(order_id)
            return {"status": "pending"}

        def count_stock(item: str) -> int:
            """Count an item."""
            ran.append(threading.current_thread().name)
            return 3

        async def refund(order_id: str) -> str:
            """Pay an order back."""
            raise ValueError("the bank is closed")

        self.find_order, self.count_stock, self.refund = find_order, count_stock, refund
        self.tools = [find_order, count_stock, refund]


def outputs(sim):
    return [event for event in sim.events if event.kind == "function_call_output"]


def results(sim):
    return [(event.output, event.source) for event in outputs(sim)]


def errors(sim):
    return [event.text for event in sim.events if event.kind == "error"]


def unreachable(sim):
    return [entry.name for entry in sim.tools if entry.unreachable]


def replayed(sim, agent, folder):
    """`sim`'s run, saved, loaded and played to its end on `agent`."""
    sim.save(folder / "run.jsonl")
    replay = Simulator.replay(load(folder / "run.jsonl"), agent=agent)
    replay.run()
    return replay


def outlast(seconds):
    """Fire every timer that is due within `seconds`, as a pause of that length would."""

    async def jump():
        loop = asyncio.get_running_loop()
        now = loop.time
        loop.time = lambda: now() + seconds + 1
        try:
            for _ in range(20):
                await asyncio.sleep(0)
        finally:
            del loop.time

    loop_thread().block(jump())


def completion(**message):
    """A whole Chat Completions response, for the loopback server."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    usage = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
    head = {"id": "reply", "object": "chat.completion", "created": 1, "model": "loopback"}
    return plain(200, {**head, "choices": [choice], "usage": usage})
