from agentsim import Agent, Simulator, call


def find_order(order_id: str) -> str:
    return "pending"


def model(chat):
    if chat.messages[-1]["role"] == "user":
        return call("find_order", order_id="A17")
    return f"It is {chat.last_output}."


agent = Agent(model, tools=[find_order])
sim = Simulator(agent)
sim.run("Where is order A17?")

what_if = sim.fork(before=find_order)
what_if.answer("shipped")
what_if.run()
assert sim.diff(what_if).other_value.tolist() == ["shipped", "It is shipped."]

from agentsim import ScriptedModel, ToolContext


def add_to_cart(item: str, context: ToolContext) -> None:
    context.state.setdefault("cart", []).append(item)


script = ScriptedModel([call("add_to_cart", item="tea"), call("add_to_cart", item="jam"), "Done."])
shop = Simulator(Agent(script, tools=[add_to_cart]))
shop.run("Tea and jam, please.")
assert shop.fork(at=4).state == {"cart": ["tea"]}

from agentsim import load, tool

sim.save("order.jsonl")
today = Agent(model, tools=[tool(lambda order_id: "unknown", name="find_order")])
check = Simulator.replay(load("order.jsonl"), agent=today, real_tools=True)
check.run()
assert [(d.expected, d.got) for d in check.divergences] == [("pending", "unknown")]
