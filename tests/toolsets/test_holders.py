"""A toolset opens once and closes once, after its last holder."""

import asyncio
import contextlib
import copy
import dataclasses
import gc
import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import Agent, Simulator, StateError, Toolset, ToolsetError, UsageError
from agentsim.agents import toolsets
from tests.kit import WAIT, outputs
from tests.toolsets.parts import Gate, Probe, fails_once, once

RUNNERS = ["thread", "nested"]
ONCE = ["open", "close"]


def simulator(*tools, runner="thread"):
    return Simulator(Agent(once("ping"), tools=tools), runner=runner)


def used(toolset, runner="thread"):
    sim = simulator(toolset, runner=runner)
    sim.run("go")
    assert sim.status == "idle"
    return sim


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as executor:
        yield executor


@pytest.mark.parametrize("runner", RUNNERS)
def test_it_opens_on_first_use_and_again_on_later_use(runner):
    probe = Probe()
    simulator(probe, runner=runner).close()
    assert probe.history == []
    for uses in (1, 2):
        with used(probe, runner) as sim:
            assert outputs(sim)[0].output is True
        sim.close()
        assert probe.history == ONCE * uses
    assert probe.tasks[0] is probe.tasks[1]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("runners", list(itertools.product(RUNNERS, repeat=2)))
def test_it_closes_after_the_last_holder_in_any_order(runners, order):
    probe = Probe()
    holders = [used(probe, runner) for runner in runners] + [contextlib.ExitStack()]
    holders[-1].enter_context(probe)
    for index in order:
        assert probe.history == ["open"]
        holders[index].close()
    assert probe.history == ONCE
    assert probe.tasks[0] is probe.tasks[1]


@pytest.mark.parametrize("runner", RUNNERS)
def test_with_keeps_it_open_between_simulators_whose_tools_run_where_it_opened(runner):
    with Probe() as probe, probe:
        for _ in range(2):
            with used(probe, runner) as sim:
                assert outputs(sim)[0].output is True
        assert probe.history == ["open"]
    assert probe.history == ONCE


@pytest.mark.parametrize("runner", RUNNERS)
def test_async_with_holds_it_and_lets_go_after_an_exception(runner):
    probe = Probe()

    async def main():
        async with probe:
            async with simulator(probe, runner=runner) as sim:
                await sim.arun("go")
            raise KeyError(outputs(sim)[0].output, *probe.history)

    with pytest.raises(KeyError, match="True, 'open'"):
        asyncio.run(main())
    assert probe.history == ONCE


def test_a_toolset_that_opens_nothing_runs_on_its_simulators_loop():
    class Plain(Toolset):
        async def get_tools(self):
            async def ping():
                return threading.current_thread().name

            return [ping]

    with Plain() as plain, used(plain, "nested") as sim:
        assert outputs(sim)[0].output == threading.current_thread().name


def test_closing_does_not_wait_for_a_home_loop_that_is_waiting_for_it():
    probe = Probe()

    async def cell():
        nested = simulator(probe, runner="nested")
        await nested.arun("go")
        threaded = used(probe)
        await nested.aclose()
        threaded.close()
        assert probe.history == ["open"]
        assert await asyncio.to_thread(probe.closed.wait, WAIT)

    asyncio.run(cell())
    assert probe.history == ONCE


def test_it_opens_again_after_its_loop_has_ended():
    probe, kept = Probe(), []

    async def main():
        kept.append(simulator(probe, runner="nested"))
        await kept[0].arun("go")

    with asyncio.Runner() as runner:  # Once nest-asyncio is applied, asyncio.run ends no loop.
        runner.run(main())
    used(probe).close()
    assert probe.history == ONCE * 2


def test_a_fork_is_a_holder_and_a_rewind_is_no_new_one():
    probe = Probe()
    sim = used(probe)
    sim.rewind(before="ping")
    fork = sim.fork()
    sim.reset()
    sim.close()
    fork.run()
    assert (probe.history, outputs(fork)[0].output) == (["open"], True)
    fork.close()
    assert probe.history == ONCE
    fork.fork().close()
    assert probe.history == ONCE * 2


def test_a_dropped_simulator_lets_go():
    probe = Probe()
    sim = simulator(probe)
    sim.run("go", until="ping")
    del sim
    gc.collect()
    assert probe.closed.wait(WAIT)
    assert probe.history == ONCE


def test_what_is_still_held_at_exit_is_closed():
    program = """
import os
from agentsim import Agent, Simulator, Toolset
class Loud(Toolset):
    async def get_tools(self): return []
    async def close(self): os.write(1, b"closed\\n")  # in one piece, as two threads close
sims = [Simulator(Agent(lambda chat: "", tools=[Loud()]), runner=r) for r in ("thread", "nested")]
for sim in sims: sim.run("go")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("closed\nclosed\n", "")


def test_a_sync_call_holds_it_until_its_thread_ends(caplog):
    started, finish = threading.Event(), threading.Event()

    class Blocking(Probe):
        async def get_tools(self):
            def ping():
                started.set()
                finish.wait(WAIT)

            return [ping]

    probe = Blocking(close=fails_once("stuck"))
    with simulator(probe) as sim:
        sim.run("go", until="ping")
        sim.step(timeout=0)
        assert started.wait(WAIT)
    assert probe.history == ["open"]
    finish.set()
    assert probe.closed.wait(WAIT)
    used(probe).close()
    assert "Cannot close the toolset Blocking: OSError: stuck" in caplog.text


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(("method", "says"), [("open", "open"), ("get_tools", "list the tools of")])
def test_a_failure_names_the_toolset_and_the_next_turn_tries_again(runner, method, says):
    probe = Probe(**{method: fails_once("no route")})
    with simulator(probe, runner=runner) as sim:
        with pytest.raises(ToolsetError, match=f"Cannot {says} the toolset Probe: .*no route"):
            sim.run("go")
        assert sim.status == "failed"
        sim.run("again")
        assert outputs(sim)[0].output is True
    assert probe.history == ONCE


def test_with_holds_nothing_when_open_fails():
    probe = Probe(open=fails_once("no route"))
    with pytest.raises(ToolsetError, match="no route"), probe:
        pass
    used(probe).close()
    assert probe.history == ONCE


def test_a_failing_close_is_raised_and_the_other_toolsets_still_close():
    class Empty(Probe):
        async def get_tools(self):
            return []

    first, broken, last = Empty(), Probe(close=fails_once("stuck")), Empty()
    sim = simulator(first, broken, last)
    sim.run("go")
    with pytest.raises(ToolsetError, match="Cannot close the toolset Probe: OSError: stuck"):
        sim.close()
    assert (sim.status, first.history, last.history) == ("closed", ONCE, ONCE)
    used(broken).close()
    assert broken.history == ONCE * 2


def test_the_simulator_that_began_a_slow_open_may_leave_it_to_another(pool):
    opening = Gate()
    probe = Probe(open=opening)
    first = simulator(probe)
    saying = pool.submit(first.say, "go")
    assert opening.reached.wait(WAIT)

    async def second():
        entering = asyncio.create_task(probe.__aenter__())
        await asyncio.sleep(0)
        await first.aclose()
        opening.let_through()
        await entering
        await probe.__aexit__()

    asyncio.run(second())
    saying.result(WAIT)
    assert (probe.history, opening.cancelled.is_set()) == (ONCE, False)


def test_an_open_that_nobody_waits_for_is_cancelled_and_later_toolsets_stay_shut(pool, monkeypatch):
    monkeypatch.setattr(toolsets, "_OPEN_GRACE", 0)
    opening = Gate()
    probe, later = Probe(open=opening), Probe()
    sim = simulator(probe, later)
    running = pool.submit(sim.run, "go", until="ping")
    assert opening.reached.wait(WAIT)
    sim.close()
    assert isinstance(running.exception(WAIT), ToolsetError | StateError)
    assert opening.cancelled.is_set()
    assert probe.history == later.history == []


def test_closing_cancels_a_slow_listing(pool):
    listing = Gate()
    probe = Probe(get_tools=listing)
    with simulator(probe) as sim:
        pool.submit(sim.say, "go")
        assert listing.reached.wait(WAIT)
    assert (probe.history, listing.cancelled.is_set()) == (ONCE, True)


def test_it_never_opens_while_it_is_still_closing(monkeypatch):
    closing = Gate()
    probe = Probe(close=closing)
    with monkeypatch.context() as patch:
        patch.setattr(toolsets, "_CLOSE_WAIT", 0.01)
        used(probe).close()
        for _ in range(2):
            with pytest.raises(ToolsetError, match="still closing"), probe:
                pass
    assert probe.history == ["open"]
    closing.let_through()
    used(probe).close()
    assert probe.history == ONCE * 2


def test_mocks_apply_to_tools_that_are_new_objects_each_time():
    with simulator(Probe()) as sim:
        sim.mocks["ping"] = "mocked"
        sim.run("go")
        assert [(e.output, e.source) for e in outputs(sim)] == [("mocked", "mock")]


def test_two_tools_with_one_name_are_an_error_that_names_both_sources():
    def ping(): ...

    for other, source in ((ping, "the function .*ping"), (Probe(), "the toolset Probe")):
        both = rf"{source} \(tools\[0\]\).*the toolset Probe \(tools\[1\]\)"
        with simulator(other, Probe()) as sim, pytest.raises(UsageError, match=both):
            sim.run("go")


@pytest.mark.parametrize(
    ("listed", "says"), [(None, "must return a list"), ([Probe()], "lists another toolset")]
)
def test_a_wrong_listing_is_a_clear_error(listed, says):
    class Wrong(Toolset):
        async def get_tools(self):
            return listed

    with simulator(Wrong()) as sim, pytest.raises(ToolsetError, match=says):
        sim.run("go")


def test_a_subclass_may_be_frozen_and_sync_and_its_copy_has_its_own_holders():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Toolset):
        history: list

        def open(self):
            self.history.append("open")

        def get_tools(self):
            return []

    with Frozen([]) as frozen, copy.copy(frozen):
        assert frozen.history == ["open", "open"]
