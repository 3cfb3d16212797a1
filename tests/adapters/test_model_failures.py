"""A model's failure reaches the agent's own retries and fallbacks, as it does with no simulator."""

import asyncio

import pytest

from agentsim import Simulator, adapt
from tests.adapters.kit import INSTRUCTIONS, Script
from tests.adapters.providers.pairs import SCRIPT, TEXTS, Pair, finish, played, reloaded
from tests.adapters.shop import errors


def pydantic_ai_fallback(pair):
    from pydantic_ai.models.fallback import FallbackModel

    return pair.agent(FallbackModel(pair.model(), pair.model()))


def pydantic_ai_capability(pair):
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import RetryModelRequest

    class Again(AbstractCapability):
        async def on_model_request_error(self, ctx, *, request_context, error):
            raise RetryModelRequest() if request_context.attempt == 1 else error

    return pair.agent(capabilities=[Again()])


def pydantic_ai_wrapper(pair):
    from pydantic_ai.models.wrapper import WrapperModel

    class Again(WrapperModel):
        async def request(self, *args):
            try:
                return await self.wrapped.request(*args)
            except Exception:
                return await self.wrapped.request(*args)

    return pair.agent(Again(pair.model()))


def openai_agents_retry(pair):
    from agents import ModelRetrySettings, ModelSettings

    backoff = {"initial_delay": 0, "jitter": False}
    retry = ModelRetrySettings(max_retries=1, backoff=backoff, policy=lambda context: True)
    return pair.agent(model_settings=ModelSettings(retry=retry))


def adk_fallback(pair):
    from google.adk.models import FallbackModel

    return pair.agent(FallbackModel(models=[pair.model(), pair.model()]))


def langchain_fallback(pair):
    from langchain.agents.middleware import ModelFallbackMiddleware

    return pair.agent(middleware=[ModelFallbackMiddleware(pair.model())])


def langchain_retry(pair):
    from langchain.agents.middleware import ModelRetryMiddleware

    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0, on_failure="error")
    return pair.agent(middleware=[retry])


def langchain_graph(pair, bind, **options):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    tools = [pair.kit.tool(function) for function in pair.tools]
    model = bind(lambda: pair.model().bind_tools(tools))

    async def support(state):
        return {"messages": await model.ainvoke([("system", INSTRUCTIONS), *state["messages"]])}

    graph = StateGraph(MessagesState).add_node(support, **options).add_node(ToolNode(tools))
    graph.add_edge(START, "support").add_edge("tools", "support")
    return graph.add_conditional_edges("support", tools_condition).compile()


def langchain_with_fallbacks(pair):
    return langchain_graph(pair, lambda make: make().with_fallbacks([make()]))


def langchain_node_policy(pair):
    from langgraph.types import RetryPolicy

    policy = RetryPolicy(initial_interval=0, jitter=False, max_attempts=2, retry_on=Exception)
    return langchain_graph(pair, lambda make: make(), retry_policy=policy)


def overloaded(pair):
    """An error of the kind that the framework's handlers take for an outage."""
    if pair.framework == "pydantic_ai":
        from pydantic_ai import ModelHTTPError

        return ModelHTTPError(503, "a model")
    if pair.framework == "adk":
        from google.genai.errors import ServerError

        return ServerError(503, {"error": {"message": "The model is overloaded."}})
    return ConnectionError("no route")


HANDLED = [
    ("pydantic_ai-anthropic", pydantic_ai_fallback),
    ("pydantic_ai-chat", pydantic_ai_capability),
    ("pydantic_ai-responses", pydantic_ai_wrapper),
    ("openai_agents-responses", openai_agents_retry),
    ("adk-gemini", adk_fallback),
    ("adk-chat", adk_fallback),
    ("langchain-anthropic", langchain_fallback),
    ("langchain-chat", langchain_retry),
    ("langchain-responses", langchain_with_fallbacks),
    ("langchain-chat", langchain_node_policy),
]
handled = pytest.mark.parametrize(("pair", "make"), HANDLED, indirect=["pair"])


def endings(sim):
    return ["failed" if reason == "error" else "ok" for reason in sim.model_calls.finish_reason]


@handled
def test_an_outage_reaches_the_handler_and_both_attempts_are_logged(pair, make, server, tmp_path):
    server.outages = 1
    pair.kit.bare(make(pair), *TEXTS)
    bare, server.outages = server.take(), 1
    with played(make(pair)) as sim:
        assert server.take() == bare
        assert endings(sim) == ["failed", *["ok"] * len(SCRIPT)]
        asked = list(sim.model_calls.step)
        for step in asked[1:]:
            with sim.fork(at=step) as fork:
                finish(fork)
                assert (errors(fork), endings(fork)) == (errors(sim), endings(sim))
            assert server.take() == bare[asked.index(step) :]
        with Simulator.replay(reloaded(sim, tmp_path), agent=make(pair)) as replay:
            finish(replay)
            assert (errors(replay), replay.divergences, server.take()) == (errors(sim), [], [])


@handled
def test_a_failure_given_by_hand_reaches_the_handler(pair, make, server):
    with Simulator(make(pair)) as sim:
        sim.say(TEXTS[0])
        sim.answer(overloaded(pair))
        assert (sim.status, sim.error, server.take()) == ("paused", None, [])
        assert [(call.step, call.kind) for call in sim.pending] == [(2, "model")]
        finish(sim)
        assert list(sim.model_calls.source) == ["manual", *["real"] * len(SCRIPT)]


@handled
def test_when_the_handler_gives_up_the_last_attempt_is_pending_again(pair, make, server):
    server.outages = 2
    with Simulator(make(pair)) as sim:
        sim.run(TEXTS[0])
        assert (sim.status, [call.step for call in sim.pending]) == ("failed", [2])
        assert len(server.take()) == len(errors(sim)) == 2
        finish(sim)
        assert (len(server.take()), len(errors(sim))) == (len(SCRIPT), 2)
        assert sim.events[-1].text == SCRIPT[-1].text


def test_an_adk_callback_answers_for_a_failed_model(server, shop):
    pair, seen = Pair("adk-gemini", server, shop), []
    from google.adk.models import LlmResponse
    from google.genai.types import ModelContent

    def apologise(callback_context, llm_request, error):
        seen.append(error.code)
        return LlmResponse(content=ModelContent("Try again later."))

    server.outages = 1
    with Simulator(pair.agent(on_model_error_callback=apologise)) as sim:
        sim.run(TEXTS[0])
        assert (sim.status, sim.result, seen) == ("idle", "Try again later.", [503])
        with sim.fork() as fork:
            assert (fork.status, fork.result, seen) == ("idle", "Try again later.", [503, 503])
    assert len(server.take()) == 1


@pytest.mark.parametrize("by_hand", [False, True])
def test_livekits_fallback_is_inside_one_call(server, shop, by_hand):
    pair = Pair("livekit-chat", server, shop)
    from livekit.agents import APIConnectionError, llm

    with Simulator(pair.agent(llm.FallbackAdapter([pair.model(), pair.model()]))) as sim:
        sim.say(TEXTS[0])
        server.outages = int(not by_hand)
        sim.answer(APIConnectionError()) if by_hand else sim.step()
        assert [call.tool for call in sim.pending] == ["find_order", "count_stock"]
        finish(sim)
        assert (len(errors(sim)), len(sim.model_calls)) == (1, len(SCRIPT))


def test_a_failure_given_by_hand(kit):
    script, error = Script("Hello."), ConnectionError("no route")
    with Simulator(kit.agent(script)) as sim:
        sim.say("Hi.")
        sim.answer(error)
        assert (sim.status, sim.error, script.heard) == ("failed", error, [])
        sim.step()
        with sim.fork() as fork:
            for run in (sim, fork):
                assert (run.status, errors(run)) == ("idle", ["ConnectionError: no route"])
                assert run.events[-1].text == "Hello."


def test_a_call_that_was_pending_beside_a_failed_one_keeps_its_step():
    """Trying again runs the program afresh, and this time its second call is slow to come."""
    pytest.importorskip("openai")
    from tests.adapters.kits import sdk_openai as kit

    helper, delays = kit.agent(Script("Sunny.")), iter([0, 0.5])

    async def ask(city, delay):
        await asyncio.sleep(delay)
        try:
            return await kit.ask(helper, await kit.ask(helper, city))
        except TimeoutError:
            return "No answer."

    async def both(text):
        await kit.ask(helper, text)  # The client starts a thread on its first call only.
        return await asyncio.gather(ask("Oslo", 0), ask("Rome", next(delays)))

    with Simulator(adapt(both)) as sim:
        sim.say("Hi.")
        sim.step()
        sim.answer(ConnectionError("no route"), 2)
        assert (sim.status, [call.step for call in sim.pending]) == ("failed", [2])
        sim.step(2)
        assert [call.step for call in sim.pending] == [3, 4]
        assert sim.request(3).messages[-1]["content"] == "Rome"
        sim.run()
        assert (sim.status, sim.result) == ("idle", ["Sunny.", "Sunny."])
