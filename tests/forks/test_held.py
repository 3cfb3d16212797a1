"""A tool is held by its name, and stays held."""

import functools
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

from agentsim import Simulator, adapt
from tests.forks.kit import loop, ran, refused, script
from tests.kit import WAIT, sources, values

REFUNDING = script(("refund", {}), "Done.")
sent = []


@pytest.fixture(autouse=True)
def nothing_is_sent_yet():
    sent.clear()


def refund():
    sent.append("refund")
    return "refunded"


def email(_=None):
    sent.append("email")
    return "sent"


class Desk:
    def pay_back(self):
        sent.append("refund")
        return "refunded"


def logged(function):
    @functools.wraps(function)
    def wrapper():
        return function()

    return wrapper


BY_KEY, DECORATED = {"refund": email}, {"refund": logged(refund)}
NAMED = {
    "a function": lambda text: loop(REFUNDING, text, {"refund": refund}),
    "a method": lambda text: loop(
        script(("pay_back", {}), "Done."), text, {"pay_back": Desk().pay_back}
    ),
    "a dict's key": lambda text: loop(REFUNDING, text, BY_KEY),
    "decorated": lambda text: loop(REFUNDING, text, DECORATED),
    "by globals()": lambda text: loop(REFUNDING, text, {"refund": globals()["refund"]}),
}


@pytest.mark.parametrize("name", NAMED)
def test_a_tool_that_is_not_listed_is_held(name):
    tool = "pay_back" if name == "a method" else "refund"
    with Simulator(NAMED[name], allow_real=False) as sim:
        sim.run("Go.")
        assert ([call.tool for call in sim.pending], sent) == ([tool], [])
        sim.allow_real = True
        sim.run()
        sim.fork().close()
        sim.rewind(at=2)
        sim.mocks[tool] = "mocked"
        sim.run()
        assert (values(sim), len(sent)) == (["mocked"], 1)


def test_a_tool_that_was_not_held_is_not_run_again():
    def main(text):
        return loop(script(("pay", {}), "Done."), text, {"pay": lambda: sent.append("pay")})

    with ran(main) as sim:
        with refused(r"'pay' \(step 2\) is not held.*test_held.py:\d+.*tools=.*allow_effects=True"):
            sim.fork()
        sim.fork(at=1).close()
        with refused("only what the model was told"):
            tools = {"pay": email}
            sim.fork(agent=lambda text: loop(script(), text, tools))
        assert sent == ["pay"]
        sim.allow_effects = True
        assert sim.fork().result == "Done."


def test_a_tool_that_the_model_makes_up_is_no_reason_to_refuse():
    ask = script(("made_up", {}), "Done.")
    with ran(lambda text: loop(ask, text, {"refund": refund})) as sim:
        assert sim.fork().result == "Done."


def notify():
    return f"It is {email()}."


@pytest.mark.parametrize("rerun", [False, True])
def test_a_mocked_tool_is_mocked_inside_another(rerun):
    with Simulator(adapt(lambda text: notify(), tools=[notify, email], rerun=rerun)) as sim:
        sim.mocks[email] = "mocked"
        sim.run("Go.")
        assert (sim.result, sources(sim)) == ("It is mocked.", ["mock", "real"])
        sim.mocks.clear()
        assert (sim.fork().result, sent) == (sim.result, [])
        sim.run("Again.")
        assert (sim.result, len(values(sim)), sent) == ("It is sent.", 3, ["email"])


def test_a_mock_may_call_the_tool_that_it_stands_for():
    with Simulator(adapt(lambda text: email(), tools=[email])) as sim:
        sim.mocks[email] = lambda: email() + " twice"
        sim.run("Go.")
        assert sim.result == "sent twice"


def with_a_callback(pool):
    got = []
    pool.apply_async(int, callback=lambda _: got.append(email())).wait()
    return got[0]


def when_done(pool):
    go_on, done, got = threading.Event(), threading.Event(), []
    future = pool.submit(go_on.wait, WAIT)
    future.add_done_callback(lambda _: (got.append(email()), done.set()))
    go_on.set()
    assert done.wait(WAIT)
    return got[0]


POOLS = {
    "apply": (ThreadPool, lambda pool: pool.apply(email, kwds={"_": 1})),
    "map": (ThreadPool, lambda pool: pool.map(email, [1, 2], 1)[1]),
    "map_async": (ThreadPool, lambda pool: pool.map_async(func=email, iterable=[1]).get()[0]),
    "starmap": (ThreadPool, lambda pool: pool.starmap(email, [(1,)])[0]),
    "imap": (ThreadPool, lambda pool: [*pool.imap(email, iter([1, 2]))][1]),
    "imap_unordered": (ThreadPool, lambda pool: [*pool.imap_unordered(email, [1])][-1]),
    "a callback": (ThreadPool, with_a_callback),
    "submit": (ThreadPoolExecutor, lambda pool: pool.submit(email).result()),
    "a future's callback": (ThreadPoolExecutor, when_done),
}


@pytest.mark.parametrize("name", POOLS)
def test_work_for_a_pool_that_was_made_earlier(name):
    kind, work = POOLS[name]
    with kind(1) as pool:
        assert work(pool) == "sent"
        sent.clear()
        with Simulator(adapt(lambda text: work(pool), tools=[email]), allow_real=False) as sim:
            sim.mocks[email] = "mocked"
            sim.run("Go.")
            assert (sim.result, sim.fork().result, sent) == ("mocked", "mocked", [])
            assert work(pool) == "sent"


def test_a_pool_outlives_a_run_that_is_closed():
    with ThreadPool(1) as pool:
        with Simulator(adapt(lambda text: pool.apply(email), tools=[email])) as sim:
            sim.say("Go.")
        assert (pool.apply_async(int).get(WAIT), sent) == (0, [])


@pytest.mark.parametrize("in_a_thread", [False, True])
def test_a_tool_stays_held_after_close_until_the_programs_code_has_ended(in_a_thread, monkeypatch):
    unwinding = WAIT if in_a_thread else 0
    monkeypatch.setattr("agentsim.adapters.program.conversation._UNWINDING", unwinding)
    go_on, threads = threading.Event(), queue.Queue()

    def refund():
        sent.append("refund")
        return "refunded"

    code = refund.__code__

    def later():
        threads.put(threading.current_thread())
        assert go_on.wait(WAIT)
        refund()

    def main(text):
        if in_a_thread:
            threading.Timer(0, later).start()
            return email()
        try:
            return email()
        finally:
            later()

    with Simulator(adapt(main, tools=[email, refund]), allow_real=False) as sim:
        sim.say("Go.")
    assert refund() == "refunded"
    go_on.set()
    threads.get(timeout=WAIT).join(WAIT)
    assert (sent, refund.__code__ is code) == (["refund"], True)
