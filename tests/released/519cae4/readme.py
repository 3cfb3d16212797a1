from agentsim import Sandbox, Simulator, find_cause, trials
from agentsim.demos import refund_agent

shop = Sandbox(refund_agent)  # a fresh agent and database for each run


def right(run):
    return run.world.refunded == ["A71"]


runs = trials(shop, "Refund order A17.", n=40, success=right, seed=1)  # see it fail
cause = find_cause(runs.failures[0], right, agent=shop, seed=1)  # find the step
sim = Simulator.resume(runs.failures[0], shop, at=cause.step)  # display it to step and mock
variants = {"today": {}, "fixed": {"instructions": "Look the order up first."}}  # change one thing
check = trials(sim, n=40, success=right, variants=variants, seed=1)  # measure
print(cause.text, check.compare("today", "fixed").text, sep="\n")
