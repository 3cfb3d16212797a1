"""Conversations that the server keeps, and replies that it makes in the background."""

import itertools

import pytest

from agentsim import Simulator, adapt, call, load
from tests.transport.kit import HI, cannot_tell, claude, forked, message, response, saved, text
from tests.transport.server import KEY, whole

pytestmark = pytest.mark.filterwarnings("ignore")
NUMBERS = itertools.count()


def look() -> str:
    """Look."""
    return "blue"


class Keeper:
    """Answers with a call, and then with the instructions and the size of all that it has read."""

    def __init__(self, server):
        self.kept, server.answer, self.url = {}, self.answer, server.url

    def reading(self, previous, instructions, items):
        before, earlier = self.kept[previous] if previous else (None, [])
        self.key = f"id_{next(NUMBERS)}"
        self.kept[self.key] = instructions or before, [*earlier, *items, "the reply"]
        size = len(earlier) + len(items)
        return f"{instructions or before} {size}" if "blue" in str(items) else None


class Threads(Keeper):
    def answer(self, seen):
        previous = seen.body["thread"].get("previous_message_id")
        assert not (previous and seen.body.keys() & {"system", "tools"})
        assert previous or seen.body["tools"]
        said = self.reading(previous, seen.body.get("system"), seen.body["messages"])
        self.kept.pop(previous, None)  # A reply is continued once.
        use = {"type": "tool_use", "id": "t", "name": "look", "input": {}}
        return claude(text(said) if said else use, key=self.key)

    def main(self, words):
        import anthropic

        client, tools = (
            anthropic.Anthropic(base_url=self.url, api_key=KEY),
            [anthropic.beta_tool(look)],
        )
        runner = client.beta.messages.tool_runner(
            model="m", max_tokens=9, system="Old.", messages=HI, tools=tools
        )
        return runner.until_done().content[0].text


class Responses(Keeper):
    def answer(self, seen):
        assert "instructions" not in seen.body
        opening = [item["content"] for item in seen.body["input"] if item.get("role") == "system"]
        items = seen.body["input"][len(opening) :]
        said = self.reading(seen.body.get("previous_response_id"), "".join(opening), items)
        asked = {"type": "function_call", "call_id": "t", "name": "look", "arguments": "{}"}
        return response(message(said) if said else asked, key=self.key)

    def main(self, words):
        from openai import OpenAI

        create = OpenAI(base_url=self.url, api_key=KEY).responses.create
        first = create(model="m", input=[{"role": "system", "content": "Old."}, *HI])
        output = {
            "type": "function_call_output",
            "call_id": first.output[0].call_id,
            "output": look(),
        }
        return create(model="m", input=[output], previous_response_id=first.id).output_text


class Interactions(Keeper):
    def answer(self, seen):
        given = seen.body["input"]
        steps = [s for s in given if s["type"] != "thought"] if isinstance(given, list) else [given]
        said = self.reading(
            seen.body.get("previous_interaction_id"), seen.body["system_instruction"], steps
        )
        step = {"type": "function_call", "id": "t", "name": "look", "arguments": {}}
        step = {"type": "model_output", "content": [text(said)]} if said else step
        return {
            "id": self.key,
            "status": "completed" if said else "requires_action",
            "steps": [step],
        }

    def main(self, words):
        from google import genai

        client = genai.Client(api_key=KEY, http_options={"base_url": self.url})
        given = {"model": "m", "system_instruction": "Old."}
        first = client.interactions.create(input=words, **given)
        result = {
            "type": "function_result",
            "call_id": first.steps[-1].id,
            "name": "look",
            "result": look(),
        }
        return client.interactions.create(
            input=[result], previous_interaction_id=first.id, **given
        ).output_text


@pytest.fixture(
    params=[(Threads, "anthropic"), (Responses, "openai"), (Interactions, "google.genai")],
    ids=lambda p: p[1],
)
def kept(request, server):
    pytest.importorskip(request.param[1])
    return adapt(request.param[0](server).main, tools=[look])


def test_the_request_shows_all_that_the_model_reads(kept):
    with Simulator(kept) as sim:
        sim.run("Hi.")
    shown = [(message["role"], message["content"]) for message in sim.request(3).messages]
    assert shown == [("system", "Old."), ("user", "Hi."), ("assistant", None), ("tool", "blue")]
    assert (sim.result, set(sim.model_calls.agent)) == ("Old. 3", {"main"})


@pytest.mark.parametrize("at", [1, 3])
def test_new_instructions_take_the_place_of_those_that_the_server_has(kept, at):
    with Simulator(kept) as sim:
        sim.run("Hi.")
        with sim.fork(at=at, instructions=lambda old: old.replace("Old", "New")) as fork:
            fork.run()
            with fork.fork(at=3) as again:
                again.run()
    assert fork.result == again.result == "New. 3"


def test_a_fork_leaves_its_parent_able_to_go_on(kept):
    with Simulator(kept) as sim:
        sim.run("Hi.", until=look)
        with sim.fork() as fork:
            fork.run()
        sim.run()
    assert (fork.result, sim.result, len(sim.model_calls)) == ("Old. 3", "Old. 3", 2)


def test_the_server_is_sent_a_reply_that_was_written_by_hand(kept):
    with Simulator(kept) as sim:
        sim.say("Hi.")
        sim.answer(call("look"))
        sim.run()
    assert sim.result == "Old. 3"


def in_the_background(server, *statuses):
    """Each reply has these statuses in turn. Return the SDK's `responses`."""
    looks = {}

    def answer(seen):
        if seen.method == "POST":
            looks[key := f"resp_{len(seen.body['input'])}"] = list(statuses)
            return response(key=key, status="queued")
        key = seen.path.rpartition("/")[2]
        status = looks[key].pop(0) if looks[key][1:] else looks[key][0]
        if isinstance(status, int):
            return whole({}, status)
        return response(*[message("Done.")] * (status == "completed"), key=key, status=status)

    server.answer = answer
    return (
        pytest.importorskip("openai")
        .OpenAI(base_url=server.url, api_key=KEY, max_retries=0)
        .responses
    )


def polling(api):
    def main(words):
        seen = [api.create(model="m", input=words, background=True)]
        while seen[-1].status in ("queued", "in_progress"):
            seen.append(api.retrieve(seen[0].id))
        return [each.status for each in seen], api.retrieve(seen[0].id).output_text

    return main


@pytest.mark.parametrize(("last", "ending"), [("completed", "completed"), ("failed", "error")])
def test_a_reply_in_the_background_is_one_call_with_each_look_at_it(server, last, ending):
    main = polling(in_the_background(server, "queued", "in_progress", "in_progress", last))
    expected = main("Hi.")
    with Simulator(main) as sim:
        sim.run("Hi.")
        server.take()
        with sim.fork() as fork:
            assert (sim.result, fork.result, server.take()) == (expected, expected, [])
    assert list(sim.model_calls.finish_reason) == [ending]


def test_one_that_is_written_by_hand_is_there_at_once(server):
    with Simulator(polling(in_the_background(server))) as sim:
        sim.say("Hi.")
        sim.answer("Mine.")
    assert (sim.result, server.take()) == ((["completed"], "Mine."), [])


def test_a_program_that_starts_several_before_it_looks(server):
    api = in_the_background(server, "completed")

    def main(words):
        started = [api.create(model="m", input=said, background=True) for said in ("A", "BB")]
        return [api.retrieve(each.id).output_text for each in started]

    fork = forked(main, at=3)
    assert (fork.result, list(fork.model_calls.finish_reason)) == (["Done."] * 2, ["completed"] * 2)


def test_one_that_nobody_looks_at_is_logged_as_queued(server):
    api = in_the_background(server, "queued")
    recording = cannot_tell(
        server, lambda words: api.create(model="m", input=words, background=True).id
    )
    assert list(recording.model_calls.finish_reason) == ["queued"]


def test_a_request_that_was_logged_without_the_servers_history_is_the_same(server, monkeypatch):
    pytest.importorskip("openai")
    agent = adapt(Responses(server).main, tools=[look])
    with monkeypatch.context() as patch, Simulator(agent) as sim:
        patch.setattr("agentsim.providers.responses.Responses.is_kept", lambda *_: False)
        sim.run("Hi.")
    with Simulator.resume(load(saved(sim)), agent) as resumed:
        sizes = [len(run.request(3).messages) for run in (sim, resumed)]
        assert (sizes, resumed.result, resumed.stale_replies) == ([1, 4], "Old. 3", [])


def test_an_interaction_in_the_background(server):
    client = pytest.importorskip("google.genai").Client(
        api_key=KEY, http_options={"base_url": server.url}
    )
    done = {"status": "completed", "steps": [{"type": "model_output", "content": [text("Done.")]}]}
    server.answer = lambda seen: {"id": "i"} | ({"status": "in_progress"} if seen.body else done)

    def main(words):
        started = client.interactions.create(model="m", input=words, background=True)
        return started.status, client.interactions.get(started.id).output_text

    assert cannot_tell(server, main).events[-1].text == "Done."
