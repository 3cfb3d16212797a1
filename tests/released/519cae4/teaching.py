from agentsim import Simulator
from agentsim.demos import SCENARIOS

scenario = SCENARIOS["tickets"]
with Simulator(scenario.agent()) as sim:
    cell = sim.cell("demo", mocks=scenario.mocks)
    cell.run(scenario.message)
    assert sim.state["charges"] == [36, 36]
