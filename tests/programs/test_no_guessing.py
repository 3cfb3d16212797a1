"""What a program does with its failures and its threads is the same as with no simulator."""

import asyncio
import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from agentsim import Simulator, adapt, load
from tests.kit import WAIT

URL = "http://127.0.0.1:9/v1/chat/completions"
BODY = {"model": "m", "messages": [{"role": "user", "content": "Write a slogan."}]}


def counting_model():
    numbers = itertools.count(1)

    def handle(request):
        message = {"role": "assistant", "content": f"slogan {next(numbers)}"}
        return httpx.Response(
            200, json={"choices": [{"message": message, "finish_reason": "stop"}]}
        )

    return httpx.MockTransport(handle)


def text_of(response):
    return response.json()["choices"][0]["message"]["content"]


def test_a_context_manager_gets_a_models_failure(simulate):
    def refuse(request):
        raise httpx.ConnectError("refused")

    def main(text):
        with contextlib.suppress(httpx.ConnectError):
            return text_of(httpx.Client(transport=httpx.MockTransport(refuse)).post(URL, json=BODY))
        return "fallback"

    sim = simulate(main)
    sim.run("Go.")
    assert (sim.status, sim.result, simulate.add(sim.fork()).result) == ("idle", *["fallback"] * 2)


def in_threads(order, work):
    def main(text):
        has_started = {name: threading.Event() for name in order}

        def serve(name):
            if name != order[0]:
                assert has_started[order[0]].wait(WAIT)
                threading.Event().wait(0.05)  # The test holds for any order. This varies it.
            has_started[name].set()
            return work()

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(serve, ["ann", "bob"]))

    return main


def in_tasks(order, work):
    async def serve(name):
        await asyncio.sleep(0.05 * order.index(name))
        return await asyncio.to_thread(work)

    async def main(text):
        return await asyncio.gather(serve("ann"), serve("bob"))

    return main


@pytest.mark.parametrize("side_by_side", [in_threads, in_tasks])
@pytest.mark.parametrize("kind", ["model", "tool"])
def test_calls_that_look_alike_each_get_their_own_answer(simulate, tmp_path, side_by_side, kind):
    client, numbers = httpx.Client(transport=counting_model()), itertools.count(1)

    def next_ticket():
        return next(numbers)

    def work():
        return text_of(client.post(URL, json=BODY)) if kind == "model" else next_ticket()

    order = ["ann", "bob"]
    sim = simulate(program := adapt(side_by_side(order, work), tools=[next_ticket]))
    sim.run("Go.")
    sim.save(path := tmp_path / "run.jsonl")
    order.reverse()
    assert len(set(sim.result)) == 2
    assert simulate.add(sim.fork()).result == sim.result
    assert simulate.add(Simulator.resume(load(path), program)).result == sim.result


@pytest.mark.parametrize("is_async", [False, True])
def test_a_sync_tool_that_is_stopped_does_not_run_twice(simulate, is_async):
    entered, may_end, payments = threading.Event(), threading.Event(), []

    def pay():
        payments.append(1)
        entered.set()
        assert may_end.wait(WAIT)
        return "paid"

    async def main(text):
        return pay()

    sim = simulate(adapt(main if is_async else lambda text: pay(), tools=[pay]))
    sim.say("Go.")
    sim.step(timeout=0)
    assert entered.wait(WAIT)
    sim.stop()
    may_end.set()
    sim.run()
    assert (sim.status, sim.result, payments) == ("idle", "paid", [1])
