"""A loop on a provider's own SDK, with no line changed."""

import asyncio
import contextlib
import json
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import pytest
from pydantic import BaseModel

from agentsim import DivergenceError, MockError, Reply, Simulator, adapt, call
from agentsim.runtime.loop import loop_thread
from tests.adapters.kit import INSTRUCTIONS
from tests.adapters.providers import models
from tests.adapters.providers.loops import STYLES, Loop
from tests.adapters.providers.pairs import SCRIPT, TEXTS, finish, played, reloaded
from tests.adapters.providers.server import HEADER, KEY
from tests.adapters.providers.wires import Says
from tests.adapters.shop import Shop, errors, outputs, results
from tests.kit import WAIT

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
NAMES = {"anthropic": models.CLAUDE, "gemini": models.GEMINI}


class Chatbot:
    """Makes programs that read messages with `input()`."""

    def __init__(self, wire, way, server, shop):
        pytest.importorskip(STYLES[wire].sdk)
        self.wire, self.way, self.url, self.tools = wire, way, server.url, shop.tools

    def function(self, **options):
        is_async, stream = "async" in self.way, "stream" in self.way
        name = NAMES.get(self.wire, models.GPT)
        loop = Loop(self.wire, self.url, name, self.tools, is_async, stream, **options)

        def chatbot():
            history = []
            while (text := input()) != "Bye.":
                print(loop.turn(history, text))

        async def achatbot():
            history = []
            while (text := input()) != "Bye.":
                print(await loop.aturn(history, text))

        return achatbot if is_async else chatbot

    def agent(self, **options):
        return adapt(self.function(**options), tools=self.tools)

    def bare(self, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr("builtins.input", iter([*TEXTS, "Bye."]).__next__)
            if (running := self.function()()) is not None:
                asyncio.run(running)


@pytest.fixture
def bot(request, server, shop):
    return Chatbot(*request.param.split("-"), server, shop)


def bots(*ways, wires=STYLES):
    return pytest.mark.parametrize(
        "bot", [f"{w}-{way}" for w in wires for way in ways], indirect=True
    )


every_way = bots("sync", "async", "stream", "async stream")


@every_way
def test_the_provider_cannot_tell(bot, server, tmp_path, monkeypatch, capsys):
    bot.bare(monkeypatch)
    bare, printed = server.take(), capsys.readouterr().out
    with played(bot.agent()) as sim:
        assert (server.take(), capsys.readouterr().out, sim.printed) == (bare, printed, printed)
        asked = list(sim.model_calls.step)
        assert (len(asked), len(outputs(sim))) == (len(SCRIPT), 3)
        for step in range(1, asked[-1] + 1):
            with sim.fork(at=step) as fork:
                assert (server.take(), capsys.readouterr().out) == ([], "")
                part = reloaded(fork, tmp_path)
                finish(fork)
                assert fork.printed == printed
            rest = bare[sum(earlier < step for earlier in asked) :]
            assert server.take() == rest, step
            with Simulator.replay(part, agent=bot.agent()) as resumed:
                finish(resumed)
            assert server.take() == rest, step
            capsys.readouterr()


@every_way
def test_each_request_is_one_model_call_with_no_key_or_header(bot, tmp_path):
    with played(bot.agent()) as sim:
        recording = reloaded(sim, tmp_path)
    saved = (tmp_path / "run.jsonl").read_text(encoding="utf-8")
    assert (KEY in saved, HEADER in saved) == (False, False)
    table = recording.model_calls
    assert {*zip(table.input_tokens, table.output_tokens, strict=True)} == {(90, 50)}
    assert (table.cost > 0).all()
    if bot.wire != "chat":
        assert list(table.reasoning.dropna()) == [says.thought for says in SCRIPT[:3]]
    request = recording.request(table.step[1])
    assert (request.model, request.exact) == (NAMES.get(bot.wire, models.GPT), True)
    assert [m["role"] for m in request.messages] == ["system", "user", "assistant", "tool", "tool"]
    assert request.messages[0]["content"] == INSTRUCTIONS
    assert [tool.name for tool in request.tools] == ["find_order", "count_stock", "refund"]


@bots("sync", wires=["chat"])
def test_a_chat_completions_request_is_kept_to_the_letter(bot, server):
    with played(bot.agent()) as sim:
        kept = [list(sim.request(step).messages) for step in sim.model_calls.step]
    assert kept == [body["messages"] for body in server.take()]


@every_way
def test_replies_by_hand_need_no_server_and_the_provider_takes_them(bot, server, shop):
    with Simulator(bot.agent()) as sim:
        sim.mocks["count_stock"] = 7
        sim.say(TEXTS[0])
        sim.answer(Reply("Hm.", [call("find_order", order_id="Z9"), call("count_stock", item="a")]))
        sim.edit({"order_id": "Y8"}, "find_order")
        assert server.take() == []
        finish(sim)
        assert results(sim)[:2] in (
            [({"status": "pending"}, "real"), (7, "mock")][::d] for d in (1, -1)
        )
    assert (shop.ran, len(server.take())) == (["Y8", "B2"], len(SCRIPT) - 1)


@pytest.mark.parametrize("wire", STYLES)
def test_what_is_made_up_is_valid_by_the_sdks_own_types(wire):
    pytest.importorskip(STYLES[wire].sdk)
    from pydantic import TypeAdapter

    from agentsim import ToolCall
    from agentsim.providers import CODECS

    ours = CODECS[list(STYLES).index(wire)]
    if wire == "gemini":
        from google.genai.types import GenerateContentResponse as Whole

        piece = Whole
    elif wire == "anthropic":
        from anthropic.types import Message as Whole
        from anthropic.types import RawMessageStreamEvent as piece
    elif wire == "chat":
        from openai.types.chat import ChatCompletion as Whole
        from openai.types.chat import ChatCompletionChunk as piece
    else:
        from openai.types.responses import Response as Whole
        from openai.types.responses import ResponseStreamEvent as piece
    reply = Reply("Hello.", [ToolCall("find", {"id": "é"}, "a"), ToolCall("count", {}, "b")])
    whole = ours.made_up(reply, "a-model", "key")
    events = list(ours.events(whole, {"stream_options": {"include_usage": True}}))
    Whole.model_validate_json(json.dumps(whole))
    for event in events:
        TypeAdapter(piece).validate_json(json.dumps(event))
    assert ours.assembled(events) == whole
    assert "".join(filter(None, map(ours.text_in, events))) == ours.read(whole).text == "Hello."


@bots("sync", "async")
def test_the_sdks_own_retries_are_one_call(bot, server):
    server.outages = 1
    with played(bot.agent(max_retries=1)) as sim:
        assert (len(sim.model_calls), errors(sim)) == (len(SCRIPT), [])
        assert [event.retries for event in sim.events if event.retries] == [1]
    assert len(server.take()) == len(SCRIPT) + 1


@bots("sync", "async stream")
def test_an_outage_leaves_the_call_pending(bot, server):
    server.outages = 1
    with Simulator(bot.agent()) as sim:
        sim.run(TEXTS[0])
        assert (sim.status, [c.step for c in sim.pending]) == ("failed", [1])
        assert type(sim.error).__module__.startswith(STYLES[bot.wire].sdk)
        finish(sim)


class Impatient:
    """An async program whose SDK has a timeout, and a way to let that timeout go by.

    The program has an event loop of its own, which is where the SDK sets its timers.
    """

    TIMEOUT = 3600  # No test lasts this long, so only a moved clock reaches it.

    def __init__(self, bot, monkeypatch):
        chatbot = bot.function(timeout=self.TIMEOUT)

        async def main():
            self._loop = asyncio.get_running_loop()
            try:
                await chatbot()
            finally:
                self._ended.set_result(None)

        self.agent, self._skipped, self._ended = adapt(main, tools=bot.tools), 0, Future()
        now = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: now() + self._skipped)

    def outlast_the_timeout(self):
        """Move the clock of every event loop, and wait until the timers that are due have fired."""
        self._skipped += 2 * self.TIMEOUT
        for loop in (self._loop, loop_thread().block(running_loop())):
            # A loop fires its timers in order, so this one comes after all that are overdue.
            fired = Future()
            with contextlib.suppress(RuntimeError):  # The loop closes when the program ends.
                loop.call_soon_threadsafe(loop.call_later, 0.001, fired.set_result, None)
            assert wait([fired, self._ended], WAIT, FIRST_COMPLETED).done


async def running_loop():
    return asyncio.get_running_loop()


@bots("async")
def test_a_pause_uses_up_no_timeout(bot, server, monkeypatch):
    program = Impatient(bot, monkeypatch)
    with Simulator(program.agent) as sim:
        sim.say(TEXTS[0])
        program.outlast_the_timeout()
        finish(sim)
        assert (errors(sim), len(server.take())) == ([], len(SCRIPT))


@bots("async")
def test_a_timeout_still_ends_a_request_that_was_sent(bot, server, monkeypatch):
    """This also shows that the test above moves the clock that the SDK uses."""
    program, arrived, ended = Impatient(bot, monkeypatch), threading.Event(), threading.Event()

    def answer_too_late(*_):
        arrived.set()
        ended.wait(WAIT)
        return SCRIPT[0]

    server.says = answer_too_late
    with ThreadPoolExecutor() as pool, Simulator(program.agent) as sim:
        running = pool.submit(sim.run, TEXTS[0])
        assert arrived.wait(WAIT)
        while not wait([running], 0.01).done:  # The SDK may set its timer after it has sent.
            program.outlast_the_timeout()
        ended.set()
        assert (sim.status, "Timeout" in type(sim.error).__name__) == ("failed", True)


@bots("sync")
def test_a_tool_that_is_not_listed_is_held_by_its_name(bot, shop):
    with played(bot.function()) as sim, sim.fork() as fork:
        assert [event.not_held for event in outputs(sim)] == [False] * 3
        assert (fork.printed, len(shop.ran)) == (sim.printed, 3)


def with_two_of_a_name(bot):
    bot.tools = [Shop().find_order, *bot.tools]
    chatbot, both = bot.function(), bot.tools

    def sync():
        return both and chatbot()

    async def not_sync():
        return both and await chatbot()

    return not_sync if "async" in bot.way else sync


@bots("sync")
def test_a_call_that_nothing_held_is_logged_and_marked(bot, shop):
    with played(with_two_of_a_name(bot)) as sim:
        marks = [(event.tool, event.not_held) for event in outputs(sim)]
        assert marks == [("count_stock", False), ("find_order", True), ("find_order", True)]
        assert "pending" in str(outputs(sim)[-1].output)
        assert "[not held] find_order" in sim.styled.to_html()
        with pytest.raises(MockError, match=r"find_order.*tools="):
            sim.mocks["find_order"] = "shipped"


@bots("sync", "async stream")
def test_with_allow_real_off_the_program_gets_no_such_reply(bot, shop):
    with Simulator(with_two_of_a_name(bot), allow_real=False) as sim:
        with pytest.raises(MockError, match=r"'find_order'.*tools="):
            sim.run(TEXTS[0])
        assert (sim.status, shop.ran) == ("failed", [])


class Order(BaseModel):
    status: str


@bots("sync")
def test_structured_output(bot, server):
    client, said = STYLES[bot.wire].client(server.url, False), STYLES[bot.wire].said

    def parse(text):
        ask = {"model": "a-model", "messages": [said(text)]}
        if bot.wire == "chat":
            return (
                client.chat.completions.parse(**ask, response_format=Order)
                .choices[0]
                .message.parsed
            )
        if bot.wire == "anthropic":
            return client.messages.parse(**ask, max_tokens=9, output_format=Order).parsed_output
        if bot.wire == "responses":
            return client.responses.parse(
                model="a-model", input=text, text_format=Order
            ).output_parsed
        config = {"response_mime_type": "application/json", "response_schema": Order}
        return client[1].generate_content(model="a-model", contents=text, config=config).parsed

    server.script[:] = [Says('{"status": "real"}')]
    with Simulator(parse) as sim:
        sim.run("A17?")
        with sim.fork() as same, sim.fork(at=1) as other:
            other.answer('{"status": "by hand"}')
            assert sim.result == same.result == Order(status="real")
            assert other.result == Order(status="by hand")
        assert "status" in json.dumps(sim.request(1).settings)


@bots("sync", wires=["responses"])
def test_a_conversation_that_the_server_keeps_takes_replies_by_hand(bot, server, shop):
    style = STYLES["responses"]
    client = style.client(server.url, False)

    def main(text):
        response = client.responses.create(model="a-model", input=text)
        while calls := style.take(response, [])[1]:
            outputs = style.outputs([(c, str(shop.count_stock("tea"))) for c in calls])
            response = client.responses.create(
                model="a-model", input=outputs, previous_response_id=response.id
            )
        return response.output_text

    with Simulator(adapt(main, tools=[shop.count_stock])) as sim:
        sim.say(TEXTS[0])
        sim.answer(call("count_stock", item="tea"))
        sim.run()
        with sim.fork() as fork:
            assert (sim.result, fork.result, fork.stale_replies) == (SCRIPT[2].text,) * 2 + ([],)
    assert ["previous_response_id" in body for body in server.take()] == [False, True]


@bots("sync", wires=["chat", "anthropic"])
def test_raw_responses_and_other_traffic(bot, server):
    client, said = STYLES[bot.wire].client(server.url, False), STYLES[bot.wire].said
    api = client.chat.completions if bot.wire == "chat" else client.messages

    def main(text):
        ask = {"model": "a-model", "messages": [said(text)], "max_tokens": 9}
        raw = api.with_raw_response.create(**ask)
        with api.with_streaming_response.create(**ask) as streamed:
            parsed = streamed.parse()
        return raw.headers.get("set-cookie"), raw.parse().id == parsed.id

    with Simulator(main) as sim:
        sim.run("Hi.")
        assert sim.result == (f"a={HEADER}", True)
        with pytest.raises(DivergenceError, match="another result"):
            sim.fork()
        with sim.fork(agent=main) as fork:
            assert fork.result == (None, True)
        sim.say("Again.")
        assert api.create(model="a-model", messages=[said("Outside.")], max_tokens=9).id
        assert (len(sim.model_calls), len(server.take())) == (2, 3)


@bots("stream", "async stream")
def test_text_shows_as_it_comes(bot, server):
    seen = []
    with Simulator(bot.agent()) as sim:

        def look():
            seen.extend(call.text for call in sim.running if call.text)

        sim._core.settings.listeners.add(look)
        sim.run(TEXTS[0], max_steps=1)
    assert SCRIPT[0].text in seen


@bots("sync", wires=["gemini"])
def test_geminis_automatic_function_calling(bot, server, shop):
    client = STYLES["gemini"].client(server.url, False)
    server.script[:] = [Says(None, (("count_stock", '{"item": "tea"}'),)), Says("Counted.")]

    def main(text):
        config = {"tools": [shop.count_stock]}
        return client[1].generate_content(model="a-model", contents=text, config=config).text

    main("How many?")
    bare = server.take()
    with Simulator(adapt(main, tools=[shop.count_stock])) as sim:
        sim.run("How many?", until=shop.count_stock)
        sim.run()
        assert (sim.result, results(sim), server.take()) == ("Counted.", [(3, "real")], bare)


@bots("async", wires=["chat"])
def test_an_adapters_call_past_the_gate_is_held_too(bot, server):
    from agentsim import Adapter, Conversation

    client = STYLES["chat"].client(server.url, True)

    class Forgetful(Conversation):
        async def turn(self, text, gate):
            messages = [{"role": "user", "content": text}]
            return (await client.chat.completions.create(model="a-model", messages=messages)).id

    with Simulator(type("Own", (Adapter,), {"start": lambda self: Forgetful()})()) as sim:
        sim.run("Hi.")
        with sim.fork() as fork:
            assert (fork.result, len(fork.model_calls), len(server.take())) == (sim.result, 1, 1)


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_request_with_no_sdk_is_held_and_other_traffic_is_not(server, library, stream, tmp_path):
    http = pytest.importorskip(library)

    async def main(text):
        body = {
            "model": "a-model",
            "messages": [{"role": "user", "content": text}],
            "stream": stream,
        }
        failed = http.post(f"{server.url}/v1/messages", json=body)
        async with http.AsyncClient(base_url=server.url) as client:
            reply = await client.post("/v1/messages", json=body)
            other = await client.get("/v1/messages")
        return failed.status_code, "Let me look." in reply.text, other.status_code

    server.outages = 1
    with Simulator(main) as sim:
        sim.run("Hi.")
        with Simulator.replay(reloaded(sim, tmp_path), agent=main) as replay:
            replay.run()
            assert sim.result == replay.result == (503, True, 501)
        assert (len(sim.model_calls), len(server.take())) == (2, 2)


@bots("sync", "async stream")
def test_a_fork_with_other_instructions_and_another_model(bot, server):
    with played(bot.agent()) as sim:
        server.take()
        with sim.fork(at=4, instructions="Be curt.", model="other-model") as fork:
            finish(fork)
            sent = json.dumps(server.take())
            assert (sent.count("Be curt."), INSTRUCTIONS in sent) == (3, False)
            assert ("other-model" in server.path + sent, fork.request(4).model) == (
                True,
                "other-model",
            )
        with sim.fork(at=4, model=lambda chat: "Mine.") as fork:
            fork.run()
            assert (fork.printed, server.take()) == ("Mine.\n", [])
