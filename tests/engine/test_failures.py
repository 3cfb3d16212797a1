import asyncio
import gc
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import Agent, Simulator, StateError, Toolset, call, load
from agentsim.runtime.loop import loop_thread
from tests.kit import WAIT, Latch, counted, kinds, of_kind, outputs, scripted, values


def flaky_model(failures):
    def model(chat):
        if failures:
            raise failures.pop()
        return "done"

    return model


def test_a_model_that_raises_can_be_retried(either_runner, caplog):
    sim = either_runner(Agent(flaky_model([ConnectionError("down")])))
    sim.run("go")
    assert (sim.status, sim.reason) == ("failed", "ConnectionError: down")
    assert isinstance(sim.error, ConnectionError)
    assert "ConnectionError: down" in caplog.text
    assert [(c.step, c.kind) for c in sim.pending] == [(1, "model")]
    assert "raise failures.pop()" in sim.events[-1].traceback
    sim.step()
    assert (sim.status, sim.error, kinds(sim)) == ("idle", None, ["message", "error", "message"])


def test_after_a_failure_the_user_can_say_something_else(simulate):
    sim = simulate(Agent(flaky_model([ValueError("too long")])))
    sim.run("one")
    sim.run("two")
    assert (sim.status, sim.events[-1].turn) == ("idle", 2)
    with sim.fork() as fork:
        assert (fork.status, fork.diff(sim).empty) == ("idle", True)


@pytest.mark.parametrize(
    ("agent", "says"), [(Agent(lambda chat: None), "not NoneType"), (scripted(), "run out")]
)
def test_a_model_with_no_reply_fails_clearly(simulate, agent, says):
    sim = simulate(agent)
    sim.run("go")
    assert sim.status == "failed"
    assert says in sim.reason


@pytest.mark.usefixtures("interruptible")
@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("command", ["step", "run"])
def test_an_interrupt_cancels_the_call_and_leaves_it_pending(either_runner, command):
    latch = Latch()
    sim = either_runner(scripted(call("slow"), "done", tools=[latch.tool]))
    sim.run("go", until="slow")

    def interrupt():
        assert latch.started.wait(WAIT)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        pool.submit(interrupt)
        getattr(sim, command)()
    assert (latch.cancelled, sim.status, sim.pending[0].tool) == (True, "paused", "slow")
    latch.finish()
    sim.run()
    assert (sim.status, values(sim)) == ("idle", ["finished"])


def test_an_interrupt_inside_a_tool_is_an_interrupt(either_runner):
    def interrupted():
        raise KeyboardInterrupt

    sim = either_runner(scripted(call("interrupted"), "done", tools=[interrupted]))
    with pytest.raises(KeyboardInterrupt):
        sim.run("go")
    sim.answer("by hand")
    sim.run()
    assert (sim.status, values(sim)) == ("idle", ["by hand"])


def test_cancelling_an_await_cancels_the_call(simulate):
    latch = Latch()
    sim = simulate(scripted(call("slow"), "done", tools=[latch.tool]))

    async def main():
        task = asyncio.create_task(sim.arun("go"))
        await asyncio.to_thread(latch.started.wait, WAIT)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main())
    assert (latch.cancelled, sim.status, outputs(sim)) == (True, "paused", [])


@pytest.mark.parametrize(("command", "status"), [("stop", "paused"), ("close", "closed")])
def test_another_thread_can_end_a_run_that_is_stuck_in_a_sync_tool(simulate, command, status):
    started, let_go = threading.Event(), threading.Event()

    def stuck():
        started.set()
        let_go.wait(WAIT)

    sim = simulate(scripted(call("stuck"), "done", tools=[stuck]))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sim.run, "go")
        assert started.wait(WAIT)
        getattr(sim, command)()
        running.result(WAIT)
    let_go.set()
    assert (sim.status, kinds(sim)) == (status, ["message", "function_call", "error"])


def test_an_endless_run_that_never_waits_lets_others_through(simulate):
    going = threading.Event()

    async def model(chat):
        going.set()
        return call("lookup", n=chat.position)

    endless, other = simulate(Agent(model, tools=[counted()[0]])), simulate(scripted("hello"))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(endless.run, "go", max_steps=None)
        assert going.wait(WAIT)
        other.run("hi")
        endless.stop()
        running.result(WAIT)
    assert (other.status, endless.status) == ("idle", "paused")


def test_a_tool_that_never_returns_does_not_keep_the_process_alive():
    script = """
import threading
from agentsim import Agent, ScriptedModel, Simulator, call
def f():
    threading.Event().wait()
sim = Simulator(Agent(ScriptedModel([call("f")]), tools=[f]))
sim.run("go", until="f")
sim.step(timeout=0.01)
print(sim.status)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=WAIT
    )
    assert (done.stdout, done.stderr, done.returncode) == ("running\n", "", 0)


@pytest.mark.parametrize("kind", ["sync", "async", "await"])
def test_a_tool_that_drives_its_own_simulator_gets_an_error(either_runner, kind):
    def sync():
        sim.step()

    async def asynchronous():
        sim.run()

    async def awaiting():
        await sim.arun()

    function = {"sync": sync, "async": asynchronous, "await": awaiting}[kind]
    sim = either_runner(scripted(call(function.__name__), "done", tools=[function]))
    sim.run("go")
    assert sim.status == "idle"
    assert "cannot drive the simulator that is running it" in values(sim)[0]


def test_a_tool_may_read_its_simulator_and_drive_another(simulate):
    def sync():
        with Simulator(scripted("inner")) as inner:
            inner.run("hi")
        return [inner.events[-1].text, sim.status]

    async def awaiting():
        async with Simulator(scripted("inner")) as inner:
            await inner.arun("hi")
            with pytest.raises(StateError, match="Await"):
                inner.run()
        return inner.events[-1].text

    sim = simulate(scripted(call("sync"), call("awaiting"), "done", tools=[sync, awaiting]))
    sim.run("go")
    assert values(sim) == [["inner", "running"], "inner"]


def test_steps_from_many_threads_release_each_call_once(simulate):
    lookup, runs = counted()
    batches = [[call("lookup", n=3 * i + j) for j in range(3)] for i in range(40)]
    sim = simulate(scripted(*batches, "done", tools=[lookup]), repeats=None)
    sim.say("go")

    def drive(worker):
        while sim.status != "idle":
            try:
                sim.step() if worker % 2 else sim.run(max_steps=2)
            except StateError:  # another thread took the last call
                assert sim.status == "idle"

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(drive, range(6)))
    assert sorted(arguments["n"] for arguments in runs) == list(range(120))
    assert sorted(e.step for e in outputs(sim)) == [e.step for e in of_kind(sim, "function_call")]


def test_a_result_of_50_mb_is_kept_whole_and_shown_short(simulate, tmp_path):
    big = "x" * 50_000_000
    sim = simulate(scripted(call("lookup"), "done", tools=[counted(result={"text": big})[0]]))
    sim.run("go")
    assert len(sim.styled.to_html()) < 20_000
    sim.save(tmp_path / "run.jsonl")
    assert values(load(tmp_path / "run.jsonl"))[0]["text"] == big


def test_a_thousand_dropped_simulators_leave_nothing_behind():
    closed = threading.Event()

    class Shared(Toolset):
        async def get_tools(self):
            return tools

        async def close(self):
            closed.set()

    async def tasks():
        return asyncio.all_tasks() - {asyncio.current_task()}

    tools, before = [counted()[0]], loop_thread().block(tasks())
    agent = scripted(call("lookup"), "done", tools=[Shared()])
    sims = [Simulator(agent) for _ in range(1000)]
    for sim in sims:
        sim.cell("a", mocks={"lookup": 1}).run("go", until="lookup")
    started = loop_thread().block(tasks()) - before
    assert len(started) > 1000
    assert not closed.is_set()
    del sims, sim
    gc.collect()
    assert closed.wait(WAIT)
    assert loop_thread().block(asyncio.wait(started, timeout=WAIT))[1] == set()


def test_an_object_of_another_loop_gets_advice(simulate):
    loop = asyncio.new_event_loop()
    foreign = loop.create_future()

    async def wait():
        await foreign

    sim = simulate(scripted(call("wait"), "done", tools=[wait]))
    sim.run("go")
    loop.close()
    assert 'runner="nested"' in values(sim)[0]


def test_cancelling_a_command_that_only_waits_leaves_anothers_call_alone(simulate):
    latch = Latch()
    sim = simulate(scripted(call("slow"), "done", tools=[latch.tool]))

    async def main():
        running = asyncio.create_task(sim.arun("go"))
        await asyncio.to_thread(latch.started.wait, WAIT)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sim.astep(), 0.05)
        latch.finish()
        await running

    asyncio.run(main())
    assert (latch.cancelled, values(sim)) == (False, ["finished"])


def test_a_handoff_in_an_abandoned_turn_still_happens(simulate):
    broken = Agent(flaky_model([OSError()]), name="broken")
    other = scripted(call("lookup"), "done", tools=[counted()[0]], name="other")
    batch = [call("transfer_to_other"), call("broken", request="x")]
    sim = simulate(scripted(batch, tools=[broken.as_tool()], handoffs=[other]))
    sim.run("one")
    sim.run("two")
    assert (sim.status, sim.events[-1].agent) == ("idle", "other")
