"""A late round does the work of an early one: counted in calls and bytes, not in seconds."""

import gc
import sys
import tracemalloc

from agentsim import Agent, call
from agentsim.engine.call import Call
from tests.kit import counted


async def model(chat):
    assert chat.messages[-1]["role"] != "assistant"
    return call("lookup", n=len(chat.messages))


def cost_of_a_round(sim):
    """The least of a few rounds, as a list that happens to grow is no part of a round's cost."""
    lines, peaks = [], []

    def count(*_):
        lines[-1] += 1
        return count

    for _ in range(10):
        lines.append(0)
        tracemalloc.start()
        sys.settrace(count)
        try:
            sim.step()
            sim.step()
            assert (sim.status, len(sim.pending)) == ("paused", 1)
        finally:
            sys.settrace(None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return min(lines), min(peaks)


def test_the_10000th_round_costs_what_the_100th_does(simulate):
    async def lookup(n: int):
        return n

    # The nested runner keeps the engine on this thread, where it can be traced.
    sim = simulate(Agent(model, tools=[lookup, counted("other")[0]]), runner="nested")
    sim.run("go", max_steps=200)
    early_lines, early_bytes = cost_of_a_round(sim)
    sim.run(max_steps=19_780)
    assert sim.pending[0].step == 20_001
    late_lines, late_bytes = cost_of_a_round(sim)
    assert early_lines > 500
    assert late_lines <= early_lines * 1.2
    assert late_bytes <= early_bytes * 1.5  # One copy of the log would be 160,000 bytes.


def test_a_finished_call_is_freed_without_the_cycle_collector(simulate):
    async def lookup(n: int):
        return n

    sim = simulate(Agent(model, tools=[lookup]))
    gc.collect()
    gc.disable()
    try:
        before = sum(issubclass(type(thing), Call) for thing in gc.get_objects())
        sim.run("go", max_steps=200)
        after = sum(issubclass(type(thing), Call) for thing in gc.get_objects())
    finally:
        gc.enable()
    assert len(sim.events) > 200
    assert after - before < 5
