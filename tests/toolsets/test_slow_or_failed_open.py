"""Stopping and forking a run whose toolset is slow to open, or has failed to."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import Agent, Simulator, ToolsetError, call
from agentsim.runtime import session
from tests.kit import WAIT, kinds, scripted, values, wait_until
from tests.toolsets.parts import Gate, Probe, fails_once, once

COMMANDS = {
    "say": lambda sim: sim.say("go"),
    "run": lambda sim: sim.run("go"),
    "run until": lambda sim: sim.run("go", until="ping"),
}


@pytest.mark.parametrize("method", ["open", "get_tools"])
@pytest.mark.parametrize("command", COMMANDS)
def test_stop_ends_the_wait_and_the_turn_can_go_on_later(command, method, monkeypatch):
    monkeypatch.setattr(session, "CANCEL_GRACE", 0)
    slow = Gate()
    agent = Agent(once("ping"), tools=[Probe(**{method: slow})])
    with ThreadPoolExecutor() as pool, Simulator(agent) as sim:
        waiting = pool.submit(COMMANDS[command], sim)
        assert slow.reached.wait(WAIT)
        sim.stop()
        waiting.result(WAIT)
        assert sim.status == "running"
        slow.let_through()
        wait_until(sim, lambda: sim.status == "paused")
        assert kinds(sim) == ["message"]
        sim.run()
        assert (sim.status, values(sim)) == ("idle", [True])


def test_a_run_that_was_stopped_releases_nothing_when_the_toolset_then_opens():
    slow = Gate()
    agent = Agent(once("ping"), tools=[Probe(open=slow)])
    with ThreadPoolExecutor() as pool, Simulator(agent) as sim:
        running = pool.submit(sim.run, "go")
        assert slow.reached.wait(WAIT)
        sim.stop()
        slow.let_through()
        running.result(WAIT)
        wait_until(sim, lambda: sim.status != "running")
        assert (sim.status, kinds(sim)) == ("paused", ["message"])


def test_reset_leaves_a_slow_open_behind():
    slow = Gate()
    agent = Agent(once("ping"), tools=[Probe(open=slow)])
    with ThreadPoolExecutor() as pool, Simulator(agent) as sim:
        pool.submit(sim.say, "go")
        assert slow.reached.wait(WAIT)
        sim.reset()
        assert (sim.status, kinds(sim)) == ("idle", [])
        slow.let_through()


@pytest.mark.parametrize("at", [1, 2, 3, 4])
def test_a_fork_keeps_the_steps_of_a_run_whose_first_open_failed(at):
    def steps(run):
        return [(event.kind, event.step, event.turn) for event in run.events if not event.is_error]

    agent = scripted(call("ping"), "done", "again", tools=[Probe(open=fails_once("no route"))])
    with Simulator(agent) as sim:
        with pytest.raises(ToolsetError):
            sim.run("go")
        sim.run("again")
        with sim.fork(at) as fork, fork.fork() as second:
            for run in (sim, fork, second):
                if run is not sim:
                    run.run()
                run.run("more")
            assert steps(fork) == steps(second) == steps(sim)
