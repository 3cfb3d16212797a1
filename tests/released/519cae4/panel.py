from agentsim import Simulator, one_of
from agentsim.demos import support_agent

sim = Simulator(support_agent())
sim.say("Where is my order A17?")
carrier = one_of(lost={"status": "lost"}, down=TimeoutError())
cell = sim.cell("carrier", mocks={"track_parcel": carrier})
cell

from agentsim import Sandbox
from agentsim.demos import refund_agent

shop = Simulator(Sandbox(refund_agent), seed=1)
shop.run("Refund order A17.")
shop.cell("refunds", success=lambda run: run.world.refunded == ["A71"])

from agentsim import Player

player = Player(cell)
player.speed = 20  # calls a second
player.break_on(tools=["refund_order"], error=True)
player.play().future.result()  # waits for the pause
assert sim.pending[0].tool == "refund_order"
