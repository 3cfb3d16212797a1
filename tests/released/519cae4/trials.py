from agentsim import Sandbox, Simulator, find_cause, trials
from agentsim.demos import refund_agent

shop = Sandbox(refund_agent)  # refund_agent() returns (agent, world)


def right(run):
    return run.world.refunded == ["A71"]


results = trials(shop, "Refund order A17.", n=40, success=right, seed=1)
cause = find_cause(results.failures[0], right, agent=shop, seed=1)

sim = Simulator.resume(results.failures[0], shop, at=cause.step)
variants = {"today": {}, "fixed": {"instructions": "Look the order up first."}}
check = trials(sim, n=40, success=right, variants=variants, seed=1)
assert check.compare("today", "fixed").low > 0

from agentsim import ScriptedModel, SimulatedUser

user = SimulatedUser(ScriptedModel(["Refund order A17.", "###STOP###"]), "Get your money back.")
talk = Simulator(shop, user=user)
talk.run()
assert talk.model_calls.agent.tolist().count("user") == 2
