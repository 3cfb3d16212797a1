"""Signed requests, through boto3 and what is built on it. The server checks each signature."""

import json

import pytest

from agentsim import Simulator, UsageError, adapt, call, load, trials
from agentsim.engine.outages import is_outage
from tests.kit import outputs
from tests.transport.kit import HI, cannot_tell, claude, forked, saved, text
from tests.transport.server import AMAZON, AWS_KEY, AWS_SECRET, Raw, frame, whole

boto3 = pytest.importorskip("boto3")
MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
USAGE = {
    "usage": {"inputTokens": 1000, "outputTokens": 5, "totalTokens": 1005},
    "metrics": {"latencyMs": 1},
}


def look(at: str) -> str:
    """Look at something."""
    return "blue"


def converse(seen):
    results = [b["toolResult"] for b in seen.body["messages"][-1]["content"] if "toolResult" in b]
    use, ending = {"toolUseId": "t1", "name": "look"}, "end_turn" if results else "tool_use"
    said = results and f"{seen.body['system'][0]['text']} {results[0]['content'][0]['text']}"
    if not seen.path.endswith("-stream"):
        block = {"text": said} if results else {"toolUse": use | {"input": {"at": "sky"}}}
        return {
            "output": {"message": {"role": "assistant", "content": [block]}},
            "stopReason": ending,
            **USAGE,
        }
    at = {"contentBlockIndex": 0}
    delta = {"text": said} if results else {"toolUse": {"input": '{"at": "sky"}'}}
    frames = [frame("messageStart", {"role": "assistant"})]
    frames += [] if results else [frame("contentBlockStart", at | {"start": {"toolUse": use}})]
    frames += [frame("contentBlockDelta", at | {"delta": delta}), frame("contentBlockStop", at)]
    return Raw(
        [*frames, frame("messageStop", {"stopReason": ending}), frame("metadata", USAGE)], AMAZON
    )


def client_for(server, **config):
    from botocore.config import Config

    return boto3.Session().client(
        "bedrock-runtime", endpoint_url=server.url, config=Config(**config)
    )


def on_boto3(server):
    client = client_for(server)

    def main(words):
        messages = [{"role": "user", "content": [{"text": words}]}]
        system = [{"text": "Old."}, {"cachePoint": {"type": "default"}}]
        while True:
            said = client.converse(modelId=MODEL, system=system, messages=messages)["output"][
                "message"
            ]
            if (use := said["content"][0].get("toolUse")) is None:
                return said["content"][0]["text"]
            result = {"toolUseId": use["toolUseId"], "content": [{"text": look(**use["input"])}]}
            messages += [said, {"role": "user", "content": [{"toolResult": result}]}]

    return adapt(main, tools=[look])


def on_strands(server):
    strands = pytest.importorskip("strands")
    model, tool = (
        strands.models.BedrockModel(model_id=MODEL, endpoint_url=server.url),
        strands.tool(look),
    )

    def main(words):
        agent = strands.Agent(model, tools=[tool], system_prompt="Old.", callback_handler=None)
        return str(agent(words)).strip()

    return adapt(main, tools=[look])


@pytest.mark.parametrize("make", [on_boto3, on_strands])
def test_a_tool_loop_is_stepped_mocked_forked_saved_and_resumed(server, make):
    server.answer = converse
    with Simulator(make(server)) as sim:
        sim.run("Hi.", until=look)
        sim.mocks[look] = "grey"
        sim.step()
        file = saved(sim)
        with sim.fork(instructions="New.", model="other:1") as fork:
            fork.run()
        assert "/model/other%3A1/" in server.take()[-1].path
        with sim.fork(at=1) as by_hand:
            by_hand.answer(call("look", at="sea"))
            by_hand.step()
            by_hand.answer("Mine.")
        with sim.fork(at=2, arguments={"at": "sea"}) as edited:
            edited.run()
        assert server.take()[-1].body["messages"][1]["content"][0]["toolUse"]["input"] == {
            "at": "sea"
        }
        sim.run()
    assert (sim.result, fork.result, by_hand.result) == ("Old. grey", "New. grey", "Mine.")
    assert ([event.source for event in outputs(sim)], sim.model_calls.cost[0] > 0) == (
        ["mock"],
        True,
    )
    assert not any(secret.encode() in file for secret in (AWS_KEY, AWS_SECRET))
    with Simulator.resume(load(file), make(server)) as resumed:
        resumed.run()
    assert (resumed.result, len(server.take())) == ("Old. grey", 2)


def test_a_cache_point_stays_after_new_instructions(server):
    server.answer = converse
    forked(on_boto3(server).function, [look], instructions="New.")
    assert server.seen[0].body["system"] == [{"text": "New."}, {"cachePoint": {"type": "default"}}]


def test_boto3s_retries_are_one_call_and_a_throttled_trial_is_an_outage(server, monkeypatch):
    monkeypatch.setattr("botocore.retryhandler.random.random", lambda: 0.001)
    server.answer = lambda _: whole(
        {"message": "Slow down."}, 429, headers={"x-amzn-errortype": "Busy"}
    )
    client = client_for(server, retries={"max_attempts": 2})

    def ask(words):
        client.converse(modelId=MODEL, messages=[{"role": "user", "content": [{"text": words}]}])

    def main(words):
        with pytest.raises(client.exceptions.ClientError) as caught:
            ask(words)
        return str(caught.value), caught.value.response["ResponseMetadata"]["RetryAttempts"]

    assert len(cannot_tell(server, main).model_calls) == 1
    assert list(trials(ask, "Hi.", n=1, progress=False).outcome) == ["outage"]


def signed_by_botocore(server, body):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    unsigned = AWSRequest("POST", f"{server.url}/model/old/invoke", data=body)
    SigV4Auth(boto3.Session().get_credentials(), "bedrock", "us-east-1").add_auth(unsigned)
    return unsigned.url, dict(unsigned.headers)


BODY = json.dumps({"anthropic_version": "1", "system": "Old.", "messages": HI}).encode()


def by_anthropic(server):
    client = pytest.importorskip("anthropic").AnthropicBedrock(
        base_url=server.url, aws_region="us-east-1"
    )
    return lambda _: (
        client.messages.create(model="old", max_tokens=9, system="Old.", messages=HI).id
    )


def by_invoke_model(server):
    client = client_for(server)
    return lambda _: json.load(client.invoke_model(modelId="old", body=BODY)["body"])["id"]


def by_hand(server):
    httpx = pytest.importorskip("httpx")

    def main(_):
        url, headers = signed_by_botocore(server, BODY)
        return httpx.post(url, content=BODY, headers=headers).json()["id"]

    return main


@pytest.mark.parametrize("make", [by_anthropic, by_invoke_model, by_hand])
def test_a_changed_request_is_signed_again(server, make):
    server.answer = lambda _: claude(text("Hi."))
    fork = forked(make(server), instructions="New.", model="new")
    (seen,) = server.take()
    assert (fork.result, seen.path, seen.body["system"]) == ("msg_1", "/model/new/invoke", "New.")
    assert seen.headers["authorization"].startswith("AWS4")


def test_a_request_that_was_held_for_long_is_signed_again(server, monkeypatch):
    from botocore import auth

    server.answer = lambda _: claude(text("Hi."))
    with Simulator(by_invoke_model(server)) as sim:
        sim.say("Hi.")
        later = auth.get_current_datetime().replace(year=2099, day=1)
        monkeypatch.setattr(auth, "get_current_datetime", lambda: later)
        monkeypatch.setattr("agentsim.adapters.transport.live._SIGN_AGAIN_AFTER", -1)
        sim.run()
    assert (sim.result, server.seen[0].headers["x-amz-date"][:4]) == ("msg_1", "2099")


def test_a_signature_that_cannot_be_made_again_is_an_error(server):
    httpx, (url, headers) = pytest.importorskip("httpx"), signed_by_botocore(server, BODY)
    with Simulator(lambda _: httpx.post(url, content=BODY, headers=headers)) as sim:
        sim.say("Hi.")
        with (
            sim.fork(instructions="New.") as fork,
            pytest.raises(UsageError, match="signed in a way"),
        ):
            fork.run()
    assert server.take() == []


@pytest.mark.parametrize("library", ["requests", "httpx"])
def test_a_clients_own_auth_signs_again(server, library):
    http, server.answer = pytest.importorskip(library), lambda _: claude(text("Hi."))

    def auth(request):
        request.headers["X-Size"] = str(len(request.body))
        return request

    if library == "httpx":

        class Auth(http.Auth):
            requires_request_body = True

            def auth_flow(self, request):
                request.headers["X-Size"] = str(len(request.content))
                yield request

        auth = Auth()
    body = {"model": "m", "system": "Old.", "messages": HI}
    forked(
        lambda _: http.post(f"{server.url}/v1/messages", json=body, auth=auth),
        instructions="Much longer.",
    )
    (seen,) = server.take()
    assert (seen.headers["x-size"], seen.body["system"]) == (
        seen.headers["content-length"],
        "Much longer.",
    )


def test_a_response_that_is_not_boto3s_leaves_the_errors_own_status():
    error = RuntimeError("Busy.")
    error.status_code, error.response = 503, {"message": "Busy."}
    assert is_outage(error)
