"""An adapter for a loop of your own. Step it with `Simulator(Support())`."""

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
