from agentsim import Simulator
from agentsim.demos import support_agent

sim = Simulator(support_agent())
sim.mocks["track_parcel"] = ConnectionError("down")
sim.run("Where is my order B42?")

sim.expect.next_event().is_message(role="user")
sim.expect.next_event("function_call").is_function_call("find_order", {"order_id": "B42"})
sim.expect.contains_function_call_output("track_parcel", is_error=True, contains="down")
sim.expect.called_in_order("find_order", "track_parcel").called("track_parcel", times=7)

def test_a_healthy_order(simulate):
    sim = simulate(support_agent())
    sim.run("Where is my order B42?")
    sim.expect.no_repeats()

from agentsim import export_test

path = export_test(sim, "test_outage.py", agent="agentsim.demos:support_agent")
assert "'track_parcel': ConnectionError('down')" in path.read_text()

from agentsim import sweep

faults = sweep(support_agent, "Where is my order B42?", progress=False)
faults.heatmap()  # tools down, faults across
assert "aborted" in set(faults.outcome)

grid = {"track_parcel": {"real": ..., "down": ConnectionError("down")}}  # ... is the real tool
results = sweep(support_agent, "Where is my order B42?", grid, progress=False)
assert results.outcome.tolist() == ["finished", "aborted"]
