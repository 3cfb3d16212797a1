"""What it costs to watch for effects, to record HTTP, and to run the control.

An audit hook cannot be taken out, so two processes are compared: one with it, and one that has
never had it. They go at the same time on one core, so that noise slows both alike.
"""

import copy
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

from agentsim import Simulator, adapt
from benchmarks.engine import cpu
from benchmarks.sdks import ROUNDS, noop, on_an_sdk, on_httpx, simulated, stand_in

REPEATS, WATCHING = 7, 0.05


def mean(work: Callable[[], object], number: int = 1) -> float:
    return timeit.timeit(work, timer=time.process_time, number=number) / number


def measure(url: str, is_watching: bool) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if not is_watching:
        sys.addaudithook = lambda hook: None
    main, data = on_an_sdk("chat", url), [{"n": [n]} for n in range(1000)]
    simulated(main)  # This takes the imports.
    times = {
        "a round on openai, simulated": mean(lambda: simulated(main), 3) / ROUNDS,
        "a round on openai, outside": mean(lambda: main("Go."), 3) / ROUNDS,
        "reading a file, outside": mean(Path(__file__).read_bytes, 20_000),
        "deepcopy of 1,000 dicts, outside": mean(lambda: copy.deepcopy(data), 100),
    }
    print(json.dumps(times))


def watching() -> float:
    with stand_in(ROUNDS) as url:
        command = [sys.executable, "-m", "benchmarks.forks", url]
        runs = []
        for _ in range(REPEATS):
            pair = [
                subprocess.Popen([*command, kind], stdout=subprocess.PIPE) for kind in ("no", "yes")
            ]
            runs.append([json.loads(process.communicate()[0]) for process in pair])
    added = []
    print(f"{'CPU ms':<34} {'no hook':>8} {'hook':>8} {'added':>7}")
    for name in runs[0][0]:
        without, hooked = (statistics.median(run[kind][name] for run in runs) for kind in (0, 1))
        added.append(statistics.median(yes[name] / no[name] for no, yes in runs) - 1)
        print(f"{name:<34} {without * 1e3:8.3f} {hooked * 1e3:8.3f} {added[-1]:7.1%}")
    return added[0]


def control(rounds: int, forks: int = 10) -> int:
    starts, main = [], on_httpx(rounds)
    with Simulator(adapt(lambda text: starts.append(text) or main(text), tools=[noop])) as sim:
        sim.run("Go.", max_steps=None)
        first, *later = (cpu(lambda: sim.fork().close()) for _ in range(forks))
    controls = len(starts) - 1 - forks
    print(
        f"{rounds} rounds: the first fork {first * 1e3:.0f} ms, a later one "
        f"{min(later) * 1e3:.0f} ms; {controls} control in {forks} forks"
    )
    return controls


def http(requests: int) -> None:
    import httpx

    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, text="ok")))

    def main(text: str) -> int:
        return sum(len(client.get(f"http://127.0.0.1/{n}").text) for n in range(requests))

    with Simulator(main) as sim, tempfile.TemporaryDirectory() as folder:
        bare, recorded = cpu(lambda: main("Go.")), cpu(lambda: sim.run("Go."))
        sim.fork().close()
        played = cpu(lambda: sim.fork().close())
        sim.save(path := Path(folder, "run.jsonl"))
        each = [f"{seconds / requests * 1e3:.2f}" for seconds in (bare, recorded, played)]
        size = path.stat().st_size / requests
    print(f"{requests} requests, ms each: bare, recorded, played back {each}; {size:.0f} bytes")


def main() -> None:
    added = watching()
    controls = [control(rounds) for rounds in (60, 600)]
    for requests in (1_000, 10_000):
        http(requests)
    if added > WATCHING or controls != [1, 1]:
        sys.exit("A target is missed.")


if __name__ == "__main__":
    measure(sys.argv[1], sys.argv[2] == "yes") if sys.argv[1:] else main()
