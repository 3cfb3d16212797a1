"""The engine's cost beside its peers.

A round is one scripted model call and one no-op async tool, with the log and the default repeat
rules on. Times are process CPU time, and the least of several runs counts.

- A round at 100,000 rounds: One long run against the mean of 40 short ones, in turns; the least of
  3 each.
- Memory and file size: With requests, over 1,000 and 10,000 rounds. Memory is by `tracemalloc`.
- A sync tool: The least of 20 each, in turns. Each call starts a thread.
- A fork: The least of 20 each.
- A timeline: The least of 5 each. It includes the search for secrets.
- The import: The least of 4.
- One `step()`: It crosses to the loop thread and back.

The targets: a round takes 20 times less than the fastest framework's, at most 1.3 times as long at
100,000 rounds, under twice as long with a sync tool, and keeps at most 3 KB. A fork takes no longer
than its run, a timeline at most 3 times a plain DataFrame, and the import 5 times less than theirs.
"""

import gc
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from agentsim import Agent, ScriptedModel, Simulator, call, tool
from benchmarks.adapters import FRAMEWORKS, bare_cpu_per_round

IMPORTS = {
    "agentsim": "import agentsim",
    "agentsim, with Agent and Simulator": "from agentsim import Agent, Simulator",
    "pydantic-ai": "from pydantic_ai import Agent",
    "openai-agents": "from agents import Agent",
    "adk": "from google.adk.agents import Agent",
    "langchain": "from langchain.agents import create_agent",
    "livekit": "from livekit.agents import Agent",
}


async def noop(n: int) -> int:
    return n


def sync_noop(n: int) -> int:
    return n


def simulator(rounds: int, function: Callable[..., Any] = noop) -> Simulator:
    script = ScriptedModel([*(call("noop", n=n) for n in range(rounds)), "Done."])
    return Simulator(Agent(script, tools=[tool(function, name="noop")]))


def cpu(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    work()
    return time.process_time() - start


def run(sim: Simulator) -> None:
    sim.run("Go.", max_steps=None)


def step_through(sim: Simulator) -> None:
    sim.say("Go.")
    while sim.status == "paused":
        sim.step()


def per_round(
    rounds: int,
    repeats: int,
    function: Callable[..., Any] = noop,
    drive: Callable[[Simulator], None] = run,
) -> float:
    def once() -> float:
        with simulator(rounds, function) as sim:
            spent = cpu(lambda: drive(sim))
            assert len(sim.events) == 2 * rounds + 2
        return spent / rounds

    return min(once() for _ in range(repeats))


def early_and_late(repeats: int = 3) -> tuple[float, float]:
    """Each side is the mean over many rounds: one short run can fall in a lucky, quiet moment."""
    pairs = [
        (statistics.mean(per_round(1000, 1) for _ in range(40)), per_round(100_000, 1))
        for _ in range(repeats)
    ]
    return min(early for early, _ in pairs), min(late for _, late in pairs)


def sync_and_async(repeats: int = 20) -> tuple[float, float]:
    """In turns, as the machine's speed drifts by more than the two differ."""
    pairs = [(per_round(1000, 1, sync_noop), per_round(1000, 1)) for _ in range(repeats)]
    return min(threaded for threaded, _ in pairs), min(awaited for _, awaited in pairs)


def bytes_per_round(rounds: int) -> float:
    with simulator(rounds) as sim:
        gc.collect()
        tracemalloc.start()
        run(sim)
        gc.collect()
        kept = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    return kept / rounds


def file_bytes_per_round(rounds: int) -> float:
    with simulator(rounds) as sim, tempfile.TemporaryDirectory() as folder:
        run(sim)
        sim.save(path := os.path.join(folder, "run.jsonl"))
        return os.path.getsize(path) / rounds


def fork_and_run(rounds: int, repeats: int) -> tuple[float, float]:
    def once() -> tuple[float, float]:
        with simulator(rounds) as sim:
            running = cpu(lambda: run(sim))
            return cpu(lambda: sim.fork(at=2 * rounds).close()), running

    forks, runs = zip(*(once() for _ in range(repeats)), strict=True)
    return min(forks), min(runs)


def timeline_and_pandas(events: int, repeats: int) -> tuple[float, float]:
    import pandas as pd

    from agentsim.views.timeline import READERS

    with simulator(events // 2 - 1) as sim:
        run(sim)
    rows = [{name: read(event) for name, read in READERS.items()} for event in sim.events]
    return (
        min(cpu(lambda: sim.timeline) for _ in range(repeats)),
        min(cpu(lambda: pd.DataFrame(rows)) for _ in range(repeats)),
    )


def import_time(statement: str, repeats: int = 4) -> float:
    """With bytecode cached, as after an install: the first run writes it."""
    script = f"import time; t = time.process_time(); {statement}; print(time.process_time() - t)"
    command = [sys.executable, "-c", script]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return min(float(subprocess.check_output(command, env=environment)) for _ in range(repeats))


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, so that no one else's objects weigh on its garbage collector."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def show(label: str, figure: str) -> None:
    print(f"{label:<52}{figure}", flush=True)


def main() -> None:
    peers = {name: apart(bare_cpu_per_round, name, 1000, 1) for name in FRAMEWORKS}
    fastest = min(peers, key=peers.__getitem__)
    peers[fastest] = min(peers[fastest], apart(bare_cpu_per_round, fastest, 1000, 3))
    for name, seconds in peers.items():
        show(f"Round at 1,000: {name}", f"{seconds * 1e3:.2f} ms")
    ours = apart(per_round, 1000, 20)
    show("Round at 1,000: agentsim", f"{ours * 1e3:.3f} ms, {peers[fastest] / ours:.1f}x less")
    early, late = apart(early_and_late)
    show("Round at 100,000", f"{late * 1e3:.3f} ms, {late / early:.2f}x {early * 1e3:.3f} at 1,000")
    threaded, awaited = apart(sync_and_async)
    show("Round with a sync tool", f"{threaded * 1e3:.3f} ms, {threaded / awaited:.2f}x async")
    show("One step()", f"{apart(per_round, 1000, 10, noop, step_through) / 2 * 1e3:.3f} ms")
    for label, measure in (("Memory kept", bytes_per_round), ("File", file_bytes_per_round)):
        short, long = (apart(measure, rounds) for rounds in (1000, 10_000))
        show(f"{label} per round, at 1,000 and 10,000", f"{short:.0f} and {long:.0f} bytes")
    fork, running = apart(fork_and_run, 1000, 20)
    show("Fork at round 1,000", f"{fork * 1e3:.0f} ms, {fork / running:.2f}x running to it")
    frame, pandas = apart(timeline_and_pandas, 100_000, 5)
    show("Timeline of 100,000 events", f"{frame * 1e3:.0f} ms, {frame / pandas:.2f}x pandas")
    imports = {name: import_time(statement) for name, statement in IMPORTS.items()}
    quickest = min(imports[name] for name in FRAMEWORKS)
    for name, seconds in imports.items():
        ratio = "" if name in FRAMEWORKS else f", {quickest / seconds:.0f}x less"
        show(f"Import: {name}", f"{seconds * 1e3:.0f} ms{ratio}")


if __name__ == "__main__":
    main()
