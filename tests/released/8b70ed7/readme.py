from agentsim import Agent, Simulator, call


def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"status": "pending"}


def model(chat):  # any callable is a model
    if chat.last_output == {"status": "shipped"}:
        return "It has shipped."
    return call("find_order", order_id="A17")


sim = Simulator(Agent(model, tools=[find_order]))
sim.say("Where is order A17?")
sim.step()  # the model answers; paused before find_order
sim.run(until="repeat")  # pauses at the third identical call
sim.timeline  # a pandas DataFrame

fixed = sim.fork(before="find_order")
fixed.cell("shipped", mocks={find_order: {"status": "shipped"}})  # a panel with this cell's toggles
