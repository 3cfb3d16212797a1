"""Each HTTP client, with no SDK round it."""

import asyncio
import gzip
import json
import threading

import pytest

from agentsim import MockError, Simulator, adapt, call, load
from tests.kit import WAIT, outputs, wait_until
from tests.sockets import reserved_port
from tests.transport.kit import HI, cannot_tell, chat, chat_stream, chunk, saved
from tests.transport.server import COOKIE, HANG_UP, KEY, Raw, whole

PATH = "/v1/chat/completions"
LOOK = {"index": 0, "id": "c0", "function": {"name": "look", "arguments": '{"at": "sky"}'}}


def look(at):
    return "blue"


def tool_loop(post, url):
    def main(text):
        messages = [{"role": "system", "content": "Old."}, {"role": "user", "content": text}]
        while True:
            post(url + PATH, {"model": "m", "messages": messages}, (got := []).append)
            messages.append(said := json.loads(b"".join(got[1:]))["choices"][0]["message"])
            if not said.get("tool_calls"):
                return said["content"]
            for asked in said["tool_calls"]:
                result = look(**json.loads(asked["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": asked["id"], "content": result})

    return adapt(main, tools=[look])


def looks_and_tells(seen):
    first, *_, last = seen.body["messages"]
    is_answered = last["role"] == "tool"
    return (
        chat(f"{first['content']} {last['content']}")
        if is_answered
        else chat(None, ("look", {"at": "sky"}))
    )


def test_a_tool_loop_is_stepped_mocked_forked_saved_and_resumed(post, server):
    server.answer = looks_and_tells
    with Simulator(tool_loop(post, server.url)) as sim:
        sim.say("Hi.")
        assert ([each.kind for each in sim.pending], server.take()) == (["model"], [])
        sim.step()
        sim.mocks[look] = "grey"
        sim.step()
        file = saved(sim)
        with sim.fork(instructions="New.") as fork:
            fork.run()
        with sim.fork(at=1) as by_hand:
            by_hand.answer(call("look", at="sea"))
            by_hand.step()
            by_hand.answer("Mine.")
        sim.run()
    assert (sim.result, fork.result, by_hand.result) == ("Old. grey", "New. grey", "Mine.")
    assert (len(server.take()), KEY.encode() in file, COOKIE.encode() in file) == (3, False, False)
    with Simulator.resume(load(file), tool_loop(post, server.url)) as resumed:
        resumed.run()
    assert (resumed.result, len(server.take())) == ("Old. grey", 1)


def all_that_it_gets(post, url, stream=True):
    def main(text):
        got = []
        try:
            post(url + PATH, {"model": "m", "messages": HI, "stream": stream}, got.append)
        except Exception as error:
            return got[:1], b"".join(got[1:]), type(error).__name__, isinstance(error, OSError)
        body = b"".join(got[1:])
        return got[0], gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body

    return main


WORDS = [chunk(content="One, "), chunk(content="two."), chunk("stop")]
RESPONSES = {
    "odd spacing": (Raw([b' {"choices" :[{"message":{"content":"\\u00e9"}}],"x":1.10}\n']), None),
    "stream": (chat_stream(b": a comment\n\n", *WORDS), "stop"),
    "gzip": (
        Raw(
            [gzip.compress(json.dumps(chat("Hi.")).encode())],
            headers={"Content-Encoding": "gzip"},
            chunked=False,
        ),
        "stop",
    ),
    "no JSON": (Raw([b"<html>\xff"], "text/html"), "unreadable"),
    "no reply": (whole({"choices": "none"}), "unreadable"),
    "overloaded": (whole({"error": {"message": "Later."}}, 503), "error"),
    "cut between chunks": (chat_stream(*WORDS, cut=len(WORDS[0]) + 6), "error"),
    "cut in a chunk": (chat_stream(*WORDS, cut=len(WORDS[0]) + 20), "error"),
    "cut short of its length": (chat_stream(*WORDS, chunked=False, cut=30), "error"),
    "none": (None, "error"),
}


@pytest.mark.parametrize("name", RESPONSES)
def test_the_program_gets_the_servers_bytes(post, server, name, request):
    raw, ending = RESPONSES[name]
    server.answer, program = lambda _: raw, all_that_it_gets(post, server.url)
    # Bare, aiohttp drops what the program has not read when a cut comes, which is down to chance.
    is_a_race = "aiohttp" in request.node.name and name.startswith("cut")
    recording = cannot_tell(server, (lambda text: program(text)[2:]) if is_a_race else program)
    assert list(recording.model_calls.finish_reason.fillna("")) == [ending or ""]


def test_a_server_that_is_not_there(post, server):
    cannot_tell(server, all_that_it_gets(post, f"http://127.0.0.1:{reserved_port()}", stream=False))


def test_each_piece_comes_as_the_server_sends_it(post, server):
    pieces = [*WORDS[:2], chunk(tool_calls=[LOOK]), WORDS[2]]
    had = [threading.Event() for _ in range(len(pieces) + 1)]
    server.answer = lambda _: Raw(
        [part for pair in zip(had, pieces, strict=False) for part in pair]
    )

    def main(text):
        unset = iter(had)
        post(
            server.url + PATH,
            {"model": "m", "messages": HI, "stream": True},
            lambda _: next(unset).set(),
        )

    with Simulator(main) as sim:
        sim.run("Hi.")
        assert (sim.status, sim.events[1].text, had[-1].is_set()) == ("idle", "One, two.", True)


def test_a_stream_that_the_program_leaves_is_closed_and_logged_as_far_as_it_came(post, server):
    server.answer = lambda _: Raw([WORDS[0], HANG_UP])

    def take(piece):
        if isinstance(piece, bytes):
            raise LookupError(piece)

    def main(text):
        with pytest.raises(LookupError) as enough:
            post(server.url + PATH, {"model": "m", "messages": HI, "stream": True}, take)
        return enough.value.args

    with Simulator(main) as sim:
        sim.run("Hi.")
        assert server.hung_up.wait(WAIT)
        with sim.fork() as fork:
            assert fork.result == sim.result == (WORDS[0],)
    assert (sim.events[-1].text, sim.events[-1].finish_reason) == ("One, ", "closed")


@pytest.mark.parametrize("then", ["step", "answer"])
def test_a_stalled_stream_is_closed_by_stop_and_leaves_nothing_in_the_next(post, server, then):
    answers = [Raw([chunk(content="Stalled"), HANG_UP]), chat_stream(*WORDS)]
    server.answer = lambda _: answers.pop(0)
    with Simulator(all_that_it_gets(post, server.url)) as sim:
        sim.say("Hi.")
        sim.step(timeout=0)
        wait_until(sim, lambda: [each.text for each in sim.running] == ["Stalled"])
        sim.stop()
        assert (server.hung_up.wait(WAIT), sim.status) == (True, "paused")
        sim.step() if then == "step" else sim.answer("One, two.")
        assert (sim.status, sim.events[-1].text) == ("idle", "One, two.")
        assert (b"two." in sim.result[1], b"Stalled" in sim.result[1]) == (True, False)


def eager(post, server):
    """A program that runs the tool as soon as it has the call, while the stream goes on."""
    server.answer = lambda _: chat_stream(
        chunk(tool_calls=[LOOK]), *[chunk(content="x")] * 200, chunk("stop")
    )

    def main(text):
        found = []

        def take(piece):
            if isinstance(piece, bytes) and b"sky" in piece:
                found.append(look("sky"))

        post(server.url + PATH, {"model": "m", "messages": HI, "stream": True}, take)
        return found

    return main


def test_a_tool_that_runs_in_mid_stream_is_the_one_that_the_model_asked_for(post, server):
    recording = cannot_tell(server, eager(post, server), [look])
    assert [(event.step, event.call_id) for event in outputs(recording)] == [(2, "c0")]


def test_with_allow_real_off_a_stream_never_shows_a_call_that_cannot_be_held(
    post, server, monkeypatch
):
    monkeypatch.setitem(globals(), "look", (ran := []).append)
    with (
        Simulator(eager(post, server), allow_real=False) as sim,
        pytest.raises(MockError, match="tools="),
    ):
        sim.run("Hi.")
    assert ran == []


@pytest.mark.parametrize(
    ("path", "body"), [("/v1/embeddings", {"input": "Hi."}), ("/v1/messages", {"to": "Ann"})]
)
def test_other_traffic_is_no_model_call(post, server, path, body):
    server.answer = lambda _: {"sent": True}
    with Simulator(lambda text: post(server.url + path, body, (got := []).append) or got) as sim:
        sim.run("Hi.")
    assert (sim.result, len(sim.model_calls)) == ([(200, "OK", "r-1"), b'{"sent": true}'], 0)


def test_a_failure_that_the_program_raises_itself_leaves_the_call_pending(server):
    requests = pytest.importorskip("requests")
    answers = [whole({}, 503), chat("Hi.")]
    server.answer = lambda _: answers.pop(0)

    def main(text):
        requests.post(server.url + PATH, json={"model": "m", "messages": HI}).raise_for_status()

    with Simulator(main) as sim:
        sim.run("Hi.")
        assert (type(sim.error), [each.step for each in sim.pending]) == (requests.HTTPError, [1])
        sim.step()
        assert (sim.status, sim.events[-1].text) == ("idle", "Hi.")


def test_httpx_follows_redirects_and_runs_its_hooks_in_a_fork_too(server):
    httpx = pytest.importorskip("httpx")
    moved = whole({}, 307, headers={"Location": f"/new{PATH}"})
    server.answer = lambda seen: chat("Hi.") if "new" in seen.path else moved

    def main(text):
        hooked = []
        hooks = {"response": [lambda got: hooked.append(got.read())]}
        with httpx.Client(follow_redirects=True, event_hooks=hooks) as client:
            client.post(server.url + PATH, json={"model": "m", "messages": HI})
        return hooked[-1]

    recording = cannot_tell(server, main)
    assert [event.retries for event in recording.events] == [None, None]


def test_a_pause_uses_up_none_of_aiohttps_total_time(server, monkeypatch):
    aiohttp = pytest.importorskip("aiohttp")
    server.answer, loops, skipped = lambda _: chat("Hi."), [], [0]

    async def main(text):
        loops.append(loop := asyncio.get_running_loop())
        now = loop.time
        loop.time = lambda: now() + skipped[0]
        async with aiohttp.ClientSession(
            server.url, timeout=aiohttp.ClientTimeout(3600)
        ) as session:
            return (await session.post(PATH, json={"model": "m", "messages": HI})).status

    with Simulator(main) as sim:
        sim.say("Hi.")
        skipped[0], fired = 7200, threading.Event()
        loops[0].call_soon_threadsafe(loops[0].call_later, 0.001, fired.set)
        assert fired.wait(WAIT)
        sim.run()
    assert sim.result == 200
