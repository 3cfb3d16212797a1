import sys

import ipykernel
import pytest

RUNNERS = ["thread", "nested"]
SETUP = """
import asyncio, threading
from agentsim import Agent, Simulator, call, mock_tools, tool

@tool(timeout=60)
async def find():
    async with asyncio.timeout(60):
        await asyncio.sleep(0.01)
    return "real"

def model(chat):
    return str(chat.last_output) if chat.messages[-1]["role"] == "tool" else call("find")

agent = Agent(model, tools=[find])

def said():
    return sim.events[-1].text
"""
CELLS = [
    "sim.say('go'); sim.step(); print(sim.pending[0].tool)",
    "with mock_tools(agent, {find: 'context'}):\n    await sim.astep()\nsim.run(); print(said())",
    "sim.cell('a', mocks={find: 'a'}); sim.run('go'); print(said())",
    "sim.run('go'); print(said())",
    "sim.cell(mocks={find: 'b'}); await sim.arun('go'); print(said())",
    "await asyncio.sleep(0); sim.run('go'); print(said())",
    "fork = sim.fork(before=find); fork.run(); print(fork.events[-1].text)",
    "sim.close(); fork.close(); print(sim.status)",
]
PRINTED = ["find", "context", "a", "real", "b", "real", "real", "closed"]


def start(kernel, runner="thread"):
    assert kernel.run(f"{SETUP}\nsim = Simulator(agent, runner={runner!r})") == ""


@pytest.mark.parametrize("runner", RUNNERS)
def test_run_all_with_sync_and_await_cells(kernel, runner):
    make = f"sim = Simulator(agent, runner={runner!r})"
    assert kernel.run_all(SETUP, make, *CELLS) == ["", "", *PRINTED]


@pytest.mark.parametrize("first", ["the patch", "the simulator"])
def test_the_users_own_nest_asyncio_does_no_harm(kernel, first):
    sound = sys.version_info < (3, 14) and ipykernel.version_info < (7,)
    module = "nest_asyncio" if sound else "nest_asyncio2"
    opening = [f"import {module}; {module}.apply()", "sim = Simulator(agent)"]
    opening = opening if first == "the patch" else opening[::-1]
    assert kernel.run_all(SETUP, *opening, *CELLS) == ["", "", "", *PRINTED]


def test_the_loop_thread_survives_even_the_unsound_patch(kernel):
    code = f"{SETUP}\nimport nest_asyncio; nest_asyncio.apply()\nsim = Simulator(agent)\n"
    assert kernel.run(code + "sim.run('go'); print(said())") == "real"


def test_importing_and_the_default_runner_patch_nothing(kernel):
    start(kernel)
    assert kernel.run("sim.run('go'); print(hasattr(asyncio, '_nest_patched'))") == "False"


def test_the_nested_runner_can_use_the_kernels_own_objects(kernel):
    assert kernel.run(SETUP) == ""
    code = """
loop = asyncio.get_running_loop()
future = loop.create_future()
async def wait():
    loop.call_soon(future.set_result, "from the kernel's loop")
    return await future
sim = Simulator(agent, runner="nested")
sim.mocks[find] = wait
sim.run("go"); print(said())
"""
    assert kernel.run(code) == "from the kernel's loop"


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("command", ["sim.run('go')", "await sim.arun('go')"])
def test_the_stop_button_cancels_the_call_and_leaves_the_simulator_usable(kernel, runner, command):
    start(kernel, runner)
    hang = """
async def hang():
    print("hanging", flush=True)
    await asyncio.Event().wait()
sim.mocks[find] = hang
"""
    request = kernel.send(hang + command)
    kernel.read_until(lambda: "hanging" in kernel.printed[request])
    kernel.manager.interrupt_kernel()
    assert kernel.output(request).split()[1] in ("KeyboardInterrupt:", "CancelledError:")
    after = "print(sim.status); sim.mocks.clear(); sim.run(); print(said())"
    assert kernel.run(after).split() == ["paused", "real"]


def test_a_cells_mocks_follow_its_id(kernel):
    start(kernel)
    ask = "sim.run('go'); print(said())"
    a = "a = sim.cell(mocks={find: %r}); " + ask
    assert kernel.run(a % "one", "A") == "one"
    assert kernel.run(ask, "B") == "real"
    assert kernel.run(a % "two", "A") == "two"
    assert kernel.run("a.run('go'); print(said()); a.mocks.clear()", "B") == "two"
    assert kernel.run(a % "three", "A") == "real"  # The toggle is kept.
    assert kernel.run("a.mocks.choose(find, 'mock'); " + ask, "B") == "real"
    assert kernel.run(a % "three", "A") == "three"
    assert kernel.run(ask, "A") == "real"  # The line that made the mocks has been deleted.


def test_the_latest_cell_made_counts_also_for_a_step_above_it(kernel):
    start(kernel)
    code = (
        "sim.run('go'); print(said())\n"
        "sim.cell('x', mocks={find: 'x'}); sim.cell('y', mocks={find: 'y'})\n"
        "sim.run('go'); print(said())"
    )
    assert kernel.run(code, "A").split() == ["real", "y"]
    assert kernel.run(code, "A").split() == ["y", "y"]


def test_work_left_running_by_one_cell_never_takes_anothers_mocks(kernel):
    start(kernel)
    background = """
go, later = threading.Event(), asyncio.Event()
thread = threading.Thread(target=lambda: (go.wait(), sim.run("go")))
thread.start()
sim.cell(mocks={find: "its own"})
async def wait_then(work):
    await later.wait()
    await work
task = asyncio.ensure_future(wait_then(sim.arun("go")))
"""
    assert kernel.run(background, "A") == ""
    other = """
sim.cell(mocks={find: "another cell's"})
go.set(); thread.join(); first = said()
later.set(); await task; print(first != "another cell's", said())
"""
    assert kernel.run(other, "B") == "True its own"
