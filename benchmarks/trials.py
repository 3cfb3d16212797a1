"""What `trials` costs beside the same runs in a plain loop. The least of three runs counts.

The targets: at most 1.5 times the loop, or the ideal, and at most 11 times for ten times as many.
"""

import gc
import time
import tracemalloc
from typing import Any

from agentsim import Agent, ScriptedModel, Simulator, call, trials
from benchmarks.engine import apart, cpu, noop, show

ROUNDS = 10


def scripted() -> Agent:
    replies = [*(call("noop", n=n) for n in range(ROUNDS)), "Done."]
    return Agent(ScriptedModel(replies), tools=[noop])


def many(agent: Agent, n: int, **options: Any) -> Any:
    results = trials(agent, "Go.", n=n, allow_real=True, progress=False, **options)
    assert results.success.sum() == n
    return results


def plain_loop(agent: Agent, n: int) -> list[Any]:
    logs = []
    for _ in range(n):
        with Simulator(agent) as sim:
            sim.run("Go.")
            logs.append(sim.events)
    return logs


def against_a_loop(n: int) -> tuple[float, float]:
    agent = scripted()
    many(agent, 2)
    times = [(cpu(lambda: many(agent, n)), cpu(lambda: plain_loop(agent, n))) for _ in range(3)]
    ours, loop = map(min, zip(*times, strict=True))
    return ours, loop


def against_the_ideal(n: int, at_once: int, seconds: float) -> float:
    agent = Agent(lambda chat: time.sleep(seconds) or "Done.")

    def once() -> float:
        start = time.perf_counter()
        many(agent, n, concurrency=at_once)
        return time.perf_counter() - start

    return min(once() for _ in range(3)) / (n / at_once * seconds)


def time_and_memory(n: int) -> tuple[float, int]:
    agent = scripted()
    seconds = min(cpu(lambda: many(agent, n)) for _ in range(3))
    gc.collect()
    tracemalloc.start()
    many(agent, n)
    return seconds, tracemalloc.get_traced_memory()[1]


def main() -> None:
    ours, loop = apart(against_a_loop, 1000)
    show(f"1,000 trials of {ROUNDS} rounds", f"{ours:.2f} s, {ours / loop:.2f}x a plain loop")
    show(
        "200 trials of 100 ms, 50 at a time", f"{apart(against_the_ideal, 200, 50, 0.1):.2f}x ideal"
    )
    (short, small), (long, large) = (apart(time_and_memory, n) for n in (200, 2000))
    show(
        "2,000 trials against 200", f"{long / short:.1f}x the time, {large / small:.1f}x the memory"
    )


if __name__ == "__main__":
    main()
