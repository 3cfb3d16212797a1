"""Stop hangs up on a server that has stalled, and the next reply has nothing of the old one."""

import threading

import pytest

from agentsim import Agent, Simulator, adapt
from tests.adapters.providers.loops import Loop
from tests.adapters.providers.models import KEY_VARIABLE
from tests.adapters.providers.pairs import only
from tests.kit import WAIT, wait_until
from tests.transport.server import HANG_UP, KEY, SSE, Raw, Server, sse


def chunk(ending=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": ending}
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return sse(head | {"choices": [choice]})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with Server() as server:
        server.finish = threading.Event()
        old, new = (chunk(role="assistant", content=text) for text in ("Old", "New"))
        rest = [server.finish, chunk("stop"), b"data: [DONE]\n\n"]
        answers = [Raw([old, HANG_UP], SSE), Raw([new, *rest], SSE)]
        server.answer = lambda seen: answers.pop(0) if seen.method == "POST" else {}
        yield server


def stop_and_step(agent, server):
    with Simulator(agent) as sim:
        sim.say("Hi.")
        sim.step(timeout=0)
        wait_until(sim, lambda: [each.text for each in sim.running] == ["Old"])
        sim.stop()
        assert server.hung_up.wait(WAIT / 2)  # The server itself gives up after WAIT.
        sim.step(timeout=0)
        wait_until(sim, lambda: [each.text for each in sim.running] == ["New"])
        server.finish.set()
        wait_until(sim, lambda: sim.status == "idle")
        assert (sim.events[-1].text, sim.events[-1].retries) == ("New", None)
    assert [seen.method for seen in server.seen].count("POST") == 2


@only(*(f"{name}-chat" for name in ("own", "pydantic_ai", "openai_agents", "adk", "livekit")))
def test_a_frameworks_model(pair, server):
    options = {} if pair.framework in ("own", "livekit") else {"stream": True}
    if pair.framework == "adk":
        from google.adk.agents.run_config import RunConfig, StreamingMode

        options = {"run_config": RunConfig(streaming_mode=StreamingMode.SSE)}
    stop_and_step(adapt(pair.agent(), **options), server)


@only("langchain-chat")
@pytest.mark.parametrize("is_async", [False, True])
def test_a_graphs_node(pair, server, is_async):
    from langgraph.graph import START, MessagesState, StateGraph

    model = pair.model()

    def ask(state):
        return {"messages": [model.invoke(state["messages"])]}

    async def ask_async(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node("ask", ask_async if is_async else ask)
    stop_and_step(adapt(graph.add_edge(START, "ask").compile(), stream=True), server)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_program_on_an_sdk(server, is_async):
    pytest.importorskip("openai")
    loop = Loop("chat", server.url, "m", [], is_async=is_async, stream=True, max_retries=2)

    def main(text):
        return loop.turn([], text)

    async def main_async(text):
        return await loop.aturn([], text)

    stop_and_step(adapt(main_async if is_async else main), server)


def test_a_sync_model_of_the_users_on_an_sdk(server):
    client = pytest.importorskip("openai").OpenAI(base_url=server.url, api_key=KEY)

    def model(chat):
        pieces = []
        for piece in client.chat.completions.create(model="m", messages=chat.messages, stream=True):
            pieces.append(piece.choices[0].delta.content or "")
            chat.stream(pieces[-1])
        return "".join(pieces)

    stop_and_step(Agent(model), server)
