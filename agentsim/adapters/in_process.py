"""A run whose code is in the simulator's own process, as the hooks see it."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

from agentsim.adapters.common.hosts import host_of
from agentsim.adapters.common.runs import current_run
from agentsim.adapters.transport import routing
from agentsim.hooks.messages import AsyncTransmit, Request, Response, Sign, Transmit
from agentsim.hooks.position import Position
from agentsim.providers import codec_at
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.watch import Watch, has_refused


class InProcess:
    """It is a `hooks.runs.Run`."""

    def __init__(self, here: Position) -> None:
        self._invocation: Invocation = here.owner.invocation

    def is_watched(self, method: str, url: str, headers: Mapping[str, Any]) -> bool:
        return routing.is_watched(self._invocation, method, url, headers)

    def send(self, request: Request, transmit: Transmit) -> Response:
        return routing.send(self._invocation, request, transmit)

    async def asend(self, request: Request, transmit: AsyncTransmit) -> Response:
        return await routing.asend(self._invocation, request, transmit)

    def closes_connections(self, is_watched: bool) -> bool:
        return routing.closes_connections(self._invocation, is_watched)

    def note_signer(self, url: str, body: bytes, sign: Sign) -> None:
        if codec_at(url) is not None:
            routing.signers_of(self._invocation).note(body, sign)

    def watcher(self) -> Watch | None:
        return Watch.here()

    def note_socket(self, connection: object, is_an_effect: bool) -> None:
        """A fork skips every tool of its past, so it does not matter which sockets stay open."""

    @property
    def follows_threads(self) -> bool:
        host = host_of(self._invocation)
        return host.is_program and host.portal.is_away

    @property
    def has_refused(self) -> bool:
        return has_refused(self._invocation)

    def expect_more(self) -> None:
        host_of(self._invocation).portal.soon(self._invocation.expect_more)

    def for_another_thread(self, work: Callable[..., Any]) -> Callable[..., Any]:
        frameworks_run = current_run.get()

        def in_the_run(*args: Any) -> Any:
            token = current_run.set(frameworks_run)
            try:
                return work(*args)
            finally:
                current_run.reset(token)
                let_go()

        # The tools stay held until it has run, or is dropped and so never will.
        let_go = weakref.finalize(in_the_run, host_of(self._invocation).held.keep())
        return in_the_run
