"""A plain function in a simulator: its turns, tools, threads and console."""

import asyncio
import functools
import inspect
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import MockError, Simulator, StateError, UsageError, adapt, load
from tests.kit import WAIT, outputs, values, wait_until


def price(item: str, /, count: int = 1, *, currency: str = "EUR") -> str:
    """Look up a price."""
    return f"{count} {item} in {currency}"


TOOLS = {"price": price}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_function_is_called_for_each_message(simulate, is_async):
    async def later(text):
        return {"got": text}

    sim = simulate(later if is_async else lambda text: {"got": text})
    for text in ("one", "two"):
        sim.run(text)
        assert (sim.status, sim.result) == ("idle", {"got": text})


def chat():
    print("Welcome.", price("tea"))
    said = []
    while (text := input("> ")) != "quit":
        said.append(price(text))
    return said


async def achat():
    print("Welcome.", price("tea"))
    said = []
    while (text := await asyncio.to_thread(input, "> ")) != "quit":
        said.append(price(text))
    return said


@pytest.mark.parametrize("program", [chat, achat])
@pytest.mark.parametrize("start", ["run", "step"])
def test_input_is_the_users_turn(simulate, program, start, tmp_path, capsys):
    sim = simulate(agent := adapt(program, tools=[price]))
    assert (sim.status, sim.events) == ("idle", ())
    getattr(sim, start)()
    sim.run()
    assert (sim.status, values(sim), sim.events[0].turn) == ("idle", ["1 tea in EUR"], 0)
    sim.run("jam")
    sim.save(tmp_path / "run.jsonl")
    assert capsys.readouterr().out == sim.printed == "Welcome. 1 tea in EUR\n> \n> \n"
    with sim.fork() as fork:
        assert (capsys.readouterr().out, fork.printed) == ("", sim.printed)
        resumed = simulate.replay(load(tmp_path / "run.jsonl"), agent=agent)
        resumed.run()
        for run in (sim, fork, resumed):
            run.run("quit")
            assert run.result == ["1 jam in EUR"]
    assert load(tmp_path / "run.jsonl").printed == "Welcome. 1 tea in EUR\n> \n> \n"
    assert "… printed" in sim.styled.to_html()
    with pytest.raises(StateError, match="The program has ended"):
        sim.say("more")


def test_the_first_message_waits_for_the_first_input(simulate):
    sim = simulate(adapt(chat, tools=[price]))
    sim.run("jam")
    assert (sim.status, values(sim)) == ("idle", ["1 tea in EUR", "1 jam in EUR"])


@pytest.mark.parametrize(("code", "status"), [(None, "idle"), (0, "idle"), (2, "failed")])
def test_sys_exit(simulate, code, status):
    sim = simulate(lambda: sys.exit(code))
    sim.run()
    assert sim.status == status


def test_a_tool_is_held_by_name_or_through_a_dict_and_works_as_before_outside(simulate):
    code, signature = price.__code__, inspect.signature(price)
    sim = simulate(adapt(lambda text: [price(text), TOOLS["price"](text, 2)], tools=TOOLS))
    sim.mocks[price] = lambda item, count: f"mocked {count}"
    sim.say("tea")
    assert sim.pending[0].arguments == {"item": "tea", "count": 1, "currency": "EUR"}
    assert (price("jam", currency="NOK"), inspect.signature(price)) == ("1 jam in NOK", signature)
    with simulate(adapt(price, tools=[price])) as other:
        other.run("tea")
    sim.run()
    assert sim.result == ["mocked 1", "mocked 2"]
    sim.close()
    assert price.__code__ is code


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Till:
    def ring(self, item):
        return f"rang {item}"

    __call__ = ring


def test_methods_closures_and_decorated_functions(simulate):
    ours, other, total = Till(), Till(), 0

    @logged
    def add(amount):
        nonlocal total
        total += amount
        return total

    sim = simulate(adapt(lambda t: [ours.ring(t), other.ring(t), add(2)], tools=[ours.ring, add]))
    sim.run("tea")
    calls = [(e.tool, e.arguments) for e in sim.events if e.kind == "function_call"]
    assert calls == [("ring", {"item": "tea"}), ("add", {"amount": 2})]
    with sim.fork() as fork:
        assert (sim.result, fork.result, total) == (["rang tea", "rang tea", 2],) * 2 + (2,)


def test_a_tools_failure_is_raised_in_the_program_also_from_a_file(simulate, tmp_path):
    def main(text):
        try:
            return price(text)
        except KeyError as error:
            return f"caught {error}"

    sim = simulate(agent := adapt(main, tools=[price]))
    sim.mocks["price"] = KeyError("tea")
    sim.run("tea")
    sim.save(tmp_path / "run.jsonl")
    replay = simulate.replay(load(tmp_path / "run.jsonl"), agent=agent)
    replay.run()
    assert sim.result == replay.result == "caught 'tea'"


def test_what_a_skipped_tool_printed_is_in_the_fork_too(simulate, capsys):
    def noisy():
        print("inside")

    sim = simulate(adapt(lambda: (print("before"), noisy(), print("after")), tools=[noisy]))
    sim.run()
    with sim.fork() as fork:
        assert fork.printed == sim.printed == capsys.readouterr().out == "before\ninside\nafter\n"


def in_threads(text):
    threads = [threading.Thread(target=price, args=(item,)) for item in text.split()]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_a_pool(text):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(price, text.split()))


async def in_tasks(text):
    await asyncio.gather(*(asyncio.to_thread(price, item) for item in text.split()))


@pytest.mark.parametrize("program", [in_threads, in_a_pool, in_tasks])
def test_a_pause_shows_every_call_that_is_made_at_once(simulate, program):
    for _ in range(20):
        with simulate(adapt(program, tools=[price])) as sim:
            sim.say("a b c")
            assert sorted(call.arguments["item"] for call in sim.pending) == ["a", "b", "c"]
            sim.run()
            assert (sim.status, len(outputs(sim))) == ("idle", 3)


def test_a_call_that_comes_after_the_pause_is_pending_from_then_on(simulate):
    comes = threading.Event()

    def late():
        comes.wait(WAIT)
        return price("b")

    def main(text):
        with ThreadPoolExecutor(2) as pool:
            return [each.result() for each in (pool.submit(price, "a"), pool.submit(late))]

    sim = simulate(adapt(main, tools=[price]))
    sim.say("Go.")
    assert (sim.status, [call.arguments["item"] for call in sim.pending]) == ("paused", ["a"])
    comes.set()
    wait_until(sim, lambda: len(sim.pending) == 2)
    sim.run()
    assert sim.result == ["1 a in EUR", "1 b in EUR"]


def test_a_heartbeat_thread_is_waited_for_only_once(simulate, monkeypatch):
    def main(text):
        threading.Thread(target=over.wait, daemon=True).start()
        return [price(item) for item in "abc"]

    over, sim = threading.Event(), simulate(adapt(main, tools=[price]))
    sim.say("Go.")
    monkeypatch.setattr("agentsim.runtime.waiting.SETTLING_TIME", 1e6)
    for _ in "abc":
        sim.step()
    over.set()
    assert sim.status == "idle"


@pytest.fixture
def mixed(simulate, patient_pauses):
    """An async tool is pending, and a sync one blocks the loop that its body needs."""
    ran = []

    async def fetch():
        ran.append("fetch")
        await asyncio.sleep(0)
        return "fetched"

    async def main(text):
        async def look_up():
            return price("tea")

        return await asyncio.gather(fetch(), look_up())

    sim = simulate(adapt(main, tools=[fetch, price]))
    sim.say("Go.")
    assert [call.tool for call in sim.pending] == ["fetch", "price"]
    return sim, ran


@pytest.mark.parametrize("by", ["step", "run", "answer"])
def test_an_async_call_goes_on_after_the_sync_one_that_blocks_its_loop(mixed, by):
    sim, ran = mixed
    {
        "step": sim.step,
        "run": lambda: sim.run(until="price"),
        "answer": lambda: sim.answer("fetched"),
    }[by]()
    assert (sim.status, [call.tool for call in sim.pending], ran) == ("paused", ["price"], [])
    assert ("blocks the program's event loop" in repr(sim)) == (by == "step")
    sim.step()
    assert (sim.status, sim.result) == ("idle", ["fetched", "1 tea in EUR"])
    assert ran == ([] if by == "answer" else ["fetch"])


def test_a_call_that_is_stopped_while_it_is_held_up_does_not_run(mixed):
    sim, ran = mixed
    sim.step()
    sim.stop()
    assert [call.tool for call in sim.pending] == ["fetch", "price"]
    sim.step("price")
    sim.answer("by hand")
    assert (sim.result, ran) == (["by hand", "1 tea in EUR"], [])


def test_a_tool_in_a_thread_does_not_overtake_an_async_one(simulate, monkeypatch):
    """LiveKit, for one, sends its model the calls in the order in which they ended."""
    monkeypatch.setattr("agentsim.adapters.program.calls.POLL", WAIT)
    ended = []

    async def note():
        return "note"

    async def keep_the_loop_busy():
        while len(ended) < 2:
            time.sleep(0.005)  # This is load, and waits for nothing.
            await asyncio.sleep(0)

    async def end(call):
        ended.append(await call)

    async def both():
        ended.clear()
        await asyncio.gather(
            end(note()), end(asyncio.to_thread(price, "tea")), keep_the_loop_busy()
        )
        return list(ended)

    sim = simulate(adapt(lambda text: asyncio.run(both()), tools=[note, price]))
    sim.run("Go.")
    assert sim.result == asyncio.run(both()) == ["note", "1 tea in EUR"]


def test_a_pool_that_outlives_the_program_is_as_before(simulate):
    with ThreadPoolExecutor(1) as pool:
        sim = simulate(adapt(lambda text: pool.submit(price, text).result(), tools=[price]))
        sim.run("tea")
        assert (pool.submit(price, "jam").result(), len(outputs(sim))) == ("1 jam in EUR", 1)


@pytest.mark.parametrize("program", [in_threads, in_a_pool, in_tasks, chat, achat])
def test_closing_ends_its_threads(program):
    Simulator(price).close()
    before = set(threading.enumerate())
    with Simulator(adapt(program, tools=[price])) as sim:
        sim.say("a b")
        started = set(threading.enumerate()) - before
    for thread in started - {t for t in started if t.name == "agentsim-loop"}:
        thread.join(30)
        assert not thread.is_alive()


def test_a_tool_runs_in_the_programs_own_thread(simulate):
    def count():
        return made[0].execute("select 1").fetchone()[0]

    made = []
    sim = simulate(
        adapt(lambda: made.append(sqlite3.connect(":memory:")) or count(), tools=[count])
    )
    sim.run()
    assert sim.result == 1


def test_an_object_of_another_thread_gets_a_hint_and_a_short_traceback(simulate):
    connection = sqlite3.connect(":memory:")

    def main():
        connection.execute("select 1")

    sim = simulate(main)
    sim.run()
    connection.close()
    assert "check_same_thread=False" in sim.reason
    assert sim.events[-1].traceback.splitlines()[1].endswith("in main")
    assert sim.error.__traceback__.tb_frame.f_code is main.__code__


def test_an_error_of_ours_has_no_traceback_through_the_engine(simulate):
    with pytest.raises(StateError) as caught:
        simulate(price).step()
    assert len(caught.traceback) <= 3


def test_a_mistyped_mock_is_refused(simulate):
    sim = simulate(adapt(chat, tools=[price]))
    sim.mocks["prise"] = 1
    with pytest.raises(MockError, match="price"):
        sim.run()


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: adapt(lambda a, b: 0), "functools.partial"),
        (lambda: adapt(lambda: (yield)), "yields"),
        (lambda: adapt(chat, tools=[len]), "written in Python"),
        (lambda: adapt(chat, tools=price), "a list of functions"),
        (lambda: adapt(chat, deps=1), "no option 'deps' for a function"),
        (lambda: adapt(Till), "Give an instance"),
    ],
)
def test_what_cannot_be_stepped(make, says):
    with pytest.raises(UsageError, match=says):
        make()
