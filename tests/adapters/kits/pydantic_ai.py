import asyncio
from dataclasses import replace

from pydantic_ai import (
    Agent,
    ModelResponse,
    RequestUsage,
    TextPart,
    Tool,
    ToolCallPart,
    UsageLimits,
    WebSearchTool,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import FunctionModel

from tests.adapters.kit import INSTRUCTIONS

HOSTED = "web_search"
LENIENT = {}
REQUEST = "request"
tool = Tool


def model(script):
    async def play(messages, info):
        position = sum(isinstance(message, ModelResponse) for message in messages)
        heard = [part.content for m in messages if m.kind == "request" for part in m.parts]
        reply = script.reply(position, heard)
        parts = [TextPart(reply.text)] if reply.text else []
        parts += [ToolCallPart(call.name, call.arguments, call.id) for call in reply.calls]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=11, output_tokens=7))

    return FunctionModel(play)


def agent(script, tools=(), name="support", **options):
    return Agent(model(script), tools=tools, name=name, **{"retries": 10} | options)


async def ask(agent, text):
    return (await agent.run(text)).output


def as_tool(agent):
    async def delegate(request: str) -> str:
        return await ask(agent, request)

    return Tool(delegate, name=agent.name)


def late_hosted(script):
    class AddSearch(AbstractCapability):
        async def before_model_request(self, ctx, request):
            parameters = replace(request.model_request_parameters, native_tools=[WebSearchTool()])
            return replace(request, model_request_parameters=parameters)

    return agent(script, capabilities=[AddSearch()])


def on(model, tools=(), **options):
    return Agent(model, tools=tools, name="support", instructions=INSTRUCTIONS, **options)


def bare(agent, *texts):
    async def run():
        history = []
        for text in texts:
            result = await agent.run(text, message_history=history)
            history = result.all_messages()
        return result.output

    return asyncio.run(run())


def capped(rounds):
    return {"usage_limits": UsageLimits(request_limit=rounds)}
