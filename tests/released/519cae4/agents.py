from agentsim import Agent, Simulator, call


def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"status": "shipped"}


def model(chat):
    if chat.messages[-1]["role"] == "tool":
        return f"It has {chat.last_output['status']}."
    return call("find_order", order_id="A17")


sim = Simulator(Agent(model, tools=[find_order]))
sim.run("Where is order A17?")
assert sim.events[-1].text == "It has shipped."

from agentsim import OpenAIModel

hosted = OpenAIModel("gpt-4.1-mini", options={"temperature": 0})
local = OpenAIModel("llama3.2", base_url="http://localhost:11434/v1", api_key_env=None)
small = OpenAIModel("smollm2", base_url="http://127.0.0.1:8080/v1", tool_calls="json")

from agentsim import ScriptedModel

clerk = Agent(model, tools=[find_order], name="clerk")
billing = Agent(ScriptedModel(["Billing here."]), name="billing")
desk = Agent(
    ScriptedModel([call("clerk", request="Find A17."), call("transfer_to_billing")]),
    tools=[clerk.as_tool()],
    handoffs=[billing],
)
sim = Simulator(desk)
sim.run("Where is A17, and what do I owe?", until=find_order)
assert (sim.pending[0].agent, sim.pending[0].depth) == ("clerk", 1)
sim.run()
sim.expect.contains_agent_handoff(billing)

import sqlite3

from agentsim import Toolset


class Stock(Toolset):
    opens = 0

    async def open(self):
        self.opens += 1
        self.database = sqlite3.connect(":memory:")

    async def get_tools(self):
        return [self.units]

    async def close(self):
        self.database.close()

    async def units(self) -> int:
        return self.database.execute("select 12").fetchone()[0]


stock = Stock()
agent = Agent(ScriptedModel([call("units"), "We have tea."]), tools=[stock])
with stock:  # keeps it open from one simulator to the next
    for _ in range(3):
        with Simulator(agent) as sim:
            sim.run("Is there tea?")
assert stock.opens == 1

import sys
from pathlib import Path

from agentsim import MCPToolset

Path("server.py").write_text('''
from mcp.server import MCPServer

server = MCPServer("sums")

@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b

server.run()
''')

sums = MCPToolset([sys.executable, "server.py"])
with Simulator(Agent(ScriptedModel([call("add", a=2, b=3), "Five."]), tools=[sums])) as sim:
    sim.run("What is 2 + 3?")
assert sim.events[-2].output == 5

# It connects on first use, not here.
remote = MCPToolset("http://127.0.0.1:8000/mcp", headers={"Authorization": "Bearer ${MY_TOKEN}"})
