"""A framework's agent that leaves its conversation with the server."""

import pytest

from agentsim import Simulator, call
from tests.transport.kit import claude, message, response, text
from tests.transport.server import KEY

pytestmark = pytest.mark.filterwarnings("ignore")


def look(at: str) -> str:
    """Look."""
    return "blue"


class Keeper:
    """Asks for a look, and then says which of some words are in all that it has read."""

    def __init__(self, server):
        self.kept, self.url, self.named, server.answer = {None: ""}, server.url, 0, self.answer

    def answer(self, seen):
        body, is_claude = dict(seen.body), "/messages" in seen.path
        key = f"{'msg' if is_claude else 'resp'}_{len(self.kept)}"
        previous = body.get("previous_response_id") or body.get("previous_interaction_id")
        previous = previous or body.get("thread", {}).get("previous_message_id")
        self.named += previous is not None
        for_this_one = str([body.pop(name, "") for name in ("instructions", "system_instruction")])
        read = self.kept[previous] + str(body)
        words = ("Old.", "New.", "Hi.", "sky", "sea", "blue")
        said = "blue" in read and " ".join(word for word in words if word in read + for_this_one)
        self.kept[key] = read + ("" if said else "sky")
        asked = {"name": "look", "id": "t"}
        if is_claude:
            use = asked | {"type": "tool_use", "input": {"at": "sky"}}
            return claude(text(said) if said else use, key=key)
        asked["type"] = "function_call"
        if "/responses" in seen.path:
            asked |= {"call_id": "t", "arguments": '{"at": "sky"}'}
            return response(message(said) if said else asked, key=key) | {"created_at": 1}
        step = {"type": "model_output", "content": [text(said)]}
        step = step if said else asked | {"arguments": {"at": "sky"}}
        return {"id": key, "status": "completed" if said else "requires_action", "steps": [step]}


def langchain(url):
    chat_openai = pytest.importorskip("langchain_openai").ChatOpenAI
    from langchain.agents import create_agent

    model = chat_openai(model="m", base_url=url, api_key=KEY, use_previous_response_id=True)
    return create_agent(model, [look], system_prompt="Old.")


def pydantic_ai(url, field="instructions"):
    agent = pytest.importorskip("pydantic_ai").Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIResponsesModel("m", provider=OpenAIProvider(base_url=url, api_key=KEY))
    settings = {"openai_previous_response_id": "auto"}
    return agent(model, tools=[look], model_settings=settings, **{field: "Old."})


def pydantic_ai_with_a_system_prompt(url):
    return pydantic_ai(url, "system_prompt")


def pydantic_ai_in_a_thread(url):
    agent = pytest.importorskip("pydantic_ai").Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    model = AnthropicModel(
        "claude-sonnet-4-5", provider=AnthropicProvider(base_url=url, api_key=KEY)
    )
    settings = {"anthropic_previous_message_id": "auto", "max_tokens": 99}
    return agent(model, tools=[look], model_settings=settings, instructions="Old.")


def openai_agents(url):
    agents = pytest.importorskip("agents")
    from openai import AsyncOpenAI

    model = agents.OpenAIResponsesModel("m", AsyncOpenAI(base_url=url, api_key=KEY))
    agent = agents.Agent("a", instructions="Old.", model=model, tools=[agents.function_tool(look)])
    config = agents.RunConfig(tracing_disabled=True)

    async def main(words):
        run = agents.Runner.run(agent, words, auto_previous_response_id=True, run_config=config)
        return (await run).final_output

    return main


def adk(url):
    agent = pytest.importorskip("google.adk").Agent
    from google.adk.models import Gemini

    model = Gemini(model="gemini-2.5-flash", base_url=url, use_interactions_api=True)
    return agent(name="a", model=model, instruction="Old.", tools=[look])


@pytest.fixture(
    params=[
        langchain,
        pydantic_ai,
        pydantic_ai_with_a_system_prompt,
        pydantic_ai_in_a_thread,
        openai_agents,
        adk,
    ]
)
def sim(request, server, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    keeper = Keeper(server)
    with Simulator(request.param(keeper.url)) as sim:
        sim.run("Hi.")
        assert (last_words(sim), keeper.named) == ("Old. Hi. sky blue", 1)
        yield sim


def last_words(sim):
    assert sim.error is None
    return sim.events[-1].text


@pytest.mark.parametrize("at", [1, 3])
def test_new_instructions_take_the_place_of_those_that_the_server_has(sim, at):
    with sim.fork(at=at, instructions=lambda old: old.replace("Old", "New")) as fork:
        fork.run()
        with fork.fork(at=3) as again:
            again.run()
    assert last_words(fork) == last_words(again) == "New. Hi. sky blue"


def test_the_server_is_sent_a_reply_that_was_written_by_hand(sim):
    with sim.fork(at=1) as fork:
        fork.answer(call("look", at="sea"))
        fork.run()
    assert last_words(fork) == "Old. Hi. sea blue"


def test_and_one_that_was_edited(sim):
    with sim.fork(at=2, arguments={"at": "sea"}) as fork:
        fork.run()
    assert last_words(fork) == "Old. Hi. sea blue"


def test_replaced_text_takes_the_place_of_what_the_server_has(sim):
    # OpenAI Agents shows only what it sends, which at step 3 is the result.
    at = 3 if "Hi." in str(sim.request(3).messages) else 1
    with sim.fork(at=at, replace={"Hi.": "sea", "Look.": "New."}) as fork:
        fork.run()
    assert last_words(fork) == "Old. New. sky sea blue"
