"""The simulated run that some code belongs to, as the hooks see it."""

import socket
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from agentsim.effects.audit import Effect, Scratch
from agentsim.errors import StateError
from agentsim.hooks import position
from agentsim.hooks.messages import AsyncTransmit, Request, Response, Sign, Transmit
from agentsim.hooks.position import Position
from agentsim.hooks.sdk_calls import is_sending

WHY_CLIENTS = "A request in a provider's format is held, and any other is logged, whoever sends it."


class Watcher(Protocol):
    @property
    def scratch(self) -> Scratch: ...

    def reach(self, effect: Effect, why: str = "") -> None:
        """Log an effect that is about to happen, or refuse it."""


class Run(Protocol):
    """A client's hook asks `is_watched` first, and if so, calls `send` or `asend`.

    If not, an async client sends the request `unwatched`, as the tasks in which it connects are a
    part of that one request.
    """

    def is_watched(self, method: str, url: str, headers: Mapping[str, Any]) -> bool: ...

    def send(self, request: Request, transmit: Transmit) -> Response: ...

    async def asend(self, request: Request, transmit: AsyncTransmit) -> Response: ...

    def closes_connections(self, is_watched: bool) -> bool:
        """Return whether an async client must not keep this request's connection."""

    def note_signer(self, url: str, body: bytes, sign: Sign) -> None: ...

    def watcher(self) -> Watcher | None:
        """Return None where no effect counts."""

    def note_socket(self, connection: socket.socket, is_an_effect: bool) -> None:
        """Note that a socket is about to connect. An HTTP client's, or a logger's, is no effect."""

    @property
    def follows_threads(self) -> bool:
        """Whether the threads that the code starts make calls, or are only watched for effects."""

    @property
    def has_refused(self) -> bool:
        """Whether the code has been stopped at an effect."""

    def expect_more(self) -> None:
        """Note that a thread or a task has been started, which may make a call."""

    def for_another_thread(self, work: Callable[..., Any]) -> Callable[..., Any]:
        """Return `work` with whatever else it needs to be a part of the run there."""


_makers: list[Callable[[Position], Run]] = []


def attach(make_run: Callable[[Position], Run]) -> None:
    """Have the hooks of this process give what they catch to the runs that `make_run` gives."""
    if _makers:
        raise StateError("A script that a simulator runs cannot make a simulator of its own.")
    _makers.append(make_run)


def run_at(here: Position) -> Run:
    return _makers[0](here)


def run_here() -> Run | None:
    return None if (here := position.watched()) is None else run_at(here)


def sending_run() -> Run | None:
    """Return the run whose code is sending a request, unless it is we who send for it."""
    return None if (here := position.watched()) is None or is_sending() else run_at(here)


def watcher_here() -> Watcher | None:
    return None if (run := run_here()) is None else run.watcher()
