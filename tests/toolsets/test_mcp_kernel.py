"""A stdio server in a real Jupyter kernel, which ends while the server is stuck in a call."""

import psutil
import pytest

from tests.kit import WAIT
from tests.toolsets.rig import survivors

CELL = """
from agentsim import Agent, HumanModel, MCPToolset, Simulator, call
sim = Simulator(Agent(HumanModel(), tools=[MCPToolset({command!r})]), runner={runner!r})
sim.say("go")
sim.answer(call("refuse"))
sim.step()
assert sim.events[-1].output == "Error: no such city"
sim.answer(call("hang"))
sim.step(timeout=0)
"""


@pytest.mark.parametrize(("runner", "end"), [("nested", "shutdown"), ("thread", "kill")])
def test_no_process_outlives_the_kernel(servers, kernel, runner, end):
    cell = CELL.format(command=servers.command, runner=runner)
    reply = kernel.client.execute_interactive(cell, timeout=2 * WAIT)
    assert reply["content"]["status"] == "ok", reply["content"]
    servers.wait_for("hang")
    process = psutil.Process(kernel.manager.provisioner.pid)
    started = process.children(recursive=True)
    assert set(servers.processes) < set(started)
    if end == "kill":
        process.kill()
    else:
        kernel.manager.shutdown_kernel()
    assert survivors(started) == []
