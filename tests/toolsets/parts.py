"""What the toolset tests share."""

import asyncio
import threading

from agentsim import Agent, ScriptedModel, Toolset, call
from agentsim.runtime.loop import loop_thread
from tests.kit import WAIT


def problems(sim):
    return [event.text or event.output for event in sim.events if event.is_error]


def once(tool, /, **arguments):
    """A model that makes one call, and then says "done"."""
    return ScriptedModel([call(tool, **arguments), "done"])


def worker(toolset, name="worker"):
    """An agent that does the job that the user names."""

    def model(chat):
        last = chat.messages[-1]
        return call("work", job=last["content"]) if last["role"] == "user" else last["content"]

    return Agent(model, tools=[toolset], name=name)


def start_job(sim, job):
    """Returns with the tool call released, and still running."""
    sim.run(job, until="work")
    sim.step(timeout=0)


def loop_tasks():
    async def others():
        return {task for task in asyncio.all_tasks() if task is not asyncio.current_task()}

    return loop_thread().block(others())


def unfinished(tasks):
    """Those of the loop thread's `tasks` that do not end by themselves."""

    async def wait():
        return (await asyncio.wait(tasks, timeout=WAIT))[1] if tasks else set()

    return loop_thread().block(wait())


class Probe(Toolset):
    """Its tool works only on the loop that opened it. `hooks` run at the start of each method."""

    def __init__(self, **hooks):
        self.hooks, self.history, self.tasks = hooks, [], []
        self.closed = threading.Event()

    async def _hook(self, name):
        if name in self.hooks:
            await self.hooks[name]()

    async def open(self):
        await self._hook("open")
        self.closed.clear()
        self.history.append("open")
        self.tasks.append(asyncio.current_task())

    async def get_tools(self):
        await self._hook("get_tools")

        async def ping() -> bool:
            """Whether this is the loop of `open`."""
            return asyncio.get_running_loop() is self.tasks[-1].get_loop()

        return [ping]

    async def close(self):
        try:
            await self._hook("close")
        finally:
            self.history.append("close")
            self.tasks.append(asyncio.current_task())
            self.closed.set()


class Gate:
    """A hook that waits until it is let through."""

    def __init__(self):
        self.reached, self.cancelled = threading.Event(), threading.Event()
        self._through = asyncio.Event()

    async def __call__(self):
        self.reached.set()
        try:
            await self._through.wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise

    def let_through(self):
        loop_thread().loop.call_soon_threadsafe(self._through.set)


def fails_once(message):
    errors = [OSError(message)]

    async def hook():
        if errors:
            raise errors.pop()

    return hook
