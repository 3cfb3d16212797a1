"""What the conformance suite asks of each framework.

A module in `kits` has:

- `agent(script, tools, name)`: the framework's agent, whose scripted model plays `script`
- `as_tool(agent)`: a tool named after it, whose argument is named `REQUEST`
- `ask(agent, text)`: a run of the agent, to await in a tool
- `tool(function)`: the framework's own tool object
- `handing_over(script, agent)` and `handoff_call(name)`: an agent that can hand over, and how
- `late_hosted(script)`: an agent whose model is offered the hosted tool `HOSTED` only as it runs
- `on(model, tools)`: the framework's agent on one of its own models, with `INSTRUCTIONS`
- `bare(agent, *texts)`: a conversation with no simulator, giving the last reply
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
SDK_LOOPS = {"sdk_openai": "openai", "sdk_anthropic": "anthropic", "sdk_gemini": "google.genai"}
KITS |= SDK_LOOPS
INSTRUCTIONS = "Help with orders."
# Where a test does not apply.
LACKING = {
    "test_a_sub_agent": ["livekit"],
    "test_an_abort_in_a_sub_agent": ["livekit"],
    "test_a_handoff": ["pydantic_ai", *SDK_LOOPS],
    "test_a_late_hosted_tool": ["own"],
    "test_gathered_runs_get_their_own_replies": ["own", "livekit"],
    "test_a_run_that_had_not_yet_come_gets_no_other_runs_reply": ["own", "livekit"],
    "test_a_tool_with_effects_is_not_run_again_unasked": ["own", "livekit"],
    "test_an_edit_in_the_middle_of_the_history_is_in_the_request": ["own", "livekit", *SDK_LOOPS],
    "test_the_cap": ["own", *SDK_LOOPS],
    "test_an_unknown_tool": [*SDK_LOOPS],
    "test_invalid_arguments": [*SDK_LOOPS],
    "test_a_version_1_file_resumes": [*SDK_LOOPS],
    "test_mcp_tools": [*SDK_LOOPS],
    "test_stop_while_a_server_starts": [*SDK_LOOPS],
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
