"""Programs with effects and state of their own, drawn by chance, and forked at each step."""

import contextlib
import itertools
import random
import sqlite3
import subprocess
import threading
import warnings
from collections import Counter
from pathlib import Path

import httpx
import pytest

from agentsim import DivergenceError, Simulator, StateError, adapt, load
from tests.forks.kit import loop, model_of
from tests.transport.kit import saved

FORKS = 250
"""For each seed."""


class Program:
    """Each effect has the name of its place in the program. `done()` counts them."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.folder, self.posts = Path(str(seed)), []
        self.folder.mkdir()
        self.calls = chance.choices(["add", "pay", "look"], k=chance.randint(1, 5))
        kinds = [None] * 9 + ["http"] * 6 + ["file", "sql", "process"]
        self.between = chance.choices(kinds, k=len(self.calls) + 2)
        self.in_tools = chance.choices(["http", "file", "sql"], k=len(self.calls))
        self.in_a_thread = chance.random() < 0.2
        self.shows, self.rerun = chance.choice(["print", "return"]), chance.random() < 0.5
        self.http = httpx.Client(transport=httpx.MockTransport(self._answer))
        self._sql("create table done (name)")

    def _answer(self, request):
        self.posts.append(request.content.decode())
        return httpx.Response(200, text=f"{self.posts[-1]} is done")

    def _sql(self, *statement):
        with contextlib.closing(sqlite3.connect(self.folder / "db")) as db, db:
            db.execute("pragma synchronous = off")
            return db.execute(*statement).fetchall()

    def effect(self, kind, name):
        if kind == "http":
            return self.http.post("http://127.0.0.1:9/do", content=name).text
        if kind == "file":
            with open(self.folder / "ledger", "a") as file:
                file.write(name + "\n")
        elif kind == "sql":
            self._sql("insert into done values (?)", [name])
        elif kind == "process":
            subprocess.run(f"echo {name} >> {self.folder}/ledger", shell=True, check=True)
        return kind

    def done(self):
        ledger = self.folder / "ledger"
        written = ledger.read_text().split() if ledger.exists() else []
        return Counter([*self.posts, *written, *(n for (n,) in self._sql("select * from done"))])

    def agent(self):
        state = threading.local()

        def add(n):
            state.cart.append(n)

        def pay(n):
            return self.effect(self.in_tools[n], f"tool{n}")

        def look(n):
            return n * n

        def policy(results, _):
            n = len(results)
            return (self.calls[n], {"n": n}) if n < len(self.calls) else " ".join(results)

        model = model_of(policy)

        def main(text):
            state.cart, places, got = [], itertools.count(), []

            def between():
                n = next(places)
                work = lambda: got.append(self.effect(self.between[n], f"code{n}"))  # noqa: E731
                thread = threading.Thread(target=work)
                (thread.start(), thread.join()) if self.in_a_thread and n == 0 else work()

            def ask(*request):
                between()
                return model(*request)

            said = loop(ask, text, {"add": add, "pay": pay, "look": look})
            if self.shows == "print":
                print(state.cart)
            between()
            return said, got, self.shows == "return" and state.cart

        return adapt(main, tools=[pay], rerun=[add] if self.rerun else [])

    def expected_after(self, step):
        """The effects of the code from `step` on. Model call n is step 2n + 1."""
        code = [f"code{n}" for n, kind in enumerate(self.between) if kind and 2 * n + 1 > step]
        tools = [f"tool{n}" for n, c in enumerate(self.calls) if c == "pay" and 2 * n + 2 >= step]
        return Counter(code + tools)


def outcomes_of(program):
    agent, end = program.agent(), 2 * len(program.calls) + 2
    with Simulator(agent, repeats=None) as sim:
        sim.run("Go.")
        assert program.done() == program.expected_after(0)
        recording = load(saved(sim))
        for step in range(1, end + 1):
            before = program.done()
            try:
                is_resumed = program.chance.random() < 0.3
                fork = (
                    Simulator.resume(recording, agent, at=step, repeats=None)
                    if is_resumed
                    else sim.fork(at=step)
                )
            except (StateError, DivergenceError) as refusal:
                assert program.done() == before
                yield justified(program, step, end, refusal)
                continue
            with fork:
                assert program.done() == before
                has_said_so = says_that_it_differs(fork)
                assert program.done() - before == program.expected_after(step + (step == end))
                assert fork.diff(sim).empty
                is_equal = (fork.result, fork.printed) == (sim.result, sim.printed)
                assert is_equal != has_said_so
            yield "equal" if is_equal else "lost state, seen at its end"


def says_that_it_differs(fork):
    """An effect after the fork's step has kept the control from the program's end."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            fork.run()
        except (RuntimeWarning, DivergenceError) as said:
            return "rerun=" in str(said)
    return False


def justified(program, step, end, refusal):
    if isinstance(refusal, DivergenceError):
        assert ("add" in program.calls, program.rerun) == (True, False)
        return "lost state"
    past = program.between if step == end else program.between[: (step + 1) // 2]
    assert set(past) - {None, "http"}
    return "an effect"


@pytest.mark.parametrize("seed", range(4))
def test_a_fork_repeats_no_effect_and_equals_its_parent_or_is_refused(seed):
    outcomes, seeds = Counter(), itertools.count(1000 * seed)
    while outcomes.total() < FORKS:
        outcomes.update(outcomes_of(Program(next(seeds))))
    print(outcomes)
    assert (outcomes["equal"] > FORKS / 3, len(outcomes)) == (True, 4)
