import agentsim
from agentsim import Agent, Simulator, call
from tests.adapters.kit import INSTRUCTIONS

LENIENT = {}
REQUEST = "request"
tool = agentsim.tool


def agent(script, tools=(), name="support", **options):
    def model(chat):
        position = sum(message["role"] == "assistant" for message in chat.messages)
        heard = [m["content"] for m in chat.messages if m["role"] in ("user", "tool")]
        return script.reply(position, heard)

    return Agent(model, tools=tools, name=name, **options)


def as_tool(agent):
    return agent.as_tool()


def handing_over(script, other):
    return agent(script, handoffs=[other])


def handoff_call(name):
    return call(f"transfer_to_{name}")


def on(model, tools=()):
    return Agent(model, tools=tools, name="support", instructions=INSTRUCTIONS)


def bare(agent, *texts):
    with Simulator(agent) as sim:
        for text in texts:
            sim.run(text)
        return sim.events[-1].text
