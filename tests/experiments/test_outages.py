"""A provider's failure is an outage however it reaches the agent, and a bad request is not."""

import contextlib

import pytest

from agentsim import Agent, OpenAIModel, UsageError, trials
from tests.models.loopback import Loopback, delta, part, plain, refusal, says, stream

openai = pytest.importorskip("openai")
httpx = pytest.importorskip("httpx")

OVERLOADED = {"error": {"type": "server_error", "message": "Overloaded."}}
TOO_LONG = {"error": {"type": "invalid_request_error", "code": "context_length_exceeded"}}
ANSWERS = {
    "402": (refusal(402, "No credit."), "outage"),
    "429": (refusal(429, "Slow down."), "outage"),
    "503": (refusal(503, "Down."), "outage"),
    "400": (refusal(400, "The rate limit tool is unknown: 503."), "crashed"),
    "an overload in a stream": (stream(delta(content="H"), OVERLOADED), "outage"),
    "a cut in a stream": (stream(delta(content="H"), cut=True), "outage"),
    "a bad request in a stream": (stream(delta(content="H"), TOO_LONG), "crashed"),
}


@pytest.fixture
def server():
    with Loopback() as server:
        yield server
        server.shutdown()


def outcome(agent, **options):
    return trials(agent, "Hi.", n=1, progress=False, **options).outcome[0]


def own(url):
    return Agent(OpenAIModel("m", base_url=url, api_key_env=None, max_retries=0))


def on_the_sdk(url):
    def program(text):
        with openai.OpenAI(base_url=url, api_key="made up", max_retries=0) as client:
            messages = [{"role": "user", "content": text}]
            return len([*client.chat.completions.create(model="m", messages=messages, stream=True)])

    return program


@pytest.mark.parametrize("answer", ANSWERS)
@pytest.mark.parametrize("agent", [own, on_the_sdk])
def test_by_the_status_or_by_the_error_inside_a_200(server, agent, answer):
    respond, expected = ANSWERS[answer]
    server.script.append(respond)
    assert outcome(agent(server.url)) == expected


@pytest.mark.parametrize(("status", "expected"), [(503, "outage"), (400, "crashed")])
def test_a_program_that_raises_an_error_of_its_own_for_the_status(server, status, expected):
    def program(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        if httpx.post(f"{server.url}/chat/completions", json=body).status_code != 200:
            raise RuntimeError("The model gave no answer.")

    server.script.append(plain(status, "No.", "text/plain"))
    assert outcome(program) == expected


def test_an_outage_that_the_program_swallows_counts_only_if_a_later_call_makes_up_for_it(server):
    def program(text):
        for _ in range(2):
            with contextlib.suppress(openai.APIError):
                return on_the_sdk(server.url)(text)
        return "Sorry."

    server.script += [refusal(503, "Down."), says("Hello."), *[refusal(503, "Down.")] * 2]
    assert [outcome(program), outcome(program)] == ["passed", "outage"]


def test_a_key_that_is_not_set_is_no_failure_of_the_agent(server, monkeypatch):
    monkeypatch.delenv("A_KEY_THAT_IS_NOT_SET", raising=False)
    model = OpenAIModel("m", base_url=server.url, api_key_env="A_KEY_THAT_IS_NOT_SET")
    assert outcome(Agent(model)) == "outage"


def test_a_tool_that_a_program_has_not_listed_is_never_given_to_it(server):
    server.script += [stream(part("pay", "{}", index=0, id="a"), delta("tool_calls"))] * 2
    assert outcome(on_the_sdk(server.url), allow_real=False) == "unanswered"
    with pytest.raises(UsageError, match=r"cannot hold back 'pay'.*allow_real=True"):
        outcome(on_the_sdk(server.url))
