"""Agents that each put a key in another place. Each is made from the key and a server's URL."""

import contextlib
import json
import os
import urllib.request

import httpx
from openai import AuthenticationError, OpenAI

from agentsim import Agent, Reply, ToolCall, ToolContext, adapt, call
from tests.kit import scripted

HI = [{"role": "user", "content": "hi"}]
PLACES = {}


def place(make):
    PLACES[make.__name__] = make
    return make


def client(url, key="none", **options):
    return OpenAI(base_url=url, api_key=key, max_retries=0, **options)


def ask(sdk, model="m", messages=HI, **options):
    reply = sdk.chat.completions.create(model=model, messages=messages, **options)
    return reply.choices[0].message.content


@place
def default_argument(key, url):
    def fetch(order, token=key):
        return f"ok, by a key of {len(token)} characters"

    return adapt(lambda text: fetch(text), tools=[fetch])


@place
def default_in_a_schema(key, url):
    def fetch(order: str, token: str = key):
        return "ok"

    return scripted(call("fetch", order="A17"), "Done.", tools=[fetch])


@place
def default_in_an_error(key, url):
    def fetch(order, token=key):
        raise PermissionError(f"{token} has expired")

    return adapt(lambda text: fetch(text), tools=[fetch])


@place
def default_beside_a_models_arguments(key, url):
    def fetch(order, token=key):
        raise PermissionError(f"{token} has expired")

    def program(text):
        reply = client(url).chat.completions.create(model="calls", messages=HI)
        return fetch(**json.loads(reply.choices[0].message.tool_calls[0].function.arguments))

    return adapt(program, tools=[fetch])


@place
def models_arguments(key, url):
    def login(api_key: str):
        return "in"

    return scripted(ToolCall("login", f'{{"api_key": "{key}"}}'), f"I used {key}.", tools=[login])


@place
def repeated_call(key, url):
    def login(note: str, api_key: str):
        raise ValueError("x" * 100 + api_key)

    return scripted(*[call("login", note="x" * 85, api_key=key)] * 4, "No.", tools=[login])


@place
def result_and_state(key, url):
    def sign_in(context: ToolContext):
        context.state["session"] = key
        return {"access_token": key}

    return scripted(call("sign_in"), Reply("Done.", reasoning=f"I got {key}."), tools=[sign_in])


@place
def url_of_a_failed_request(key, url):
    body = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
    address = f"{url}/v1beta/models/g:generateContent?key={key}"
    return lambda text: httpx.post(address, json=body).raise_for_status()


@place
def userinfo(key, url):
    def query():
        raise ConnectionError(f"Cannot reach postgres://app:{key}@127.0.0.1/shop")

    return scripted(call("query"), "Sorry.", tools=[query])


@place
def url_in_another_client(key, url):
    def weather():
        try:
            urllib.request.urlopen(f"{url}/today?city=Oslo&apiKey={key}")
        except urllib.error.HTTPError as error:
            with error:
                return f"{error} for {error.url}"

    return scripted(call("weather"), "Sorry.", tools=[weather])


@place
def header_of_a_tool(key, url):
    def weather():
        return httpx.get(url, headers={"X-Service-Key": key}).text

    return scripted(call("weather"), "Sorry.", tools=[weather])


@place
def echoed_in_a_refusal(key, url):
    return lambda text: ask(client(url, key), "refuse")


@place
def echoed_in_a_handled_refusal(key, url):
    def program(text):
        try:
            return ask(client(url, key), "refuse")
        except AuthenticationError as error:
            return key in str(error)

    return program


@place
def echoed_by_anthropic(key, url):
    import anthropic  # It takes seconds, and most processes that import this file do without it.

    sdk = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)
    return lambda text: sdk.messages.create(model="refuse", max_tokens=9, messages=HI)


@place
def echoed_by_gemini(key, url):
    from google import genai

    sdk = genai.Client(api_key=key, http_options={"base_url": url})
    return lambda text: sdk.models.generate_content(model="g", contents=text)


@place
def echoed_header(key, url):
    return lambda text: ask(client(url, default_headers={"Helicone-Auth": key}), "echo")


@place
def echoed_query(key, url):
    return lambda text: ask(client(url, default_query={"key": key}), "echo")


@place
def echoed_in_streamed_pieces(key, url):
    def program(text):
        chunks = client(url, key).chat.completions.create(model="m", messages=HI, stream=True)
        for chunk in chunks:
            for letter in chunk.choices[0].delta.content or "" if chunk.choices else "":
                print(letter, end="")

    return program


@place
def body(key, url):
    source = {"authentication": {"type": "api_key", "key": key}}
    store = {"connection_string": f"AccountName=shop;AccountKey={key}"}
    return lambda text: ask(client(url), extra_body={"data_sources": [source, store]})


@place
def hosted_tool(key, url):
    tool = {"type": "mcp", "server_label": "s", "server_url": url}
    tools = [tool | {"headers": {"Authorization": f"Bearer {key}"}}]

    def program(text):
        return client(url).responses.create(model="m", input=text, tools=tools).tools[0].headers

    return program


@place
def prompt_before_the_request(key, url):
    def note(text):
        return "noted"

    def program(text):
        print("Starting with", key)
        note(key)
        return ask(client(url, key), messages=[{"role": "system", "content": key}, *HI])

    return adapt(program, tools=[note])


@place
def printed_across_two_pieces(key, url):
    def program(text):
        print("." * 9990, end="")
        for letter in key:
            print(letter, end="")
        return ask(client(url, key))

    return program


@place
def instructions(key, url):
    os.environ["SHOP_API_KEY"] = key
    return Agent(lambda chat: "Hello.", instructions=f"{'Be kind. ' * 20}Sign with {key}.")


@place
def variable_that_is_gone_again(key, url):
    def look():
        os.environ["SHOP_API_KEY"] = key
        return f"It is {key}"

    def forget():
        with contextlib.suppress(KeyError):
            del os.environ["SHOP_API_KEY"]

    return scripted(call("look"), call("forget"), "Done.", tools=[look, forget])
