"""What holding its requests adds to the CPU time of a plain tool loop, beside VCR.py recording it.

The stand-in server has a process of its own, so its time is not counted. Runs take turns, and the
least of each kind counts. The exit status is 1 if a target is missed.

The median ratio of runs that follow each other is shown too. Where each core's speed varies, the
least favours the bare loop: it needs one core to be quick, and a simulated loop needs two.

Only a request's new messages are parsed. A simulated round changes threads eight times, which is
what lets Stop work while a request or a tool is under way.
"""

import contextlib
import itertools
import json
import multiprocessing
import statistics
import sys
import tempfile
import threading
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from agentsim import Simulator, adapt
from agentsim.runtime.invocation import Invocation
from benchmarks.engine import cpu
from tests.adapters.providers.loops import STYLES, Loop
from tests.adapters.providers.server import StandIn
from tests.adapters.providers.wires import Says

ROUNDS, LONG_ROUNDS, REPEATS = 100, 600, 7
HELD, OF_VCR, LONG, OUTSIDE = 0.20, 1 / 3, 2.0, 0.01
HOOKS_ON_A_REQUEST = 4  # the SDK's, and the HTTP client's three

Program = Callable[[str], Any]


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


def on_an_sdk(wire: str, url: str) -> Program:
    loop = Loop(wire, url, "a-model", [noop])
    return lambda text: loop.turn([], text)


def on_httpx(rounds: int) -> Program:
    """Its transport answers in memory, so the bare loop does little but write its history."""
    import httpx

    def main(text: str) -> Any:
        numbers, messages = itertools.count(), [{"role": "user", "content": text}]

        def answer(_: object) -> httpx.Response:
            function = {"name": "noop", "arguments": f'{{"n": {(n := next(numbers))}}}'}
            calls = [{"id": f"c{n}", "type": "function", "function": function}]
            said = {"content": None, "tool_calls": calls} if n < rounds else {"content": "Done."}
            return httpx.Response(
                200, json={"choices": [{"message": {"role": "assistant", **said}}]}
            )

        with httpx.Client(
            base_url="http://127.0.0.1", transport=httpx.MockTransport(answer)
        ) as client:
            while True:
                response = client.post(
                    "/chat/completions", json={"model": "m", "messages": messages}
                )
                messages.append(message := response.json()["choices"][0]["message"])
                if not message.get("tool_calls"):
                    return message["content"]
                (call,) = message["tool_calls"]
                result = noop(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    return main


def bare(main: Program) -> None:
    assert main("Go.") == "Done."


def simulated(main: Program, path: Path | None = None) -> None:
    with Simulator(adapt(main, tools=[noop])) as sim:
        sim.run("Go.", max_steps=None)
        assert sim.result == "Done."
        if path is not None:
            sim.save(path)


def recorded(main: Program) -> None:
    """Its time includes writing the cassette, as it is not recorded until then."""
    import vcr

    with tempfile.TemporaryDirectory() as folder, vcr.use_cassette(f"{folder}/a.yaml") as cassette:
        bare(main)
        assert len(cassette) > 1


def compare(
    main: Program, rounds: int, repeats: int, *ways: Callable[[Program], None]
) -> tuple[list[float], list[float]]:
    """Return each way's seconds of CPU per round, and the others' median ratios to the first."""
    times = [[cpu(lambda way=way: way(main)) for way in ways] for _ in range(repeats)]
    least = [min(kind) / rounds for kind in zip(*times, strict=True)]
    ratios = [[each / first for each in others] for first, *others in times]
    return least, list(map(statistics.median, zip(*ratios, strict=True)))


def bytes_per_round(rounds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        simulated(on_httpx(rounds), path := Path(folder, "run.jsonl"))
        return path.stat().st_size / rounds


def cost_of_a_hook() -> float:
    """Outside a simulator. It is too small to show in a request, so it is timed by itself."""
    from agentsim.hooks.patching import Patch, apply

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
    print("CPU ms per round   bare  simulated   added  outside  median")
    with stand_in(ROUNDS) as url:
        for wire in STYLES:
            ways = (bare, simulated, recorded) if wire == "chat" else (bare, simulated)
            (alone, ours, *theirs), medians = compare(on_an_sdk(wire, url), ROUNDS, REPEATS, *ways)
            added, outside = ours / alone - 1, hooks / alone
            print(
                f"{wire:<16} {alone * 1e3:6.2f} {ours * 1e3:10.2f} {added:7.1%} {outside:8.3%}",
                end="",
            )
            print(f"{medians[0]:7.2f}x")
            missed += [wire] * (added > HELD or outside > OUTSIDE)
            for under_vcr in theirs:
                share = (ours - alone) / (under_vcr - alone)
                print(f"  under VCR.py {under_vcr * 1e3:.2f}; we add {share:.2f} of what it adds")
                print(f"  its median is {medians[1]:.2f}x")
                missed += ["VCR.py"] * (share > OF_VCR)
    (alone, ours), (median,) = compare(on_httpx(LONG_ROUNDS), LONG_ROUNDS, REPEATS, bare, simulated)
    print(f"httpx, {LONG_ROUNDS} rounds {alone * 1e3:.2f} {ours * 1e3:10.2f} {ours / alone:6.2f}x")
    print(f"  the median is {median:.2f}x")
    missed += ["httpx"] * (ours / alone > LONG)
    sizes = ", ".join(f"{bytes_per_round(n):.0f} at {n}" for n in (LONG_ROUNDS // 10, LONG_ROUNDS))
    print(f"Bytes of the file per round: {sizes} rounds")
    if missed:
        sys.exit(f"A target is missed for: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
