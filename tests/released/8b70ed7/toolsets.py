import sqlite3

from agentsim import Agent, ScriptedModel, Simulator, Toolset, call


class Stock(Toolset):
    opens = 0

    async def open(self):
        self.opens += 1
        self.database = sqlite3.connect(":memory:")
        self.database.execute("create table stock as select 'tea' as item, 12 as units")

    async def get_tools(self):
        return [self.units]

    async def close(self):
        self.database.close()

    async def units(self, item: str) -> int:
        """How many units of an item are in stock."""
        query = "select units from stock where item = ?"
        return self.database.execute(query, [item]).fetchone()[0]


stock = Stock()
agent = Agent(ScriptedModel([call("units", item="tea"), "We have tea."]), tools=[stock])

with Simulator(agent) as sim:
    sim.run("Is there tea?")
assert sim.events[-2].output == 12

with stock:
    for _ in range(3):
        with Simulator(agent) as sim:
            sim.run("Is there tea?")
assert stock.opens == 2  # once above, and once here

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
