"""What is under way between one run's program and its models.

A program reads a stream while the call still runs. Before it goes on to a call that comes of the
reply, or ends its turn, that reply has to be in the log: a fork gives them in that order too.
"""

import asyncio
import traceback
from typing import Any, Protocol

from agentsim.adapters.transport.bodies import BodyParser
from agentsim.engine.outages import causes_of
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.running import RunningCall

_CLIENTS = {
    *("aiohttp", "anthropic", "botocore", "dspy", "google", "http", "httpx", "httpx2", "openai"),
    *("requests", "urllib", "urllib3"),
}


class OpenReply(Protocol):
    loop: asyncio.AbstractEventLoop | None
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

    async def before_a_call(
        self, worker: object, blocked_loop: object, is_for_a_tool: bool = False
    ) -> None:
        """`worker` is the thread or task that makes the call. A sync call blocks its event loop."""
        for reply in list(self.open_replies):
            if reply.is_owed_to(worker, is_for_a_tool):
                await reply.finish(_can_go_on(reply, blocked_loop), is_the_end=False)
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
    frames = (
        frame for each in causes_of(error) for frame, _ in traceback.walk_tb(each.__traceback__)
    )
    return any(str(f.f_globals.get("__name__")).partition(".")[0] in _CLIENTS for f in frames)
