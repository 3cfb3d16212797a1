"""What a script's process costs: a round, a fork, and many trials. Times are by the wall clock.

Simulated runs take turns with the bare script, seven times. A round is the least of 100-round runs,
and a fork the median.

The exit status is 1 if a target is missed.
"""

import contextlib
import gc
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from agentsim import Script, Simulator, trials
from benchmarks.sdks import stand_in

ROUNDS, REPEATS, TRIALS = 100, 7, 200
ADDED_TO_A_ROUND, FORK, GROWTH_PER_TRIAL = 1.5e-3, 1.2, 100_000

LOOP = """
import json, os, time

def noop(n):
    return "ok"

schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
tools = [{"type": "function", "function": {"name": "noop", "parameters": schema}}]
messages, ends = [{"role": "user", "content": "Go."}], []
while True:
    messages.append(message := ask({"model": "m", "messages": messages, "tools": tools}))
    ends.append(time.clock_gettime(time.CLOCK_MONOTONIC))
    if not message.get("tool_calls"):
        break
    call = message["tool_calls"][0]
    result = noop(**json.loads(call["function"]["arguments"]))
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
open("seconds", "w").write(str((ends[-1] - ends[0]) / (len(ends) - 1)))
"""
CLIENTS = {
    "urllib": """
from urllib.request import urlopen

def ask(body):
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    return json.load(urlopen(url, json.dumps(body).encode()))["choices"][0]["message"]
""",
    "openai": """
import openai

client = openai.OpenAI()

def ask(body):
    return client.chat.completions.create(**body).choices[0].message.to_dict()
""",
}


def written(top: str, client: str, url: str, more_files: int = 0) -> Script:
    folder = Path(tempfile.mkdtemp(dir=top))
    (path := folder / "agent.py").write_text(CLIENTS[client] + LOOP)
    for number in range(more_files):
        (folder / f"{number}.txt").write_text("text\n" * 200)
    return Script(path, env={"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "made-up"})


def bare(script: Script) -> float:
    """Return the seconds of a round, as the script has timed them after its first."""
    env = os.environ | {name: value or "" for name, value in script.env.items()}
    subprocess.run([sys.executable, str(script.path)], cwd=script.folder, env=env, check=True)
    return float((script.folder / "seconds").read_text())


def simulated(script: Script) -> float:
    with Simulator(script) as sim:
        sim.run(max_steps=None)
        assert sim.status == "idle", sim.reason
        return float((sim.world / "seconds").read_text())


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def forks(script: Script) -> tuple[float, float, float]:
    """Return the seconds of a short bare run, of the first fork at its end, and of the next."""
    with contextlib.ExitStack() as stack:
        sim = stack.enter_context(Simulator(script))
        sim.run()
        first, later = (timed(lambda: stack.enter_context(sim.fork())) for _ in range(2))
    return timed(lambda: bare(script)), first, later


def growth(script: Script) -> tuple[float, float, int]:
    """Return the seconds of the trials, and the bytes and open files that each has left."""
    own = psutil.Process()
    trials(script, n=TRIALS // 10, progress=False)
    gc.collect()
    before, files = own.memory_info().rss, own.num_fds()
    seconds = timed(lambda: trials(script, n=TRIALS, progress=False))
    gc.collect()
    assert not any("janitor" in " ".join(child.cmdline()) for child in own.children())
    return seconds, (own.memory_info().rss - before) / TRIALS, own.num_fds() - files


def main() -> None:
    lines, missed = [], False
    with tempfile.TemporaryDirectory() as top, contextlib.redirect_stdout(io.StringIO()):
        with stand_in(ROUNDS) as url:
            for client, files in (("urllib", 0), ("openai", 0), ("urllib", 100), ("urllib", 1000)):
                script = written(top, client, url, files)
                pairs = [(bare(script), simulated(script)) for _ in range(REPEATS)]
                own, ours = map(min, zip(*pairs, strict=True))
                missed |= not files and ours - own > ADDED_TO_A_ROUND
                lines.append(
                    f"A round on {client}, beside {files} more files: {own * 1e3:.2f} ms bare, "
                    f"and {(ours - own) * 1e3:.2f} ms more"
                )
        with stand_in(3) as url:
            for client in CLIENTS:
                script = written(top, client, url)
                times = [forks(script) for _ in range(REPEATS)]
                own, first, later = map(statistics.median, zip(*times, strict=True))
                missed |= client == "openai" and max(first, later) > FORK * own
                lines.append(
                    f"A run of 3 rounds on {client}: {own:.2f} s bare. Its first fork takes "
                    f"{first / own:.2f} times that, and the next {later / own:.2f}"
                )
            seconds, each, files = growth(written(top, "urllib", url))
            missed |= each > GROWTH_PER_TRIAL or files > 0
            lines.append(
                f"{TRIALS} trials: {seconds:.0f} s, and {each / 1000:.0f} KB more memory each, "
                f"with {files} more open files"
            )
    print("\n".join(lines))
    sys.exit(missed)


if __name__ == "__main__":
    main()
