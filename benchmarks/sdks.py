"""What holding a provider's SDK adds to the CPU time of a plain tool loop.

The stand-in server has a process of its own, so its time is not counted. Runs take turns, and the
least of each kind counts. The exit status is 1 if a target is missed.
"""

import contextlib
import multiprocessing
import sys
import threading
import timeit
from collections.abc import Iterator
from typing import Any

from agentsim import Simulator, adapt
from agentsim.runtime.invocation import Invocation
from benchmarks.engine import cpu
from tests.adapters.providers.loops import STYLES, Loop
from tests.adapters.providers.server import StandIn
from tests.adapters.providers.wires import Says

ROUNDS, REPEATS = 100, 7
HELD, OUTSIDE = 0.20, 0.01
HOOKS_ON_A_REQUEST = 3  # the SDK's, its retry's, and the HTTP client's


def noop(n: int) -> str:
    """Do nothing."""
    return "ok"


def _serve(address: Any, rounds: int) -> None:
    script = [Says(None, (("noop", f'{{"n": {n}}}'),)) for n in range(rounds)]
    address.put(StandIn([*script, Says("Done.")]).url)
    threading.Event().wait()


@contextlib.contextmanager
def stand_in(rounds: int) -> Iterator[str]:
    spawn = multiprocessing.get_context("spawn")
    address = spawn.Queue()
    server = spawn.Process(target=_serve, args=(address, rounds))
    server.start()
    try:
        yield address.get(timeout=60)
    finally:
        server.kill()
        server.join()


def compare(wire: str, url: str, rounds: int, repeats: int) -> tuple[float, float]:
    """Seconds of CPU per round, bare and simulated."""
    loop = Loop(wire, url, "a-model", [noop])

    def main(text: str) -> Any:
        return loop.turn([], text)

    def simulated() -> None:
        with Simulator(adapt(main, tools=[noop])) as sim:
            sim.run("Go.")
            assert (sim.result, len(sim.events)) == ("Done.", 2 * rounds + 2)

    times = [(cpu(lambda: main("Go.")), cpu(simulated)) for _ in range(repeats)]
    bare, ours = (min(kind) / rounds for kind in zip(*times, strict=True))
    return bare, ours


def cost_of_a_hook() -> float:
    """Outside a simulator. It is too small to show in a request, so it is timed by itself."""
    from agentsim.adapters.common.patching import Patch, apply

    class Client:
        def send(self, request: object, *, stream: bool) -> None: ...

    def timed() -> float:
        return min(timeit.repeat(lambda: client.send(1, stream=False), number=10**5)) / 10**5

    client = Client()
    before = timed()
    apply([Patch(Client, "send", print, Invocation.current, "")])
    return timed() - before


def main() -> None:
    hooks, missed = HOOKS_ON_A_REQUEST * cost_of_a_hook(), []
    print(f"{'CPU ms per round':<16} {'bare':>6} {'simulated':>10} {'added':>7} {'outside':>8}")
    with stand_in(ROUNDS) as url:
        for wire in STYLES:
            bare, ours = compare(wire, url, ROUNDS, REPEATS)
            added, outside = ours / bare - 1, hooks / bare
            print(f"{wire:<16} {bare * 1e3:6.2f} {ours * 1e3:10.2f} {added:7.1%} {outside:8.3%}")
            missed += [wire] * (added > HELD or outside > OUTSIDE)
    if missed:
        sys.exit(f"A target is missed for: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
