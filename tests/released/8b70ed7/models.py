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

from agentsim import ScriptedModel

script = ScriptedModel([call("find_order", order_id="A17"), "It has shipped."])
sim = Simulator(Agent(script, tools=[find_order]))
sim.run("Where is order A17?")
assert sim.status == "idle"

from agentsim import HumanModel

sim = Simulator(Agent(HumanModel(), tools=[find_order]))
sim.say("Where is order A17?")
sim.answer(call("find_order", order_id="A17"))
sim.run()  # runs the tool, and stops at the next model call
assert sim.pending[0].chat.last_output == {"status": "shipped"}
sim.answer("It has shipped.")

from agentsim import OpenAIModel

hosted = OpenAIModel("gpt-4.1-mini", options={"temperature": 0})
local = OpenAIModel("llama3.2", base_url="http://localhost:11434/v1", api_key_env=None)

sim = Simulator(Agent(local, tools=[find_order]))
sim.say("Where is order A17?")  # Nothing is sent until step() or run().

small = OpenAIModel(
    "smollm2",
    base_url="http://127.0.0.1:8080/v1",
    tool_calls="json",
    options={"temperature": 0, "max_tokens": 200},
)
