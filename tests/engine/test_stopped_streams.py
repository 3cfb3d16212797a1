"""A model that goes on after a stop is cancelled as it streams, and writes into no later reply."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import Agent
from tests.kit import WAIT, wait_until


class Stalling:
    """Its first try stalls until `wake`, and its second until `finish`."""

    def __init__(self):
        self.wake, self.unwound, self.finish = (threading.Event() for _ in range(3))
        self.tries = 0

    def sync(self, chat):
        self.tries += 1
        if self.tries > 1:
            chat.stream("New")
            assert self.finish.wait(WAIT)
            return "New"
        chat.stream("Old")
        assert self.wake.wait(WAIT)
        try:
            chat.stream(" and stale")
        except asyncio.CancelledError:
            self.unwound.set()
            raise
        return "Old and stale"

    def in_its_own_thread(self, chat):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(self.sync, chat).result()

    async def in_an_executor(self, chat):
        return await asyncio.get_running_loop().run_in_executor(None, self.sync, chat)

    async def shielded(self, chat):
        async def work():
            with contextlib.suppress(asyncio.CancelledError):
                return await asyncio.to_thread(self.sync, chat)

        return await asyncio.shield(work())


@pytest.mark.parametrize("kind", ["sync", "in_its_own_thread", "in_an_executor", "shielded"])
@pytest.mark.parametrize("ending", ["stop", "rewind"])
def test_the_old_try_is_cancelled_and_leaves_nothing_in_the_next(simulate, kind, ending):
    model = Stalling()
    sim = simulate(Agent(getattr(model, kind)))
    sim.say("Hi.")
    sim.step(timeout=0)
    wait_until(sim, lambda: [each.text for each in sim.running] == ["Old"])
    getattr(sim, ending)()
    sim.step(timeout=0)
    wait_until(sim, lambda: [each.text for each in sim.running] == ["New"])
    model.wake.set()
    assert model.unwound.wait(WAIT)
    assert sim.running[0].text == "New"
    model.finish.set()
    wait_until(sim, lambda: sim.status == "idle")
    assert sim.events[-1].text == "New"
