"""Completion, redefined tools and the debugger, in a real kernel."""

import pytest

from agentsim import Simulator, StateError
from agentsim.demos import support_agent
from tests.kit import WAIT

SETUP = """
from agentsim import Agent, ScriptedModel, Simulator, call
def stock(item: str):
    secret = item.upper()
    return 1 / 0
sim = Simulator(Agent(ScriptedModel([call("stock", item="tea"), "done"]), tools=[stock]))
cell = sim.cell()
"""


def test_tool_names_complete(kernel):
    kernel.run(SETUP)
    for code in ('sim.mocks["', "cell.mocks['st"):
        reply = kernel.client.complete(code, reply=True, timeout=WAIT)
        assert "stock" in reply["content"]["matches"], code


@pytest.mark.parametrize(
    ("decorator", "agent"),
    [
        ("", "Agent(lambda chat: 'ok', tools=[stock])"),
        ("@tool", "Agent(lambda chat: 'ok', tools=[stock])"),
        ("@agents.function_tool", "agents.Agent('a', tools=[stock])"),
    ],
)
def test_a_tool_that_is_defined_again_with_other_code_is_warned_of_once(kernel, decorator, agent):
    def define(result):
        return kernel.run(f"{decorator}\ndef stock(): return {result}")

    kernel.run("from agentsim import Agent, Simulator, tool")
    kernel.run("import agents" if "agents." in agent else "")
    define(1)
    kernel.run(f"sim = Simulator({agent})")
    define(1)
    assert kernel.run("sim.reset()") == ""
    define(2)
    assert "defined stock again" in kernel.run("sim.reset()")
    assert kernel.run("sim.reset()") == ""


def test_a_tools_exception_opens_in_the_debugger(kernel):
    kernel.run(SETUP + "sim.run('go')")
    typed, printed = iter(["p secret", "continue"]), []
    kernel.client.execute_interactive(
        "sim.debug()",
        allow_stdin=True,
        timeout=WAIT,
        stdin_hook=lambda _: kernel.client.input(next(typed)),
        output_hook=lambda message: printed.append(message["content"].get("text", "")),
    )
    assert "'TEA'" in "".join(printed)


def test_a_step_that_did_not_raise_cannot_be_debugged():
    with Simulator(support_agent()) as sim:
        sim.run("Where is B42?")
        for step, why in ((None, "No call of this run"), (2, "Step 2 has not raised")):
            with pytest.raises(StateError, match=why):
                sim.debug(step)
