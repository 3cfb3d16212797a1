"""A finalizer may start work in the middle of any line, as the SDKs' async clients do."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, contextvars, gc, sys
from concurrent.futures import ThreadPoolExecutor
from agentsim import Simulator

variables = [contextvars.ContextVar(str(n)) for n in range(100)]
pool, closed = ThreadPoolExecutor(1), []

async def close():
    closed.append(1)

class Client:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        if sys.argv[1] == "task":
            asyncio.get_running_loop().create_task(close())
        else:
            pool.submit(closed.append, 1)

async def program(text):
    for n in range(3000):
        gc.collect(0)
        Client()
        # The next collection falls on a different allocation of the `set` each time.
        gc.set_threshold(gc.get_count()[0] + n % 13)
        variables[n % 100].set(n)
        gc.set_threshold(700)
    gc.collect()
    await asyncio.wrap_future(pool.submit(int))
    await asyncio.sleep(0)
    return "done"

with Simulator(program) as sim:
    sim.run("Go.")
    print(sim.result, len(closed))
"""


@pytest.mark.parametrize("work", ["task", "pool"])
def test_work_started_while_a_context_variable_is_being_set_is_no_crash(work, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run(
        [sys.executable, "program.py", work],
        cwd=tmp_path,
        env=os.environ | {"PYTHONMALLOC": "debug"},  # Any use of freed memory then shows.
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stdout) == (0, "done 3000\n"), done.stderr
