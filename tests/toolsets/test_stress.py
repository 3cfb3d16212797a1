"""100 simulators on one toolset, with random closes, cancels and failures."""

import asyncio
import random
import threading

import psutil
import pytest

from agentsim import Simulator
from agentsim.demos import StandInToolset
from tests.kit import WAIT, outputs, threads_left
from tests.toolsets.parts import loop_tasks, problems, start_job, unfinished, worker
from tests.toolsets.rig import survivors

FATES = ("finish", "close", "stop", "cancel", "fail", "rewind")


class Crowd:
    """Each simulator has a thread of its own, so the order of events is up to the machine."""

    def __init__(self, toolset, wait_for, finish):
        self.agent, self.wait_for, self.finish = worker(toolset), wait_for, finish
        self.results = {}

    def play(self, seed, wave_sizes):
        """Between two waves nobody holds the toolset. Returns how many waves there were."""
        chance, jobs, waves = random.Random(seed), [f"job{n}" for n in range(100)], 0
        while jobs:
            size = chance.choice(wave_sizes)
            wave, jobs, waves = jobs[:size], jobs[size:], waves + 1
            together = threading.Barrier(len(wave), timeout=WAIT)
            threads = [
                threading.Thread(target=self.live, args=(job, chance.choice(FATES), together))
                for job in wave
            ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        return waves

    def live(self, job, fate, together):
        with Simulator(self.agent) as sim:
            if fate == "cancel":
                sim.run(job, until="work")
                with asyncio.Runner() as runner:  # A patched asyncio.run would leave its threads.
                    runner.run(self.cancel_run(sim, job, together))
            else:
                start_job(sim, job)
                self.wait_for(job)
                together.wait()
            if fate in ("stop", "fail"):
                sim.stop()
            if fate == "rewind":
                sim.rewind(before="work")
            if fate == "fail":
                sim.mocks["work"] = OSError("planned")
            elif fate in ("stop", "cancel", "rewind"):
                sim.edit({"job": (job_now := f"{job} again")})
                sim.step(timeout=0)
                self.wait_for(job_now)
                self.finish(job_now)
            elif fate == "finish":
                self.finish(job)
            if fate != "close":
                sim.run()
        self.results[job] = fate, [event.output for event in outputs(sim)], problems(sim)

    async def cancel_run(self, sim, job, together):
        running = asyncio.create_task(sim.arun())
        await asyncio.to_thread(self.wait_for, job)
        await asyncio.to_thread(together.wait)
        running.cancel()
        await asyncio.wait([running])

    def check(self):
        assert len(self.results) == 100
        assert {fate for fate, _, _ in self.results.values()} == set(FATES)
        own_doing = {"Interrupted. The call is pending again.", "OSError: planned"}
        for job, (fate, results, errors) in self.results.items():
            if fate == "finish":
                assert (results, errors) == ([f"{job} is done"], [])
            elif fate == "close":
                assert (results, errors) == ([], ["Cancelled before it ended."])
            else:
                assert results == ["OSError: planned" if fate == "fail" else f"{job} again is done"]
                assert set(errors) <= own_doing


@pytest.fixture
def nothing_leaks():
    tasks, threads = loop_tasks(), set(threading.enumerate())
    children = set(psutil.Process().children(recursive=True))
    yield
    assert unfinished(loop_tasks() - tasks) == set()
    assert set(psutil.Process().children(recursive=True)) <= children
    assert threads_left(threads) == []


@pytest.mark.usefixtures("nothing_leaks")
@pytest.mark.parametrize(("seed", "wave_sizes"), [(1, [100]), (2, [1, 2, 5]), (3, [3, 10, 30])])
def test_a_crowd_on_a_stand_in(seed, wave_sizes):
    toolset = StandInToolset()
    crowd = Crowd(toolset, toolset.tool.wait_for, toolset.tool.finish)
    waves = crowd.play(seed, wave_sizes)
    crowd.check()
    assert toolset.history == ["open", "close"] * waves
    assert toolset.tool.waiting == []


def test_a_crowd_on_an_mcp_server(stdio, nothing_leaks):
    crowd = Crowd(stdio.toolset, stdio.wait_for, stdio.finish)
    waves = crowd.play(4, [50])
    crowd.check()
    stdio.until(lambda: len(stdio.said("closed")) == waves)
    assert stdio.opens_and_closes() == (waves, waves)
    assert survivors(stdio.processes) == []
