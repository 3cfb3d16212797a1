"""What is under way between one run's program and its models.

A program reads a stream while the call still runs. Before it goes on to a call that comes of the
reply, or ends its turn, that reply has to be in the log: a fork gives them in that order too.
"""

import traceback
from typing import Any, NamedTuple, Protocol

from agentsim.adapters.transport.bodies import BodyParser
from agentsim.engine.outages import causes_of
from agentsim.hooks.loops import running_loop
from agentsim.hooks.sdk_calls import current_worker
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.running import RunningCall

_CLIENTS = {
    *("aiohttp", "anthropic", "botocore", "dspy", "google", "http", "httpx", "httpx2", "openai"),
    *("requests", "urllib", "urllib3"),
}


class Loop(Protocol):
    def is_running(self) -> bool: ...


class Sender(NamedTuple):
    """Who makes a call. A script's threads, tasks and loops have stand-ins."""

    worker: object
    """The thread or the task."""
    loop: Loop | None
    """The event loop of an async call."""
    blocked_loop: object
    """The event loop that a sync call keeps from going on."""

    @staticmethod
    def here(is_async: bool) -> "Sender":
        loop = running_loop()
        return Sender(current_worker(), *((loop, None) if is_async else (None, loop)))


class OpenReply(Protocol):
    loop: Loop | None
    inside: RunningCall | None

    def is_owed_to(self, worker: object, is_for_a_tool: bool) -> bool: ...
    async def finish(self, can_go_on: bool, is_the_end: bool) -> None: ...


class Traffic:
    """Its async methods run on the gate's loop."""

    def __init__(self) -> None:
        self.bodies = BodyParser()
        self.open_replies: dict[OpenReply, None] = {}
        """The model calls that are running, and of which the program has had a part."""
        self.in_background: dict[str, Any] = {}
        """The exchanges whose replies the program may ask for later, by the replies' ids."""
        self.failed_call: RunningCall | None = None
        """The last call, if it has failed and no SDK has raised anything for that yet."""

    async def before_a_call(self, sender: Sender, is_for_a_tool: bool = False) -> None:
        for reply in list(self.open_replies):
            if reply.is_owed_to(sender.worker, is_for_a_tool):
                await reply.finish(_can_go_on(reply, sender.blocked_loop), is_the_end=False)
        self.failed_call = None

    async def at_the_end(
        self,
        inside: RunningCall | None,
        error: BaseException | None = None,
        blocked_loop: object = None,
    ) -> None:
        """Finish a turn, or the body of the tool call `inside`, which has raised `error`."""
        for reply in list(self.open_replies):
            if reply.inside is inside:
                await reply.finish(_can_go_on(reply, blocked_loop), is_the_end=True)
        if self.failed_call is not None and error is not None and _comes_from_a_client(error):
            self.failed_call.failed_as(error)
            self.failed_call = None


def traffic_of(invocation: Invocation) -> Traffic:
    return invocation.keep(Traffic, Traffic)


def _can_go_on(reply: OpenReply, blocked_loop: object) -> bool:
    return reply.loop is None or (reply.loop is not blocked_loop and reply.loop.is_running())


def _comes_from_a_client(error: BaseException) -> bool:
    """Return whether an SDK or an HTTP client raised it, as `raise_for_status` does."""
    modules: list[str] = []
    for each in causes_of(error):
        frames = traceback.walk_tb(each.__traceback__)
        modules += [str(frame.f_globals.get("__name__")) for frame, _ in frames]
        modules += vars(each).get("foreign_modules", ())
    return any(module.partition(".")[0] in _CLIENTS for module in modules)
