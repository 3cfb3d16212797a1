"""Work on one loop, and its waiters on another."""

import asyncio
import subprocess
import sys

from agentsim.runtime.loop import loop_thread
from agentsim.runtime.portal import Job
from tests.kit import WAIT


def test_a_job_that_ends_before_its_waiter_looks_does_not_overtake_an_earlier_one():
    async def nothing():
        pass

    async def main():
        first, second, woken = *(Job(loop_thread().loop, nothing()) for _ in "12"), []

        async def wait_for_the_first():
            await first.ended()
            woken.append("first")

        waiter = asyncio.create_task(wait_for_the_first())
        await asyncio.sleep(0)
        for job in (first, second):
            job.start()
            assert job.wait(WAIT)
        await second.ended()
        woken.append("second")
        await waiter
        return woken

    assert asyncio.run(main()) == ["first", "second"]


def test_asyncio_still_works_in_a_process_where_we_were_the_first_to_import_it():
    script = """
import agentsim.runtime.loop, asyncio
async def main():
    assert asyncio.current_task()
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
