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

timeline = sim.timeline
results = timeline[timeline.kind == "function_call_output"]
assert results.tool.tolist() == ["find_order", "clerk", "transfer_to_billing"]
