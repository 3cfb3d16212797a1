"""What hooks need to know of the run that they find themselves in, whoever started it."""

import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

from agentsim.errors import StateError
from agentsim.hooks import position
from agentsim.log.chat import ToolSpec
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.portal import Portal

T = TypeVar("T")


class ProgramTools:
    """A program's own tools, as hooks see them. Any other agent has none."""

    where = ""
    """The file and the line at which the program is defined."""
    how_to_list = "adapt(function, tools=[...])"
    reruns_all = False

    def __contains__(self, name: object) -> bool:
        return False

    @property
    def has_sync_ones(self) -> bool:
        return False

    def keep(self) -> Callable[[], None]:
        """Keep the tools held, even once the run is closed, until what this returns is called."""
        return lambda: None

    async def take_in(self, agent: str, specs: Sequence[ToolSpec], opening: str) -> list[ToolEntry]:
        """Hold those of a request's tools that are not listed and can be found. Return the new.

        If it declares none, `opening` is the text with which it begins.
        """
        return []


class Host:
    """There is one for each run. A program fills it in, and any other agent leaves it as it is."""

    def __init__(self, invocation: Invocation) -> None:
        self.portal = invocation.portal()
        self.is_program = False
        self.held = ProgramTools()
        self.ended_for: Exception | None = None
        self.folder_names: tuple[str, str] | None = None
        """The name in the path of a script's folder, and what the log has in its place."""

    def ending(self, why: Exception) -> BaseException:
        """Return what unwinds a program whose turn is over. No `except Exception` can catch it."""
        if not self.is_program:
            return why
        self.ended_for = why
        return asyncio.CancelledError()


def host_of(invocation: Invocation) -> Host:
    return invocation.keep(Host, lambda: Host(invocation))


class ToolBody(ExitStack):
    """A program's tool while it runs. The requests that it makes are those of a sub-agent."""

    sub_agent: Invocation | None = None


def tool_body() -> ToolBody | None:
    call = Invocation.current_call()
    return call.kept.get(ToolBody) if call else None


def held_here() -> bool:
    """Return whether a request is held here. In a model call or a framework's tool, it is not."""
    if (invocation := Invocation.current()) is None:
        return False
    if Invocation.current_call() is not None:
        return tool_body() is not None
    return host_of(invocation).is_program or invocation.is_open


def invocation_here() -> Invocation:
    """Return the invocation of a call that is held here. Call this on the gate's loop."""
    invocation, call, body = Invocation.current(), Invocation.current_call(), tool_body()
    assert invocation is not None
    if call is None or body is None:
        if call is not None or not invocation.is_open:
            raise StateError("The program made a call after its turn had ended, or between turns.")
        return invocation
    if body.sub_agent is None:
        # The tool's code stays where it is, so the child is entered in a context of its own.
        child = invocation.child(call.tool or "")
        body.sub_agent = contextvars.copy_context().run(body.enter_context, child)
        body.sub_agent.as_program()
    return body.sub_agent


@contextlib.contextmanager
def entered(portal: Portal, manager: AbstractContextManager[Invocation]) -> Iterator[Invocation]:
    """Enter an invocation's `child` or `branch` from any thread."""
    if not portal.is_away:
        with manager as invocation:
            yield invocation
        return
    invocation, inside = portal.call(lambda: (manager.__enter__(), position.current()))
    try:
        with position.at(inside):
            yield invocation
    finally:
        portal.soon(manager.__exit__, None, None, None)


def on_this_loop(portal: Portal, body: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
    """Return a call's `body` for the gate to await, such that it runs on the current loop."""
    if not portal.is_away:
        return body
    loop = asyncio.get_running_loop()

    async def here(*args: Any) -> T:
        return await body(*args)

    async def from_the_gate(*args: Any) -> T:
        call = Invocation.current_call()
        assert call is not None
        result: T = await call.run_on(loop, here(*args))
        return result

    return from_the_gate
