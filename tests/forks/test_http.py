"""HTTP outside a tool is recorded, and a playback gets it from the log."""

import asyncio
import contextlib
import datetime
import gzip
import itertools
import json
import uuid
from pathlib import Path

import httpx
import pytest

from agentsim import Agent, FormatError, Sandbox, Simulator, UsageError, adapt, load, trials
from agentsim.adapters.transport import outside
from tests.forks.kit import HELLO, effects, first, loop, ran, refused
from tests.transport.conftest import post, server  # noqa: F401
from tests.transport.kit import cannot_tell, message, response, saved
from tests.transport.server import COOKIE, KEY, Raw, whole

# ruff: noqa: F811

ANSWERS = {
    "whole": whole({"n": 1}),
    "in chunks": Raw([b"one, ", b"\xff two"]),
    "packed": Raw([gzip.compress(b"one")], headers={"Content-Encoding": "gzip"}, chunked=False),
    "an error": whole({"error": "no"}, 500),
    "cut": Raw([b"one", b"two"], cut=10),
    "hung up": None,
}


@pytest.mark.parametrize("name", ANSWERS)
def test_each_client_gets_what_it_got(post, server, name):
    def search():
        got = []
        try:
            post(server.url + "/search", {"for": "tea"}, got.append)
        except Exception as error:
            return got[:1], type(error).__name__
        body = b"".join(got[1:])
        return got[0], gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body

    server.answer = lambda _: ANSWERS[name]
    run = cannot_tell(server, first(search))
    assert (effects(run), len(run.events)) == ([(1, "http")], 2)
    assert run.effects.target[0] == f"POST {server.url}/search"
    assert not any(secret.encode() in saved(run) for secret in (KEY, COOKIE))


@pytest.fixture
def counter(server):
    numbers = itertools.count()
    server.answer = lambda _: {"n": next(numbers)}
    return server


def test_the_past_is_played_back_and_the_rest_is_sent(counter):
    def main(text):
        before = [httpx.get(counter.url).json()["n"] for _ in range(2)]
        return before, loop(HELLO, text), httpx.get(counter.url).json()["n"]

    with ran(main) as sim, sim.fork(at=1) as fork:
        fork.run()
        assert (sim.result, fork.result) == (([0, 1], "Hello.", 2), ([0, 1], "Hello.", 3))
        with fork.fork() as again, fork.fork(at=1, message="Other.") as other:
            other.run()
        assert (again.result, other.result) == (fork.result, ([4, 5], "Hello.", 6))
    with Simulator.replay(sim, agent=main) as replay, replay.fork() as spliced:
        spliced.run()
    assert (spliced.result, len(counter.take())) == (sim.result, 7)


def test_gathered_requests_get_their_own_responses(server):
    server.answer = lambda seen: seen.body

    async def main(text):
        async with httpx.AsyncClient() as client:
            posts = [client.post(server.url, json={"n": n}) for n in range(5)]
            return [got.json() for got in await asyncio.gather(*posts)]

    with ran(main) as sim, sim.fork() as fork:
        assert (fork.result, len(server.take())) == ([{"n": n} for n in range(5)], 5)
        assert sim.effects["where"].str.contains("test_http.py").all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_time_or_an_id_in_a_request_is_no_difference(counter):
    def notify():
        body = {"at": datetime.datetime.now().isoformat(), "id": str(uuid.uuid4())}
        return httpx.post(f"{counter.url}/jobs/{uuid.uuid4()}", json=body).json()

    with ran(first(notify)) as sim, sim.fork() as fork:
        assert (fork.result, len(counter.take())) == (sim.result, 1)


def test_a_request_that_the_log_lacks_is_refused_and_one_that_differs_is_warned_of(counter):
    def posting(path, body):
        return first(lambda: httpx.post(counter.url + path, json=body).json())

    with ran(posting("/a", 1)) as sim:
        with refused("POST .*/b, at .*no response"):
            sim.fork(agent=posting("/b", 1))
        with pytest.warns(RuntimeWarning, match="another body"):
            assert sim.fork(agent=posting("/a", 2)).result == sim.result
        assert len(counter.take()) == 1
        sim.allow_effects = ["http"]
        assert sim.fork(agent=posting("/b", 1)).result == ({"n": 1}, "Hello.")


def test_a_response_that_is_left_unread(counter):
    def main(text):
        with httpx.stream("GET", counter.url) as got:
            return got.status_code, loop(HELLO, text), got.read()

    with Simulator(main) as sim:
        sim.say("Go.")
        with sim.fork() as fork, refused("had read less"):
            fork.run()
    assert len(counter.take()) == 1


def test_a_head_request_and_a_cookie(server):
    def answer(request):
        return httpx.Response(200, headers={"Content-Length": "7", "Set-Cookie": f"a={COOKIE}"})

    def look():
        with httpx.Client(transport=httpx.MockTransport(answer)) as client:
            return client.head(server.url).headers["content-length"], client.cookies["a"] == COOKIE

    with ran(first(look)) as sim, sim.fork() as fork:
        assert (fork.result, COOKIE.encode() in saved(fork)) == ((("7", True), "Hello."), False)


@pytest.mark.parametrize("way", ["up", "down"])
def test_a_body_past_the_limit_passes_and_is_not_played_back(server, monkeypatch, way):
    monkeypatch.setattr(outside, "LARGEST_BODY", 100)
    server.answer = lambda _: ["y" * (200 if way == "down" else 2)]
    body = "x" * (200 if way == "up" else 2)
    with ran(first(lambda: len(httpx.post(server.url, json=body).json()[0]))) as sim:
        assert (sim.result[0], b"yyy" in saved(sim)) == (200 if way == "down" else 2, False)
        with refused("more than 10 MB"):
            sim.fork()
    assert len(server.take()) == 1


def test_no_credential_is_stored_and_an_exchange_is_made_afresh(server):
    token, hook = "made-up-token-0123456789", "T0SECRET0HOOK0123456789abc"
    server.answer = lambda seen: {"access_token": token} if "token" in seen.path else {"ok": True}

    def notify():
        given = httpx.post(f"{server.url}/oauth/token").json()["access_token"]
        url = f"{server.url}/hooks/{hook}?key={KEY}"
        return httpx.post(url, json={"password": "hunter2"}, headers={"X-Auth": given}).json()

    with ran(main := first(notify)) as sim:
        assert not any(s.encode() in saved(sim) for s in (token, hook, KEY, "hunter2"))
        server.take()
        assert Simulator.resume(load(saved(sim)), main).result == sim.result
    assert {seen.path for seen in server.take()} == {"/oauth/token"}


def test_a_webhooks_key_is_not_stored_with_its_error():
    key = "B0OTHER0HOOK0123456789abc"

    def answer(request):
        raise httpx.ConnectError(f"Cannot reach {request.url}.")

    def notify():
        with contextlib.suppress(httpx.ConnectError):
            httpx.Client(transport=httpx.MockTransport(answer)).post(f"http://127.0.0.1/hook/{key}")

    with ran(main := first(notify)) as sim:
        assert key.encode() not in saved(sim)
        assert Simulator.resume(load(saved(sim)), main).result == sim.result


def test_a_hidden_secret_is_not_handed_to_the_program(server):
    server.answer = lambda _: {"password": "short"}
    with ran(main := first(lambda: bool(httpx.get(server.url).json()))) as sim, refused("secret"):
        Simulator.resume(load(saved(sim)), main)


def test_a_tools_request_is_logged_also_on_a_connection_that_is_open(counter):
    with httpx.Client() as client:
        client.get(counter.url)

        def pay():
            return client.post(counter.url).json()

        with ran(adapt(lambda text: pay(), tools=[pay])) as sim:
            assert (effects(sim), b"digests" in saved(sim)) == ([(1, "http")], False)
            with refused("'pay' has to run again, and would send"):
                sim.fork(agent=adapt(lambda text: pay(), rerun=[pay]))
    assert len(counter.take()) == 2


def test_a_sandbox_sends_its_requests_to_its_new_world(counter):
    with ran(Sandbox(lambda: first(lambda: httpx.get(counter.url).json()))) as sim:
        assert sim.fork().result == ({"n": 1}, "Hello.")


def test_a_journal_has_the_last_request(counter):
    def main(text):
        return loop(HELLO, text), httpx.get(counter.url).json()

    with ran(main, journal="run.jsonl") as sim:
        assert Simulator.resume(load("run.jsonl"), main).result == sim.result


@pytest.mark.parametrize("field", ["kind", "target", "where", "path", "id", "digests"])
def test_a_damaged_effect_is_refused_by_its_line(counter, field):
    with ran(first(lambda: httpx.get(counter.url).json())) as sim:
        records = [json.loads(line) for line in saved(sim).splitlines()]
    next(r for r in records if r.get("kind") == "effect")["value"][field] = 1
    with pytest.raises(FormatError, match=rf"line \d+: an effect's '{field}'"):
        load("\n".join(map(json.dumps, records)).encode())


class Conversations:
    """OpenAI's conversations. A reply tells all that the model has read."""

    def __init__(self, server):
        self.kept, server.answer = {"conv_old": ["old"]}, self.answer
        self.client = pytest.importorskip("openai").OpenAI(base_url=server.url, api_key=KEY)

    def answer(self, seen):
        if seen.path == "/conversations":
            key = f"conv_{len(self.kept)}"
            self.kept[key] = [item["content"] for item in seen.body["items"]]
            return {"id": key, "object": "conversation"}
        read, given = self.kept.get(seen.body.get("conversation"), []), seen.body["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        read += [item["content"] for item in items if item["role"] == "user"]
        return response(message(" ".join(read)), key=f"resp_{uuid.uuid4().hex}")

    def program(self, key=None):
        def main(text):
            start = [{"role": "user", "content": "zero"}]
            own = key or self.client.conversations.create(items=start).id
            for words in ("one", "two", "three"):
                said = self.client.responses.create(model="m", input=words, conversation=own)
            return said.output_text

        return main


@pytest.mark.parametrize("is_sandboxed", [False, True])
def test_a_fork_neither_reads_nor_writes_its_parents_conversation(server, is_sandboxed):
    main = (theirs := Conversations(server)).program()
    with ran(Sandbox(lambda: main) if is_sandboxed else main) as sim, sim.fork(at=2) as fork:
        fork.run()
    assert fork.result == sim.result == " ".join(theirs.kept["conv_1"]) == "zero one two three"


def test_a_conversation_from_before_the_run_is_not_shared(server):
    with ran(main := Conversations(server).program("conv_old")) as sim, sim.fork(at=2) as fork:
        server.take()
        with pytest.raises(UsageError, match=r"conv_old.*previous_response_id"):
            fork.run()
    assert trials(main, "Go.", n=2, progress=False).success.isna().all()
    assert server.take() == []


def notifying(answer):
    def main(text):
        with httpx.Client(transport=httpx.MockTransport(answer)) as client:
            ticket = client.post("http://127.0.0.1:9/tickets", json={"about": text}).json()
        print("Ticket", ticket["n"])
        return loop(HELLO, text)

    return main


def test_a_stored_run_with_a_request_resumes():
    """The file was written with the answer {"n": 7}, and never changes."""
    run = load(Path(__file__).with_name("version_3_with_effects.jsonl"))
    with Simulator.resume(run, notifying(None)) as sim:
        assert (sim.printed, sim.result, effects(sim)) == ("Ticket 7\n", "Hello.", [(1, "http")])


def test_a_fork_adds_no_items_to_its_parents_conversation(server):
    client = Conversations(server).client
    server.answer = lambda _: {"id": "conv_1", "object": "conversation"}

    def main(text):
        key = client.conversations.create().id
        item = {"role": "assistant", "content": loop(HELLO, text)}
        client.conversations.items.create(key, items=[item])

    with ran(main) as sim, sim.fork(at=1) as fork, pytest.raises(UsageError, match="conv_1"):
        fork.run()
    assert len(server.take()) == 2


@pytest.mark.parametrize("query", ["", "?api-version=1"])
def test_nor_does_a_request_from_inside_its_model_call(server, query):
    server.answer = lambda _: response(message("Hi."))

    def model(chat):
        body = {"model": "m", "input": "Hi.", "conversation": "conv_old"}
        return httpx.post(f"{server.url}/responses{query}", json=body).json()["id"]

    with ran(Agent(model)) as sim, sim.fork(at=1) as fork:
        with pytest.raises(UsageError, match="conv_old"):
            fork.run()
        assert len(server.take()) == 1
