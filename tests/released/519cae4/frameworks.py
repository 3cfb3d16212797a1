from pydantic_ai import Agent, RunContext
from pydantic_ai.models.test import TestModel

from agentsim import Simulator, adapt


def find_order(context: RunContext[dict], order_id: str) -> str:
    """Look up an order."""
    return context.deps.get(order_id, "unknown")


agent = Agent(TestModel(), tools=[find_order], deps_type=dict)

sim = Simulator(adapt(agent, deps={"A17": "pending"}))  # With no options: Simulator(agent)
sim.run("Where is order A17?", until=find_order)
sim.mocks[find_order] = "shipped"
sim.run()
assert "shipped" in sim.events[-1].text
