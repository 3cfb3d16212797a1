import asyncio
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.tools import ToolRuntime
from langchain_core import tools as langchain_tools
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from agentsim import call
from tests.adapters.kit import INSTRUCTIONS

HOSTED = "web_search"
LENIENT = {}
REQUEST = "request"
tool = langchain_tools.tool


class Scripted(BaseChatModel):
    script: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        heard = [message.content for message in messages if message.type in ("human", "tool")]
        reply = self.script.reply(sum(message.type == "ai" for message in messages), heard)
        message = AIMessage(
            reply.text or "",
            tool_calls=[{"name": c.name, "args": c.arguments, "id": c.id} for c in reply.calls],
            usage_metadata={"input_tokens": 11, "output_tokens": 7, "total_tokens": 18},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


def agent(script, tools=(), name="support", **options):
    return create_agent(Scripted(script=script), list(tools), name=name, **options)


async def ask(agent, text):
    return (await agent.ainvoke({"messages": [("user", text)]}))["messages"][-1].content


def as_tool(agent):
    @tool(agent.name)
    async def delegate(request: str) -> str:
        """Ask another agent."""
        return await ask(agent, request)

    return delegate


def handing_over(script, other):
    @tool(f"transfer_to_{other.name}")
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over."""
        done = ToolMessage("Transferred.", tool_call_id=runtime.tool_call_id)
        update = {"messages": [*runtime.state["messages"], done], "active": other.name}
        return Command(goto=other.name, update=update, graph=Command.PARENT)

    class State(MessagesState):
        active: str

    graph = StateGraph(State)
    graph.add_node("support", agent(script, [transfer]))
    graph.add_node(other.name, other)
    graph.add_conditional_edges(START, lambda state: state.get("active", "support"))
    return graph.compile()


def handoff_call(name):
    return call(f"transfer_to_{name}")


def late_hosted(script):
    @wrap_model_call
    async def add_search(request, handler):
        return await handler(request.override(tools=[*request.tools, {"type": HOSTED}]))

    return agent(script, middleware=[add_search])


def on(model, tools=(), **options):
    return create_agent(model, list(tools), name="support", system_prompt=INSTRUCTIONS, **options)


def bare(agent, *texts):
    async def run():
        history = []
        for text in texts:
            history = (await agent.ainvoke({"messages": [*history, ("user", text)]}))["messages"]
        return history[-1].text

    return asyncio.run(run())


def capped(rounds):
    return {"config": {"recursion_limit": 2 * rounds}}
