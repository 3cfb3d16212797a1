"""What it costs to watch for effects, to record HTTP, and to run the control.

An audit hook cannot be taken out, so each time is measured in processes of two kinds that take
turns: one with the hook, and one that has never had it. The least of each kind counts.
"""

import copy
import json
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


def least(work: Callable[[], object], number: int = 1) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=number, repeat=5)) / number


def measure(url: str, is_watching: bool) -> None:
    if not is_watching:
        sys.addaudithook = lambda hook: None
    main, data = on_an_sdk("chat", url), [{"n": [n]} for n in range(1000)]
    times = {
        "a round on openai, simulated": least(lambda: simulated(main)) / ROUNDS,
        "a round on openai, outside": least(lambda: main("Go.")) / ROUNDS,
        "reading a file, outside": least(Path(__file__).read_bytes, 5000),
        "deepcopy of 1,000 dicts, outside": least(lambda: copy.deepcopy(data), 20),
    }
    print(json.dumps(times))


def watching() -> float:
    with stand_in(ROUNDS) as url:
        command = [sys.executable, "-m", "benchmarks.forks", url]
        runs = [
            [json.loads(subprocess.check_output([*command, kind])) for kind in ("no", "yes")]
            for _ in range(REPEATS)
        ]
    added = []
    print(f"{'CPU ms':<34} {'no hook':>8} {'hook':>8} {'added':>7}")
    for name in runs[0][0]:
        without, hooked = (min(run[kind][name] for run in runs) for kind in (0, 1))
        added.append(hooked / without - 1)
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
