import asyncio

from agents import Agent, FunctionTool, RunConfig, Runner, Usage, WebSearchTool, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from agentsim import call
from tests.adapters.kit import INSTRUCTIONS

HOSTED = "web_search"
LENIENT = {"run_config": RunConfig(tool_not_found_behavior="return_error_to_model")}
REQUEST = "input"
tool = function_tool


def model(script):
    def play(request):
        replied = [
            i.get("type") == "function_call" or i.get("role") == "assistant" for i in request.input
        ]
        position = sum(
            now and not before for before, now in zip([False, *replied], replied, strict=False)
        )
        heard = [
            item.get("output", item.get("content"))
            for item, own in zip(request.input, replied, strict=True)
            if not own
        ]
        reply = script.reply(position, heard)
        output = [assistant_message(reply.text)] if reply.text else []
        output += [function_call(c.name, c.arguments, call_id=c.id) for c in reply.calls]
        return ModelStep(output=output, usage=Usage(input_tokens=11, output_tokens=7))

    return ScriptedModel([ModelStep.respond(play)] * 400)


def agent(script, tools=(), name="support", **options):
    tools = [t if isinstance(t, FunctionTool) or not callable(t) else tool(t) for t in tools]
    return Agent(name, model=model(script), tools=tools, **options)


async def ask(agent, text):
    return (await Runner.run(agent, text)).final_output


def as_tool(agent):
    return agent.as_tool(agent.name, "Ask another agent.")


def handing_over(script, other):
    return agent(script, handoffs=[other])


def handoff_call(name):
    return call(f"transfer_to_{name}")


def late_hosted(script):
    class Searching(Agent):
        async def get_all_tools(self, *args, **options):
            return await Agent.get_all_tools(self.clone(tools=[WebSearchTool()]), *args, **options)

    return Searching("support", model=model(script))


def on(model, tools=(), **options):
    tools = [tool(function) for function in tools]
    return Agent("support", instructions=INSTRUCTIONS, model=model, tools=tools, **options)


def bare(agent, *texts):
    async def run():
        history = []
        for text in texts:
            result = await Runner.run(agent, [*history, {"role": "user", "content": text}])
            history = result.to_input_list()
        return result.final_output

    return asyncio.run(run())


def capped(rounds):
    return {"max_turns": rounds}
