"""Sync tools run in threads."""

import threading

from agentsim import Agent, ScriptedModel, Simulator, call


def run(tool, replies):
    with Simulator(Agent(ScriptedModel([*replies, "Done."]), tools=[tool])) as sim:
        sim.run("Go.", max_steps=None)
        return [event.output for event in sim.events if event.kind == "function_call_output"]


def test_a_call_never_lacks_a_thread():
    barrier = threading.Barrier(50)

    def meet(n: int) -> int:
        return barrier.wait(60) if n < 50 else n

    batch, *alone = [
        [call("meet", n=n) for n in range(50)],
        *(call("meet", n=n) for n in range(50, 500)),
    ]
    assert sorted(run(meet, [batch, *alone])) == list(range(500))
