from agentsim import Agent, Simulator, call, mock_tools


def find_order(order_id: str) -> str:
    return "real"


def model(chat):
    if chat.messages[-1]["role"] == "user":
        return call("find_order", order_id="A17")
    return chat.last_output


agent = Agent(model, tools=[find_order])
sim = Simulator(agent)
sim.mocks[find_order] = "shipped"
lost = sim.cell("lost", mocks={find_order: lambda order_id: f"{order_id} is lost"})

with mock_tools(agent, {find_order: ConnectionError("down")}):
    lost.run("Where is it?")
lost.run("And now?")
sim.cell("another").run("And now?")

assert sim.timeline.mock_scope.dropna().tolist() == ["context", "cell", "simulator"]

from agentsim import sequence

sim.mocks[find_order] = sequence(TimeoutError("slow"), "shipped")
sim.reset()
sim.run("Where is it?")
sim.run("Try again.")
assert sim.timeline.output.dropna().tolist() == ["TimeoutError: slow", "shipped"]
