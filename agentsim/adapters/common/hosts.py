"""What hooks need to know of the run that they find themselves in, whoever started it."""

import asyncio
import contextlib
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack

from agentsim.adapters.common.threads import Bridge
from agentsim.adapters.common.workers import current_worker, workers_of
from agentsim.engine.branch import Branch
from agentsim.engine.gate import Gate
from agentsim.engine.invocation import position
from agentsim.engine.state import Call


class Host:
    """One for each run. A program fills it in; for any other agent it stays as it is here."""

    def __init__(self, gate: Gate) -> None:
        self.bridge = Bridge(gate)
        self.is_program = False
        self.held: Container[str] = ()
        """The names of the program's own tools."""
        self.may_catch: Callable[[], bool] = lambda: True
        """Whether code round a model call might take its failure."""
        self.bodies: dict[Call, ExitStack] = {}
        """The program's tools that are running, each with what to close when it ends."""
        self.ended_for: Exception | None = None

    def ending(self, why: Exception) -> BaseException:
        """What unwinds a program whose turn is over. No `except Exception` can swallow it."""
        if not self.is_program:
            return why
        self.ended_for = why
        return asyncio.CancelledError()


def host_of(gate: Gate) -> Host:
    return gate.kept(Host, lambda: Host(gate))


@contextlib.contextmanager
def opened(bridge: Bridge, outer: Branch, call: Call | None, name: str) -> Iterator[Branch]:
    """A branch inside `call`, or else beside `outer`, from any thread."""
    is_away, worker = bridge.is_away, current_worker()
    alone = workers_of(outer.gate).is_alone if is_away else call is None
    manager = outer.child(name, worker, alone) if call else outer.branch(name, None, alone)
    if not is_away:
        with manager as branch:
            yield branch
        return
    branch, before = bridge.call(manager.__enter__), position.get()
    position.set(here := (branch, None))
    try:
        yield branch
    finally:
        if position.get() is here:  # A generator may be closed from another context.
            position.set(before)
        bridge.soon(manager.__exit__, None, None, None)
