"""Ctrl-C may land between any two lines of a command. No simulator hangs for it."""

import contextlib
import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import Agent, Player, call
from tests.kit import WAIT, counted, interrupted_at, outputs, scripted

COMMANDS = {
    "step": lambda sim: sim.step(),
    "run": lambda sim: sim.run(max_steps=3),
    "answer": lambda sim: sim.answer(call("lookup", n=-1) if not sim.pending[0].tool else 1),
    "rewind": lambda sim: sim.rewind(),
    "fork": lambda sim: sim.fork(),
    "wait for a player": lambda sim: Player(sim).pause().future.result(),
}


@pytest.mark.skipif(sys.gettrace() is not None, reason="needs the trace hook")
@pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("command", COMMANDS)
def test_an_interrupt_at_each_line_of_a_command(simulate, command):
    async def model(chat):
        return call("lookup", n=chat.position)

    sim, kept = simulate(Agent(model, tools=[counted()[0]]), repeats=None), []
    sim.say("go")
    with ThreadPoolExecutor(1) as other_thread:
        for line in itertools.count():
            with contextlib.suppress(KeyboardInterrupt), interrupted_at(line) as landed:
                kept.append(COMMANDS[command](sim))
            other_thread.submit(simulate(scripted("hi")).run, "x").result(WAIT)
            other_thread.submit(sim.step).result(WAIT)
            if not landed:
                break
    gc.collect()  # A coroutine that was lost on the way warns only now.
    assert line > 10
    assert sim.status == "paused"
    assert len({event.step for event in outputs(sim)}) == len(outputs(sim))
