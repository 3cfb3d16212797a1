import json

from openai import OpenAI

from agentsim import Simulator, adapt, call

client = OpenAI(api_key="none is needed until a request is really sent")
schema = {"type": "object", "properties": {"order_id": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "find_order", "parameters": schema}}]


def find_order(order_id):
    return "pending"


def main(text):
    messages = [{"role": "user", "content": text}]
    while True:
        response = client.chat.completions.create(model="gpt-5.1", messages=messages, tools=tools)
        messages.append(message := response.choices[0].message)
        if not message.tool_calls:
            return message.content
        for asked in message.tool_calls:
            result = find_order(**json.loads(asked.function.arguments))
            messages.append({"role": "tool", "tool_call_id": asked.id, "content": result})


sim = Simulator(adapt(main, tools=[find_order]))
sim.mocks[find_order] = "shipped"
sim.say("Where is order A17?")
sim.answer(call("find_order", order_id="A17"))  # sim.step() would ask OpenAI.
sim.step()
assert sim.pending[0].chat.messages[-1]["content"] == "shipped"
sim.answer("It has shipped.")
assert sim.result == "It has shipped."

import json

from openai import AsyncOpenAI

from agentsim import Adapter, Chat, Conversation, Reply, Target, ToolCall, ToolEntry, Usage


async def find_order(order_id: str) -> dict:
    return {"status": "pending"}


TOOLS = {"find_order": find_order}
PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}}
SCHEMAS = [{"type": "function", "function": {"name": "find_order", "parameters": PARAMETERS}}]


class Loop(Conversation):
    def __init__(self):
        self.messages = []

    async def turn(self, text, gate):
        self.messages.append({"role": "user", "content": text})
        while True:
            reply = await gate.model(Chat(list(self.messages)), self.ask)
            self.messages.append(as_message(reply))
            if not reply.calls:
                return
            results = await gate.tools([(call, target(call.name)) for call in reply.calls])
            for call, result in zip(reply.calls, results, strict=True):
                content = json.dumps(result.output)
                self.messages.append({"role": "tool", "tool_call_id": call.id, "content": content})

    async def ask(self):
        async with AsyncOpenAI() as client:
            response = await client.chat.completions.create(
                model="gpt-4.1-mini", messages=self.messages, tools=SCHEMAS
            )
        message, usage = response.choices[0].message, response.usage
        calls = [
            ToolCall(call.function.name, call.function.arguments, call.id)
            for call in message.tool_calls or ()
        ]
        return Reply(message.content, calls, Usage(usage.prompt_tokens, usage.completion_tokens))


def target(name):
    return Target(run=lambda arguments: TOOLS[name](**arguments))


def as_message(reply):
    message = {"role": "assistant", "content": reply.text}
    for call in reply.calls:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        entry = {"id": call.id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)
    return message


class Support(Adapter):
    name = "support"
    lists_all_tools = True

    def start(self):
        return Loop()

    def tools(self):
        return [ToolEntry(self.name, name) for name in TOOLS]

assert Simulator(Support()).tools[0].name == "find_order"
