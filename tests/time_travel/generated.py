"""Generated agents: parallel calls, sub-agents, handoffs, errors, state, loops and mocks."""

import asyncio
from dataclasses import dataclass, field

from hypothesis import strategies as st

from agentsim import Agent, Reply, ToolCall, ToolContext, Usage, call

TOOLS = ["echo", "slow", "fail", "tally"]


@dataclass
class World:
    """What has really run: ("model", agent) or ("tool", name)."""

    ran: list = field(default_factory=list)

    def agent(self, script, name="root"):
        async def echo(x: int):
            self.ran.append(("tool", "echo"))
            return {"echo": x}

        def slow(x: int):
            self.ran.append(("tool", "slow"))
            return (x, b"not JSON")

        async def fail(x: int):
            self.ran.append(("tool", "fail"))
            await asyncio.sleep(0)
            raise ValueError(x)

        async def tally(x: int, context: ToolContext):
            self.ran.append(("tool", "tally"))
            context.state["total"] = context.state.get("total", 0) + x

        async def model(chat):
            self.ran.append(("model", name))
            if chat.position >= len(script.replies):
                return f"{name} saw {len(chat.messages)} messages and {chat.last_output!r}"
            return script.replies[chat.position]

        tools = [echo, slow, fail, tally]
        if script.helper:
            tools.append(self.agent(script.helper, f"{name}_helper").as_tool(name="helper"))
        handoffs = [self.agent(script.successor, "next")] if script.successor else []
        return Agent(model, tools=tools, name=name, handoffs=handoffs)


@dataclass
class Script:
    replies: list
    helper: "Script | None"
    successor: "Script | None"


@st.composite
def scripts(draw, depth=2):
    helper = draw(st.none() | scripts(depth - 1) | scripts(depth - 1)) if depth else None
    successor = draw(st.none() | st.none() | scripts(0)) if depth == 2 else None
    calls = [
        st.builds(lambda name, x: call(name, x=x), st.sampled_from(TOOLS), st.integers(0, 2)),
        st.sampled_from([call("unknown"), ToolCall("echo", "{broken"), call("echo", x=0)]),
    ]
    if helper:
        calls += [st.builds(lambda r: call("helper", request=r), st.sampled_from("ab"))] * 2
    if successor:
        calls.append(st.just(call("transfer_to_next")))
    batches = st.lists(st.one_of(calls), min_size=1, max_size=3)
    replies = st.one_of(
        batches,
        batches,
        st.builds(Reply, st.just("Thinking."), batches, st.just(Usage(3, 1))),
        st.just([call("echo", x=1)] * 4),
        st.just("That is all."),
    )
    return Script(draw(st.lists(replies, min_size=1, max_size=3)), helper, successor)


mock_tables = st.dictionaries(
    st.sampled_from(TOOLS),
    st.sampled_from([None, {"mocked": True}, KeyError("mocked")]),
    max_size=2,
)
