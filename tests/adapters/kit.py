"""What the conformance suite asks of each framework.

A module in `kits` has:

- `agent(script, tools, name)`: the framework's agent, whose scripted model plays `script`
- `as_tool(agent)`: a tool named after it, whose argument is named `REQUEST`
- `tool(function)`: the framework's own tool object
- `handing_over(script, agent)` and `handoff_call(name)`: an agent that can hand over, and how
- `late_hosted(script)`: an agent whose model is offered the hosted tool `HOSTED` only as it runs
- `bare(agent, text)`: a run with no simulator, giving the last reply
- `capped(rounds)` and `LENIENT`: options for `adapt`
"""

from agentsim import Reply, ToolCall, Usage
from agentsim.log.replies import as_reply

KITS = {
    "own": "agentsim",
    "pydantic_ai": "pydantic_ai",
    "openai_agents": "agents",
    "adk": "google.adk",
    "langchain": "langchain",
    "livekit": "livekit.agents",
}
# Where a test does not apply.
LACKING = {
    "test_a_sub_agent": ["livekit"],
    "test_an_abort_in_a_sub_agent": ["livekit"],
    "test_a_handoff": ["pydantic_ai"],
    "test_a_late_hosted_tool": ["own"],
    "test_the_cap": ["own"],
}


class Script:
    """Replies in turn. The position comes from the history, so forks can share it.

    `heard` has, for each model call, the tool results and user messages that the model was sent.
    """

    def __init__(self, *replies):
        self.replies, self.heard = replies, []

    def reply(self, position, heard):
        self.heard.append([str(text) for text in heard])
        reply = self.replies[position]
        reply = as_reply(reply() if callable(reply) else reply)
        calls = [
            ToolCall(c.name, c.arguments, f"id_{position}_{index}" if c.id is None else c.id)
            for index, c in enumerate(reply.calls)
        ]
        return Reply(reply.text, calls, Usage(11, 7))

    @property
    def last_heard(self):
        return self.heard[-1][-1]
