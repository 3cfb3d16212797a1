"""An agent with two tools that say when they really ran. It needs no HTTP client."""

from agentsim import Agent, ScriptedModel, call

A, B, PAY = call("find", order="A"), call("find", order="B"), call("pay")


def find(order="A"):
    return "real"


def pay():
    return "real"


def agent_that(*replies):
    return Agent(ScriptedModel([*replies, "Done."]), tools=[find, pay])
