"""Connecting an agent's MCP servers, which the SDK leaves to its caller."""

import asyncio
import contextvars
from typing import Any

from agentsim.adapters.common.sharing import hold
from agentsim.engine.resources import Resources
from agentsim.errors import ToolsetError, describe


class _Connection:
    """One task both opens and closes a server, as the MCP client requires."""

    def __init__(self, server: Any) -> None:
        self._server, self._stop = server, asyncio.Event()
        self.opened: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._serve(), context=contextvars.Context())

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
        self._forget()
        self._stop.set()
        if not self.opened.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    def _forget(self) -> None:
        if _connections.get(id(self._server)) is self:
            del _connections[id(self._server)]


_connections: dict[int, _Connection] = {}


async def keep_connected(server: Any, resources: Resources) -> None:
    """Until the last simulator that uses it closes. One that the user connected is theirs."""
    if id(server) not in _connections:
        if getattr(server, "session", True) is not None:
            return
        _connections[id(server)] = _Connection(server)
    connection = _connections[id(server)]
    hold(resources, connection, connection.close)
    if (error := await asyncio.shield(connection.opened)) is not None:
        raise ToolsetError(f"Cannot connect to {server.name!r}: {describe(error)}") from error
