"""A script gets from its server what it does by itself: in the run, in a fork and from a file."""

import gzip
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from agentsim import trials
from tests.scripts.kit import eventually
from tests.transport.kit import chat, chat_stream, chunk
from tests.transport.server import HANG_UP, Raw, whole

ROOT = Path(__file__).parents[2]
EACH_CLIENT = f"""
    import asyncio, gzip, types
    sys.modules["pytest"] = types.SimpleNamespace(importorskip=__import__)
    sys.modules["tests.transport.server"] = types.SimpleNamespace(KEY="sk-for-the-stand-in")
    sys.path.append({str(ROOT)!r})
    from tests.transport.clients import CLIENTS

    for name, send in CLIENTS.items():
        body = json.dumps({{"messages": [{{"role": "user", "content": name}}]}} | MORE)
        got = []
        try:
            if (running := send(URL + PATH, body.encode(), got.append)) is not None:
                asyncio.run(running)
        except Exception as error:
            got = [*got[:1], type(error).__name__.encode()]
        data = b"".join(got[1:])
        print(name, got[:1], gzip.decompress(data) if data.startswith(bytes([31, 139])) else data)
"""
WORDS = [chunk(content="Hel"), chunk(content="lo."), chunk("stop")]
PACKED = gzip.compress(json.dumps(chat("Hello.")).encode())
RESPONSES = {
    "a stream": chat_stream(*WORDS),
    "a cut stream": chat_stream(*WORDS, cut=150),
    "a packed reply": Raw([PACKED], headers={"Content-Encoding": "gzip"}, chunked=False),
    "a refusal": whole({"error": "No."}, 400),
    "no model's": Raw([b"one", b"two"], "text/plain"),
}


def bare(project, script):
    command = [script.python or sys.executable, script.path]
    return subprocess.check_output(command, cwd=project.folder, text=True)


@pytest.mark.parametrize("case", RESPONSES)
def test_each_client(project, case):
    for library in ("aiohttp", "httpx", "httpx2", "requests"):
        pytest.importorskip(library)
    project.server.answer = lambda seen: RESPONSES[case]
    path = "/search" if case == "no model's" else "/chat/completions"
    script = project.script(
        f"    PATH, MORE = {path!r}, {{'stream': {'stream' in case}}}{EACH_CLIENT}"
    )
    sim = project.ran(script, "Go.")
    assert sim.result == bare(project, script)
    assert project.resumed(sim, script).result == sim.result
    assert len(project.server.seen) == 2 * 9


def test_a_stream_is_passed_on_as_it_comes_and_closed_when_it_is_left(project):
    has_read = threading.Event()
    stream = chat_stream(chunk(content="Hel"), has_read, chunk(content="lo"), HANG_UP)
    project.server.answer = lambda seen: stream if seen.body else (has_read.set(), {})[1]
    source = """
        import urllib.request
        body = {"messages": [{"role": "user", "content": "Go."}], "stream": True}
        with urllib.request.urlopen(URL + "/chat/completions", json.dumps(body).encode()) as reply:
            reply.read1()
            post("/read", None)
            reply.read1()
        input()
    """
    sim = project.ran(source)
    assert project.server.hung_up.wait(10)
    assert (sim.events[0].text, sim.events[0].finish_reason) == ("Hello", "closed")


def test_a_large_download_is_read_only_as_far_as_the_script_reads_it(project):
    project.server.answer = lambda seen: Raw([bytes(500_000)] * 7, "text/plain")
    source = """
        from urllib.request import urlopen
        print(len(urlopen(URL + "/all").read()), len(urlopen(URL + "/some").read(10)))
    """
    sim = project.ran(script := project.script(source), "Go.")
    assert sim.result == project.resumed(sim, script).result == "3500000 10\n"


SDK = """
    import asyncio, openai
    asked = {"model": "m", "messages": [{"role": "user", "content": "Go."}]}
    print(openai.OpenAI().chat.completions.create(**asked).choices[0].message.content)
    try:
        asyncio.run(openai.AsyncOpenAI(max_retries=1).chat.completions.create(**asked))
    except openai.RateLimitError as error:
        print(error.status_code)
    print(openai.OpenAI().chat.completions.create(**asked).choices[0].message.content)
"""


def test_an_sdks_retries_are_one_call_and_its_failure_can_be_tried_again(project):
    pytest.importorskip("openai")
    busy = whole({"error": {"message": "Busy."}}, 429, headers={"retry-after-ms": "1"})
    answers = [
        busy,
        chat("One."),
        busy,
        busy,
        whole({"error": {"message": "No."}}, 400),
        chat("Two."),
    ]
    project.server.answer = lambda seen: answers.pop(0)
    sim = project.simulator(SDK)
    sim.run()
    assert (sim.status, sim.pending[0].step, sim.events[0].retries) == ("failed", 3, 1)
    assert "No." in sim.reason
    sim.run()
    assert (sim.result, answers) == ("One.\n429\nTwo.\n", [])


@pytest.mark.parametrize("answer", [whole({"error": "Down."}, 503), None])
def test_an_outage_is_not_the_scripts_doing(project, answer):
    project.server.answer = lambda seen: answer
    table = trials(project.script("loop('Go.')"), n=1, progress=False)
    assert table.outcome.tolist() == ["outage"]


def test_a_request_that_the_script_gives_up_is_closed(project):
    pytest.importorskip("httpx")
    has_come = threading.Event()

    def answer(seen):
        if seen.path == "/wait":
            return {"has come": has_come.wait(10)}
        has_come.set()
        return Raw([HANG_UP])

    project.server.answer = answer
    source = """
        import asyncio, httpx
        async def main():
            body = {"messages": [{"role": "user", "content": "Go."}]}
            client = httpx.AsyncClient(base_url=URL)
            asking = asyncio.create_task(client.post("/chat/completions", json=body))
            await asyncio.to_thread(post, "/wait", {})
            asking.cancel()
            await asyncio.to_thread(input)
        asyncio.run(main())
    """
    sim = project.simulator(source)
    sim.run()
    assert project.server.hung_up.wait(10)
    eventually(lambda: sim.events)
    assert (sim.status, sim.events[-1].text) == ("idle", "Cancelled before it ended.")


def test_a_changed_request_is_signed_again_by_the_script(project):
    pytest.importorskip("boto3")
    said = {"role": "assistant", "content": [{"text": "Hello."}]}
    project.server.answer = lambda seen: {"output": {"message": said}, "stopReason": "end_turn"}
    source = """
        import boto3
        client = boto3.client("bedrock-runtime", endpoint_url=URL)
        asked = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Go."}]}]}
        print(client.converse(**asked)["output"]["message"]["content"][0]["text"])
    """
    sim = project.simulator(source)
    sim.step()
    sim.rewind(1, instructions="Be brief.")
    sim.run()
    assert sim.result == "Hello.\n"
    assert project.server.seen[0].body["system"] == [{"text": "Be brief."}]
    assert not any("agentsim" in name for name in project.server.seen[0].headers)


def test_threads_that_ask_alike_each_get_their_own_reply_in_a_fork(project):
    numbers = iter(range(99))
    project.policy(lambda *_: f"reply {next(numbers)}")
    source = """
        from concurrent.futures import ThreadPoolExecutor
        print(list(ThreadPoolExecutor(4).map(loop, ["Go."] * 6)))
    """
    sim = project.ran(script := project.script(source))
    project.assert_forks_alike(sim, script)
