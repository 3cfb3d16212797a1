"""Any order of commands keeps the promises: no hang, one outcome a call, no leak of any kind."""

import asyncio
import contextlib
import contextvars
import sys
import threading
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from agentsim import Agent, Simulator, StateError, Toolset, call, mock_tools
from agentsim.runtime.loop import loop_thread
from tests.kit import interrupted_at, outputs, threads_left

SCOPES = ["context", "a", "b", "simulator"]
pick = st.integers(0, 1000)
released_with = contextvars.ContextVar("released_with")


async def tasks():
    return asyncio.all_tasks() - {asyncio.current_task()}


class Tools(Toolset):
    def __init__(self):
        self.opens = self.closes = 0
        self.mistakes = []
        self.hangs = False
        self._tools = [self.lookup, self.work]

    async def open(self):
        self.opens += 1

    async def close(self):
        self.closes += 1

    async def get_tools(self):
        return self._tools

    def lookup(self, n: int):
        if released_with.get() != "real":
            self.mistakes.append("the body of a mocked tool ran")
        return "real"

    async def work(self, n: int):
        if self.hangs:
            await asyncio.Event().wait()
        if self.opens == self.closes:
            self.mistakes.append("the toolset was closed under a call")
        raise ValueError(n)


def agent_with(tools):
    async def helper(chat):
        return "helped" if chat.position else [call("lookup", n=0), call("work", n=0)]

    async def root(chat):
        n = chat.position
        batch = [call("helper", request="a"), call("lookup", n=n), call("helper", request="b")]
        return [batch, call("work", n=n), [call("lookup", n=1)] * (3 + n), "done"][n % 4]

    return Agent(root, tools=[tools, Agent(helper, tools=[tools], name="helper").as_tool()])


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.before = loop_thread().block(tasks()), set(threading.enumerate())
        self.tools = Tools()
        self.sims = [Simulator(agent_with(self.tools))]
        self.on = [set()]

    def choose(self, number):
        index = number % len(self.sims)
        return self.sims[index], self.on[index]

    def release(self, number, cell, action):
        """Do `action` through a cell, and check that each output is that of the winning scope."""
        sim, on = self.choose(number)
        winner = next((s for s in ("context", cell, "simulator") if s in on), "real")
        seen = len(outputs(sim))

        def act():
            released_with.set(winner)
            with mock_tools(Agent, {"lookup": "context"} if "context" in on else {}):
                action(sim.cell(cell) if cell else sim)

        if sim.status == "closed" or (sim.status != "paused" and action.__name__ == "one"):
            with contextlib.suppress(StateError):
                contextvars.Context().run(act)
            assert len(outputs(sim)) == seen
            return
        contextvars.Context().run(act)
        for event in outputs(sim)[seen:]:
            assert (
                event.tool != "lookup"
                or event.source in ("guard", "manual")
                or event.output == winner
            )

    @rule(number=pick)
    def say(self, number):
        sim, _ = self.choose(number)
        if sim.status in ("idle", "aborted"):
            sim.say("go")
            assert sim.status == "paused"

    @rule(number=pick, cell=st.sampled_from([None, "a", "b"]), which=pick)
    def step(self, number, cell, which):
        def one(view):
            view.step(view.pending[which % len(view.pending)] if view.pending else None)

        self.release(number, cell, one)

    @rule(number=pick, cell=st.sampled_from([None, "a", "b"]), steps=st.integers(1, 30))
    def run(self, number, cell, steps):
        def many(view):
            view.run("go" if view.status in ("idle", "aborted") else None, max_steps=steps)

        self.release(number, cell, many)

    @rule(number=pick, which=pick)
    def answer(self, number, which):
        sim, _ = self.choose(number)
        if pending := sim.pending:
            sim.answer("by hand", pending[which % len(pending)])

    @rule(number=pick, scope=st.sampled_from(SCOPES))
    def toggle(self, number, scope):
        sim, on = self.choose(number)
        on ^= {scope}
        if scope != "context":
            mocks = sim.mocks if scope == "simulator" else sim.cell(scope).mocks
            mocks.update(lookup=scope) if scope in on else mocks.pop("lookup")

    @precondition(lambda self: len(self.sims) < 5)
    @rule(number=pick, step=st.none() | pick)
    def fork(self, number, step):
        sim, on = self.choose(number)
        fork = sim.fork(at=self.a_step(sim, step))
        assert step is not None or fork.diff(sim).empty
        self.sims.append(fork)
        self.on.append(set(on))

    @rule(number=pick, step=pick, branch=pick)
    def rewind(self, number, step, branch):
        sim, _ = self.choose(number)
        if sim.status != "closed":
            source = [None, *sim.branches][branch % (len(sim.branches) + 1)]
            sim.rewind(at=self.a_step(source or sim, step), branch=source)

    def a_step(self, run, number):
        events = run.events
        return events[number % len(events)].step if events and number is not None else None

    @rule(number=pick, close=st.booleans())
    def interrupt(self, number, close):
        sim, _ = self.choose(number)
        work = [c for c in sim.pending if c.tool == "work" and c.repeat is None]
        if work:
            self.tools.hangs = True
            sim.step(work[0], timeout=0)
            assert sim.status == "running"
            sim.close() if close else sim.stop()
            self.tools.hangs = False
            assert close or work[0] in sim.pending

    @precondition(lambda self: sys.gettrace() is None)
    @rule(number=pick, line=st.integers(0, 150), command=st.sampled_from(["step", "run", "rewind"]))
    def ctrl_c(self, number, line, command):
        sim, on = self.choose(number)
        if sim.status == "paused":
            context = contextvars.Context()
            context.run(released_with.set, "simulator" if "simulator" in on else "real")
            with contextlib.suppress(KeyboardInterrupt), interrupted_at(line):
                context.run(getattr(sim, command))
            sim.stop()  # The command may have been handed over already.

    @precondition(lambda self: len(self.sims) > 1)
    @rule(number=pick)
    def close(self, number):
        self.choose(number)[0].close()

    @invariant()
    def the_logs_are_whole(self):
        assert self.tools.mistakes == []
        for sim in self.sims:
            assert sim.status in ("idle", "paused", "aborted", "closed")
            assert bool(sim.pending) == (sim.status == "paused")
            asked = Counter(e.step for e in sim.events if e.kind == "function_call")
            answered = Counter(event.step for event in outputs(sim))
            assert set(asked.values()) <= {1}
            assert answered <= asked
            assert sim.status in ("paused", "closed") or answered == asked

    def teardown(self):
        for sim in self.sims:
            sim.close()
        assert self.tools.opens == self.tools.closes
        assert loop_thread().block(tasks()) <= self.before[0]
        assert threads_left(self.before[1]) == []


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=100, stateful_step_count=40)
