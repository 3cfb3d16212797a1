"""Each framework's real model classes, pointed at the stand-in. None tries a request twice."""

from tests.adapters.providers.server import KEY

GPT, CLAUDE, GEMINI = "gpt-5.1", "claude-sonnet-5-6", "gemini-3-flash-preview"
KEY_VARIABLE = "STAND_IN_KEY"
WIRES = ("chat", "responses", "anthropic", "gemini")
SPOKEN = {
    "own": ("chat",),
    "pydantic_ai": WIRES,
    "openai_agents": ("chat", "responses"),
    "adk": WIRES,
    "langchain": WIRES,
    "livekit": WIRES,
}
NEEDS = {
    "pydantic_ai": ["openai", "anthropic", "google.genai"],
    "adk": ["openai", "anthropic"],
    "langchain": ["langchain_openai", "langchain_anthropic", "langchain_google_genai"],
    "livekit": [f"livekit.plugins.{name}" for name in ("openai", "anthropic", "google")],
}


def openai_client(url):
    import openai

    return openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0)


def anthropic_client(url):
    import anthropic

    return anthropic.AsyncAnthropic(base_url=url, api_key=KEY, max_retries=0)


def own(wire, url, name=None):
    from agentsim import OpenAIModel

    return OpenAIModel(name or GPT, base_url=url, api_key_env=KEY_VARIABLE, max_retries=0)


def pydantic_ai(wire, url, name=None):
    from pydantic_ai.models import anthropic, google, openai
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if wire == "gemini":
        return google.GoogleModel(
            name or GEMINI, provider=GoogleProvider(api_key=KEY, base_url=url)
        )
    if wire == "anthropic":
        provider = AnthropicProvider(anthropic_client=anthropic_client(url))
        return anthropic.AnthropicModel(name or CLAUDE, provider=provider)
    kind = openai.OpenAIChatModel if wire == "chat" else openai.OpenAIResponsesModel
    return kind(name or GPT, provider=OpenAIProvider(openai_client=openai_client(url)))


def openai_agents(wire, url, name=None):
    import agents

    kind = agents.OpenAIChatCompletionsModel if wire == "chat" else agents.OpenAIResponsesModel
    return kind(name or GPT, openai_client(url))


def adk(wire, url, name=None):
    from google.adk.integrations.openai import OpenAILlm, OpenAIResponsesLlm
    from google.adk.models import Gemini
    from google.adk.models.anthropic_llm import AnthropicLlm

    if wire == "gemini":
        return Gemini(model=name or GEMINI, base_url=url, client_kwargs={"api_key": KEY})
    if wire == "anthropic":
        return AnthropicLlm(model=name or CLAUDE, client=anthropic_client(url))
    kind = OpenAILlm if wire == "chat" else OpenAIResponsesLlm
    return kind(model=name or GPT, client=openai_client(url))


def langchain(wire, url, name=None, **options):
    from langchain_anthropic import ChatAnthropic
    from langchain_google_genai import ChatGoogleGenerativeAI
    from langchain_openai import ChatOpenAI

    options |= {"base_url": url, "api_key": KEY}
    if wire == "gemini":
        return ChatGoogleGenerativeAI(model=name or GEMINI, max_retries=1, **options)
    if wire == "anthropic":
        return ChatAnthropic(model=name or CLAUDE, max_retries=0, **options)
    options |= {"use_responses_api": wire == "responses", "include_response_headers": True}
    return ChatOpenAI(model=name or GPT, max_retries=0, **options)


def livekit(wire, url, name=None, store=False):
    from google.genai.types import HttpOptions
    from livekit.plugins import anthropic, google, openai

    if wire == "gemini":
        return google.LLM(model=name or GEMINI, api_key=KEY, http_options=HttpOptions(base_url=url))
    if wire == "anthropic":
        return anthropic.LLM(model=name or CLAUDE, api_key=KEY, base_url=url)
    if wire == "chat":
        return openai.LLM(model=name or GPT, client=openai_client(url))
    return openai.responses.LLM(
        model=name or GPT, api_key=KEY, base_url=url, use_websocket=False, store=store
    )
