"""Small agents and readers that many tests share."""

import asyncio
import contextlib
import gc
import itertools
import sys
import threading

from agentsim import Agent, ScriptedModel, Simulator

WAIT = 60  # An upper bound for things that must happen, never a pause.


def scripted(*replies, tools=(), **options):
    return Agent(ScriptedModel(replies), tools=tools, **options)


def counted(name="lookup", result="real"):
    """A tool that takes any arguments, and the list of those that its body has run with."""
    runs = []

    async def body(**arguments):
        runs.append(arguments)
        return result

    body.__name__ = name
    return body, runs


def of_kind(run, kind):
    return [event for event in run.events if event.kind == kind]


def outputs(run):
    return of_kind(run, "function_call_output")


def values(run):
    return [event.output for event in outputs(run)]


def sources(run):
    return [event.source for event in outputs(run)]


def kinds(run):
    return [event.kind for event in run.events]


def threads_left(before):
    """Return the new threads that do not end. One that has given its result may still be ending."""
    started = set(threading.enumerate()) - before
    for thread in started:
        thread.join(WAIT)
    return [thread for thread in started if thread.is_alive()]


def wait_until(sim: Simulator, condition):
    """Block until `condition()` holds, woken by the simulator's own changes."""
    changed = threading.Event()
    listeners = sim._core.settings.listeners
    listeners.add(changed.set)
    try:
        while not condition():
            assert changed.wait(WAIT)
            changed.clear()
    finally:
        listeners.remove(changed.set)


class Latch:
    """An async tool that says when it has started and ended, and returns when it is told to."""

    def __init__(self, name="slow"):
        self.started, self.ended = threading.Event(), threading.Event()
        self.cancelled = False
        self._open = False
        self._wake = []

        async def body() -> str:
            event, loop = asyncio.Event(), asyncio.get_running_loop()
            self._wake.append(lambda: loop.call_soon_threadsafe(event.set))
            self.started.set()
            try:
                if not self._open:
                    await event.wait()
            except asyncio.CancelledError:
                self.cancelled = True
                raise
            finally:
                self.ended.set()
            return "finished"

        body.__name__ = name
        self.tool = body

    def finish(self):
        self._open = True
        for wake in self._wake:
            wake()


@contextlib.contextmanager
def interrupted_at(number):
    """Raise KeyboardInterrupt at this thread's nth line of agentsim, or of a lock that it takes.

    Gives a list that is empty if the block had fewer lines.
    """
    lines, landed = itertools.count(), []

    def trace(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        # An interrupt in a finalizer is swallowed.
        if frame.f_back and frame.f_back.f_globals.get("__name__") == "weakref":
            sys.settrace(None)
            landed.append("a finalizer")
        if not module.startswith(("agentsim.", "threading", "concurrent.futures")):
            return None
        if (module, frame.f_code.co_name) == ("threading", "wait"):
            return None  # Python's own, which may then raise a RuntimeError in its place.
        if event == "line" and not landed and next(lines) == number:
            landed.append(frame.f_code.co_name)
            raise KeyboardInterrupt
        return trace

    collecting = gc.isenabled()
    gc.disable()
    sys.settrace(trace)
    try:
        yield landed
    finally:
        sys.settrace(None)
        if collecting:
            gc.enable()
