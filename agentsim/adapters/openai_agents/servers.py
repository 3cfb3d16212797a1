"""Connects an agent's MCP servers, which the SDK leaves to its caller."""

import asyncio
import contextvars
from typing import Any

from agentsim.adapters.common.sharing import hold, open_elsewhere
from agentsim.errors import ToolsetError, describe
from agentsim.runtime.loop import NestedPortal, portal_to
from agentsim.runtime.resources import Resources


class _Connection:
    """Opens and closes a server in one task, as the MCP client requires."""

    def __init__(self, server: Any) -> None:
        self._server, self._stop = server, asyncio.Event()
        self.opened: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._serve(), context=contextvars.Context())
        self._task.add_done_callback(lambda _: self._forget())

    async def _serve(self) -> None:
        try:
            await self._server.connect()
        except Exception as error:
            self._forget()
            self.opened.set_result(error)
            return
        self.opened.set_result(None)
        try:
            await self._stop.wait()
        finally:
            await self._server.cleanup()

    async def close(self) -> None:
        self._stop.set()
        if not self.opened.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def wait_if_closing(self) -> None:
        if self._stop.is_set():
            await asyncio.wait([self._task])

    def _forget(self) -> None:
        if _connections.get(id(self._server)) is self:
            del _connections[id(self._server)]


_connections: dict[int, _Connection] = {}


async def keep_connected(server: Any, resources: Resources) -> None:
    """Keep `server` connected until the last simulator that uses it closes.

    A server that the user has connected is left for the user to close.
    """
    if id(server) in _connections:
        await _connections[id(server)].wait_if_closing()
    if id(server) not in _connections:
        if not hasattr(server, "session"):  # The user's own class manages its connection.
            return
        if server.session is not None:
            if not isinstance(portal_to(asyncio.get_running_loop()), NestedPortal):
                raise open_elsewhere()
            return
        _connections[id(server)] = _Connection(server)
    connection = _connections[id(server)]
    hold(resources, connection, connection.close)
    if (error := await asyncio.shield(connection.opened)) is not None:
        raise ToolsetError(f"Cannot connect to {server.name!r}: {describe(error)}") from error
