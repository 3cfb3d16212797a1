from agentsim import Agent, RepeatPolicy, ScriptedModel, Simulator, call


def status(job: str) -> str:
    """Check on a job."""
    return "running"


def play(replies, repeats):
    with Simulator(Agent(ScriptedModel(replies), tools=[status]), repeats=repeats) as sim:
        sim.run("Is it done?")
        return sim.status, sim.findings


polling = [*[call("status", job="a")] * 8, "Not yet."]
outcome, (finding,) = play(polling, RepeatPolicy())
assert outcome == "aborted"
assert finding.text == "status was called 7 times in a row with the same arguments."

patient = RepeatPolicy(tools={"status": RepeatPolicy(threshold=10)})
assert play(polling, patient) == ("idle", [])

from agentsim import Finding, Rule


class Busy(Rule):
    name = "busy"

    def on_call(self, call, recent):
        steps = [seen.step for seen in recent if (seen.turn, seen.tool) == (call.turn, call.tool)]
        if len(steps) > 4:
            return Finding(f"{call.tool} was called {len(steps)} times in one turn.", steps)
        return None


jobs = [*(call("status", job=name) for name in "abcde"), "All running."]
_, (finding,) = play(jobs, RepeatPolicy(rules=[*RepeatPolicy().rules, Busy()]))
assert (finding.rule, finding.steps) == ("busy", (2, 4, 6, 8, 10))
