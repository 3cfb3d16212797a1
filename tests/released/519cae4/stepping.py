from agentsim import Agent, Simulator, call


def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"status": "shipped"}


def model(chat):  # any callable is a model
    if chat.last_output is None:
        return call("find_order", order_id="A17")
    return f"Your order has {chat.last_output['status']}."


sim = Simulator(Agent(model, tools=[find_order]))
sim.say("Where is order A17?")  # the first model call is pending
sim.step()  # the model answers, and find_order is pending
assert sim.pending[0].arguments == {"order_id": "A17"}
sim.run()  # to the end of the turn
assert sim.timeline.text.iloc[-1] == "Your order has shipped."

assert sim.timeline.kind.tolist() == ["message", "function_call", "function_call_output", "message"]
assert sim.request(1).messages == [{"role": "user", "content": "Where is order A17?"}]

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
