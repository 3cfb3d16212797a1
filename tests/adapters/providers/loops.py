"""A tool loop on each provider's own SDK, sync or async, streamed or not."""

import asyncio
import inspect
import json

from agentsim import Tool
from tests.adapters.kit import INSTRUCTIONS
from tests.adapters.providers.server import KEY


class Chat:
    sdk, hosted = "openai", {"type": "web_search"}

    def client(self, url, is_async, **options):
        import openai

        kind = openai.AsyncOpenAI if is_async else openai.OpenAI
        return kind(base_url=url, api_key=KEY, **{"max_retries": 0} | options)

    def declared(self, name, about, schema):
        function = {"name": name, "description": about, "parameters": schema, "strict": True}
        return {"type": "function", "function": function}

    def said(self, text):
        return {"role": "user", "content": text}

    def create(self, client, model, history, tools, stream):
        messages, api = (
            [{"role": "system", "content": INSTRUCTIONS}, *history],
            client.chat.completions,
        )
        if stream:
            usage = {"include_usage": True}
            return api.stream(model=model, messages=messages, tools=tools, stream_options=usage)
        return api.create(model=model, messages=messages, tools=tools)

    def final(self, stream):
        return stream.get_final_completion()

    def take(self, response, history):
        history.append(message := response.choices[0].message)
        calls = [(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ()]
        return message.content, [(key, name, json.loads(text)) for key, name, text in calls]

    def outputs(self, results):
        return [{"role": "tool", "tool_call_id": c[0], "content": text} for c, text in results]


class Responses(Chat):
    def declared(self, name, about, schema):
        return {"type": "function", "name": name, "description": about, "parameters": schema}

    def create(self, client, model, history, tools, stream):
        send = client.responses.stream if stream else client.responses.create
        return send(model=model, instructions=INSTRUCTIONS, input=history, tools=tools)

    def final(self, stream):
        return stream.get_final_response()

    def take(self, response, history):
        history += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        return response.output_text, [(c.call_id, c.name, json.loads(c.arguments)) for c in calls]

    def outputs(self, results):
        return [{"type": "function_call_output", "call_id": c[0], "output": t} for c, t in results]


class Anthropic(Chat):
    sdk, hosted = "anthropic", {"type": "web_search_20250305", "name": "web_search"}

    def client(self, url, is_async, **options):
        import anthropic

        kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        return kind(base_url=url, api_key=KEY, **{"max_retries": 0} | options)

    def declared(self, name, about, schema):
        return {"name": name, "description": about, "input_schema": schema}

    def create(self, client, model, history, tools, stream):
        send = client.messages.stream if stream else client.messages.create
        return send(model=model, max_tokens=99, system=INSTRUCTIONS, messages=history, tools=tools)

    def final(self, stream):
        return stream.get_final_message()

    def take(self, response, history):
        history.append({"role": "assistant", "content": (blocks := response.content)})
        text = "".join(block.text for block in blocks if block.type == "text")
        return text, [(b.id, b.name, b.input) for b in blocks if b.type == "tool_use"]

    def outputs(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": c[0], "content": t} for c, t in results]
        return [{"role": "user", "content": blocks}]


class Gemini:
    sdk, hosted, final = "google.genai", {"google_search": {}}, None

    def client(self, url, is_async, max_retries=0, timeout=None):
        from google import genai

        options = {"base_url": url, "timeout": timeout and int(timeout * 1000)}
        if max_retries:
            options["retry_options"] = {"attempts": max_retries + 1, "initial_delay": 0.01}
        client = genai.Client(api_key=KEY, http_options=options)
        return client, client.aio.models if is_async else client.models

    def declared(self, name, about, schema):
        function = {"name": name, "description": about, "parameters_json_schema": schema}
        return {"function_declarations": [function]}

    def said(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def create(self, client, model, history, tools, stream):
        send = client[1].generate_content_stream if stream else client[1].generate_content
        config = {"system_instruction": INSTRUCTIONS, "tools": tools}
        return send(model=model, contents=history, config=config)

    def take(self, response, history):
        chunks = response if isinstance(response, list) else [response]
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        history.append({"role": "model", "parts": parts})
        calls = [part.function_call for part in parts if part.function_call]
        text = "".join(part.text or "" for part in parts if not part.thought)
        return text, [(call.id, call.name, call.args) for call in calls]

    def outputs(self, results):
        given = [{"id": c[0], "name": c[1], "response": {"result": text}} for c, text in results]
        return [{"role": "user", "parts": [{"function_response": each} for each in given]}]


STYLES = {"chat": Chat(), "responses": Responses(), "anthropic": Anthropic(), "gemini": Gemini()}


class Loop:
    def __init__(self, wire, url, model, tools, is_async=False, stream=False, **options):
        self.style, self.model, self.stream = STYLES[wire], model, stream
        self.client = self.style.client(url, is_async, **options)
        self.tools = {function.__name__: function for function in tools}
        described = [Tool(function) for function in tools]
        self.declared = [
            self.style.declared(t.name, t.description, t.parameters) for t in described
        ]

    def _create(self, history):
        return self.style.create(self.client, self.model, history, self.declared, self.stream)

    def turn(self, history, text):
        history.append(self.style.said(text))
        while True:
            response = self._create(history)
            if self.stream and self.style.final:
                with response as stream:
                    response = self.style.final(stream)
            elif self.stream:
                response = list(response)
            text, calls = self.style.take(response, history)
            if not calls:
                return text
            history += self.style.outputs([(call, self._call(call)) for call in calls])

    def _call(self, call):
        result = self.tools[call[1]](**call[2])
        return json.dumps(asyncio.run(result) if inspect.iscoroutine(result) else result)

    async def aturn(self, history, text):
        history.append(self.style.said(text))
        while True:
            if self.stream and self.style.final:
                async with self._create(history) as stream:
                    response = await self.style.final(stream)
            elif self.stream:
                response = [chunk async for chunk in await self._create(history)]
            else:
                response = await self._create(history)
            text, calls = self.style.take(response, history)
            if not calls:
                return text
            outputs = await asyncio.gather(*map(self._acall, calls))
            history += self.style.outputs(list(zip(calls, outputs, strict=True)))

    async def _acall(self, call):
        try:
            result = self.tools[call[1]](**call[2])
            return json.dumps(await result if inspect.isawaitable(result) else result)
        except (ValueError, LookupError, TypeError) as error:
            return f"Error: {error}"
