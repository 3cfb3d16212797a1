import asyncio
import functools
import inspect
import json

from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, function_tool, llm

from agentsim import call
from tests.adapters.kit import INSTRUCTIONS

HOSTED = "web_search"
LENIENT = {"max_tool_steps": 20}


class Scripted(llm.LLM):
    def __init__(self, script):
        super().__init__()
        self.script = script

    def chat(self, *, chat_ctx, tools=None, conn_options=DEFAULT_API_CONNECT_OPTIONS, **options):
        return Stream(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options)


class Stream(llm.LLMStream):
    async def _run(self):
        position, heard, replying = 0, [], False
        for item in self._chat_ctx.items:
            role = getattr(item, "role", None)
            own = item.type == "function_call" or role == "assistant"
            position += own and not replying
            replying = own
            if role == "user" or item.type == "function_call_output":
                heard.append(item.text_content if role else item.output)
        reply = self._llm.script.reply(position, heard or [""])
        calls = [
            llm.FunctionToolCall(name=c.name, arguments=json.dumps(c.arguments), call_id=c.id)
            for c in reply.calls
        ]
        delta = llm.ChoiceDelta(role="assistant", content=reply.text, tool_calls=calls)
        usage = llm.CompletionUsage(prompt_tokens=11, completion_tokens=7, total_tokens=18)
        self._event_ch.send_nowait(llm.ChatChunk(id="scripted", delta=delta, usage=usage))


class Support(Agent):
    """A plain Agent cannot be given an id."""


def tool(function):
    if inspect.iscoroutinefunction(function):
        return function_tool(function)

    @functools.wraps(function)
    async def in_thread(*args, **options):  # LiveKit awaits every tool.
        return await asyncio.to_thread(function, *args, **options)

    return function_tool(in_thread)


def agent(script, tools=(), name="support", **options):
    tools = [t if isinstance(t, llm.Tool | llm.Toolset) else tool(t) for t in tools]
    return Support(instructions="Help.", id=name, llm=Scripted(script), tools=tools, **options)


def handing_over(script, other):
    @function_tool(name=f"transfer_to_{other.id}")
    async def transfer():
        return other

    async def on_enter(self):
        self.session.generate_reply()

    other.__class__ = type("Greeting", (Support,), {"on_enter": on_enter})
    return agent(script, [transfer])


def handoff_call(name):
    return call(f"transfer_to_{name}")


def late_hosted(script):
    class Searching(Agent):
        async def on_enter(self):
            await self.update_tools([llm.ProviderTool(id=HOSTED)])

    return Searching(instructions="Help.", llm=Scripted(script))


def on(model, tools=()):
    return Support(instructions=INSTRUCTIONS, id="support", llm=model, tools=[*map(tool, tools)])


def bare(agent, *texts):
    async def run():
        async with AgentSession(vad=None, turn_handling={"turn_detection": "manual"}) as session:
            await session.start(agent)
            for text in texts:
                result = await session.run(user_input=text)
            return result.events[-1].item.text_content

    return asyncio.run(run())


def capped(rounds):
    return {"max_tool_steps": rounds - 1}
