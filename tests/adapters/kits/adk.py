import asyncio
from typing import Any

from google.adk.agents import LlmAgent, RunConfig
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

from agentsim import call
from tests.adapters.kit import INSTRUCTIONS

HOSTED = "google_search"
LENIENT = {}
REQUEST = "request"
tool = FunctionTool
as_tool = AgentTool


class Scripted(BaseLlm):
    model: str = "scripted"
    script: Any

    async def generate_content_async(self, llm_request, stream=False):
        contents = llm_request.contents
        heard = [
            part.function_response.response if part.function_response else part.text
            for content in contents
            if content.role != "model"
            for part in content.parts
        ]
        reply = self.script.reply(sum(content.role == "model" for content in contents), heard)
        parts = [types.Part(text=reply.text)] if reply.text else []
        parts += [types.Part.from_function_call(name=c.name, args=c.arguments) for c in reply.calls]
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=11, candidates_token_count=7
        )
        yield LlmResponse(content=types.Content(role="model", parts=parts), usage_metadata=usage)


def agent(script, tools=(), name="support", **options):
    return LlmAgent(name=name, model=Scripted(script=script), tools=list(tools), **options)


async def ask(agent, text):
    events = await InMemoryRunner(agent).run_debug(text, quiet=True)
    return events[-1].content.parts[-1].text


def handing_over(script, other):
    return agent(script, sub_agents=[other])


def handoff_call(name):
    return call("transfer_to_agent", agent_name=name)


def late_hosted(script):
    def add_search(callback_context, llm_request):
        llm_request.config.tools = [types.Tool(google_search=types.GoogleSearch())]

    return agent(script, before_model_callback=add_search)


def on(model, tools=(), **options):
    return LlmAgent(name="support", model=model, instruction=INSTRUCTIONS, tools=tools, **options)


def bare(agent, *texts):
    events = asyncio.run(InMemoryRunner(agent).run_debug(list(texts), quiet=True))
    return events[-1].content and events[-1].content.parts[-1].text


def capped(rounds):
    return {"run_config": RunConfig(max_llm_calls=rounds)}
