"""`model="a name"` asks the agent's own server, through its own client, for that model."""

import importlib

import pytest

from agentsim import Simulator, adapt
from tests.adapters.providers import models
from tests.adapters.providers.pairs import PAIRS, SCRIPT, TEXTS, finish, only, played
from tests.adapters.providers.server import KEY, StandIn

OTHERS = {
    "chat": "gpt-4.1-mini",
    "responses": "gpt-4.1-mini",
    "anthropic": "claude-haiku-4-5",
    "gemini": "gemini-3-pro-preview",
}
FRAMEWORKS = ["pydantic_ai", "openai_agents", "adk", "langchain", "livekit"]


@pytest.fixture(autouse=True)
def default_server(monkeypatch):
    """Where a client that is made from the environment sends its requests."""
    with StandIn(list(SCRIPT)) as server:
        for provider in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"):
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
        for provider in ("OPENAI", "ANTHROPIC", "GOOGLE"):
            monkeypatch.setenv(f"{provider}_API_KEY", KEY)
        yield server


def names_asked(server, agent, name):
    with Simulator(agent) as sim:
        sim.say(TEXTS[0])
        with sim.fork(model=name) as fork:
            finish(fork)
    return {body["model"] for body in server.take()}


@only(*(pair for pair in PAIRS if not pair.startswith("own")))
def test_a_fork_sends_what_an_agent_with_that_model_sends(pair, server, default_server):
    name = OTHERS[pair.wire]
    pair.kit.bare(pair.agent(pair.model(name=name)), *TEXTS)
    expected, path = server.take(), server.path
    with Simulator(pair.agent()) as sim:
        sim.say(TEXTS[0])
        with sim.fork(model=name) as fork:
            finish(fork)
            assert fork.request(1).model == name
        assert (server.take(), server.path, default_server.take()) == (expected, path, [])
        finish(sim)  # The agent's own model is as it was.
        assert name not in f"{server.path} {[body.get('model') for body in server.take()]}"


@only(*(f"{framework}-chat" for framework in FRAMEWORKS))
def test_a_fork_in_the_middle(pair, server, default_server):
    with played(pair.agent()) as sim, sim.fork(at=4, model="small") as fork:
        server.take()
        finish(fork)
    assert ([body["model"] for body in server.take()], default_server.take()) == (["small"] * 3, [])


@only(*(f"{framework}-chat" for framework in FRAMEWORKS))
@pytest.mark.parametrize(
    "name", ["anthropic:claude-x", "claude-haiku-4-5", "litellm/x", "openai/x"]
)
def test_another_providers_name_stays_on_the_agents_own_server(pair, server, default_server, name):
    assert (names_asked(server, pair.agent(), name), default_server.take()) == ({name}, [])


@only("pydantic_ai-chat", "langchain-chat")
def test_the_prefix_of_the_agents_own_provider_is_dropped(pair, server, default_server):
    assert names_asked(server, pair.agent(), "openai:llama3:8b") == {"llama3:8b"}
    assert default_server.take() == []


@only("pydantic_ai-chat")
def test_a_wrapped_model(pair, server):
    from pydantic_ai.models.instrumented import InstrumentedModel

    assert names_asked(server, pair.agent(InstrumentedModel(pair.model())), "small") == {"small"}


@only("openai_agents-chat")
def test_a_model_that_the_runs_provider_makes(pair, server, default_server):
    from agents import OpenAIProvider, RunConfig

    provider = OpenAIProvider(openai_client=models.openai_client(server.url), use_responses=False)
    agent = adapt(pair.agent("large"), run_config=RunConfig(model_provider=provider))
    assert (names_asked(server, agent, "small"), default_server.take()) == ({"small"}, [])


@pytest.mark.parametrize(
    ("pair", "name"),
    [
        ("pydantic_ai-chat", "anthropic:claude-haiku-4-5"),
        ("langchain-chat", "anthropic:claude-haiku-4-5"),
        ("langchain-chat", "claude-haiku-4-5"),
    ],
    indirect=["pair"],
)
def test_an_agent_on_its_providers_server_may_change_provider(pair, default_server, name):
    public = getattr(models, pair.framework)("chat", "https://api.openai.com/v1")
    # The choice is checked first, so that a wrong one cannot send anything to that address.
    naming = importlib.import_module(f"agentsim.adapters.{pair.framework}.model_names")
    assert "Anthropic" in type(naming.model_named(name, public)).__name__
    assert type(naming.model_named("ft:gpt-4.1:shop", public)) is type(public)
    assert names_asked(default_server, pair.agent(public), name) == {"claude-haiku-4-5"}


@only("adk-gemini")
def test_adk_changes_provider_only_if_the_server_is_known_to_be_public(pair):
    from google.adk.models import Gemini

    from agentsim.adapters.adk.model_names import model_named

    class Private(Gemini):
        """ADK's way to have a client of one's own is to override `api_client`."""

    assert not isinstance(model_named("gpt-4.1", Gemini(model=models.GEMINI)), Gemini)
    assert type(model_named("gpt-4.1", Private(model=models.GEMINI))) is Private


@only(*(f"{framework}-chat" for framework in FRAMEWORKS))
def test_a_deployment_is_changed_in_the_address(pair, server, default_server):
    model = getattr(models, pair.framework)("chat", f"{server.url}/openai/deployments/large")
    with Simulator(pair.agent(model)) as sim:
        sim.say(TEXTS[0])
        with sim.fork(model="small") as fork:
            finish(fork)
    assert (server.path, default_server.take()) == (
        "/openai/deployments/small/chat/completions",
        [],
    )
