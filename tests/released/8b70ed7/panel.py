from agentsim import Simulator, one_of
from agentsim.demos import support_agent

sim = Simulator(support_agent())
sim.say("Where is my order A17?")
carrier = one_of(lost={"status": "lost"}, down=TimeoutError())
cell = sim.cell("carrier", mocks={"track_parcel": carrier})
cell

import ipywidgets

from agentsim.notebook import panel

widget = panel(cell, prompts=["Where is my order B42?"])
page = ipywidgets.VBox([ipywidgets.HTML("<h3>Support</h3>"), widget])
widget.close()  # the simulator stays open

from agentsim import Player

player = Player(cell)
player.speed = 20  # calls a second
player.break_on(tools=["refund_order"], error=True)
player.play().future.result()  # waits for the pause
assert sim.pending[0].tool == "refund_order"
