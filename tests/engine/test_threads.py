"""The threads that sync tools share."""

import threading

from agentsim import Agent, ScriptedModel, Simulator, call
from agentsim.engine import threads


def run(tool, replies):
    with Simulator(Agent(ScriptedModel([*replies, "Done."]), tools=[tool])) as sim:
        sim.run("Go.", max_steps=None)
        return [event.output for event in sim.events if event.kind == "function_call_output"]


def test_calls_in_turn_share_a_thread(monkeypatch):
    monkeypatch.setattr(threads, "_LINGER", 60)
    monkeypatch.setattr(threads, "_idle", [])

    def where(n: int) -> int:
        return id(threading.current_thread())

    assert len(set(run(where, [call("where", n=n) for n in range(20)]))) == 1


def test_a_call_never_lacks_a_thread(monkeypatch):
    monkeypatch.setattr(threads, "_LINGER", 0.0001)  # so that threads end as they are taken
    barrier = threading.Barrier(50)

    def meet(n: int) -> int:
        return barrier.wait(60) if n < 50 else n

    batch, *alone = [
        [call("meet", n=n) for n in range(50)],
        *(call("meet", n=n) for n in range(50, 500)),
    ]
    assert sorted(run(meet, [batch, *alone])) == list(range(500))
