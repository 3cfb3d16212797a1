import json
from pathlib import Path

from agentsim import Simulator, load, load_all

messages = [{"role": "user", "content": "Book me a seat."}]
for seat in ["1A", "2B", "3C"]:
    function = {"name": "book", "arguments": json.dumps({"seat": seat})}
    messages += [
        {"role": "assistant", "tool_calls": [{"id": seat, "function": function}]},
        {"role": "tool", "tool_call_id": seat, "content": "Error: card declined"},
    ]
Path("run.json").write_text(json.dumps(messages))

run = load("run.json")
assert run.findings[0].text == "book failed 3 times with the same error: Error: card declined"

with Simulator.replay(run) as sim:  # step through it
    sim.run()

runs = load_all([{"messages": messages, "reward": 0}, {"messages": messages[:3], "reward": 1}])

runs.timeline  # one DataFrame; `run` is the position in the list
runs.summary(by="tool")
assert list(runs.summary().wasted_calls) == [2, 0]
