"""One connection to an MCP server, from its start until it is closed or lost.

The SDK's client must be entered and left by one task, so a connection has a task of its own.
Errors leave here as text with the secrets hidden, and with no SDK exception chained to them.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from agentsim.agents.mcp.address import ServerCommand, ServerUrl
from agentsim.agents.mcp.results import value_of
from agentsim.agents.mcp.secrets import redact
from agentsim.agents.mcp.transports import Http, Stdio
from agentsim.errors import ToolError, describe
from agentsim.log.values import as_text, capture

T = TypeVar("T")

_START_TIMEOUT = 60.0  # Listing has it too. npx or uvx may have to download the server.
_CLOSE_TIMEOUT = 10.0
_MAX_PAGES = 1000


class SessionExpired(ToolError):
    """The server has forgotten this connection, and so has not run the request."""


class Connection:
    def __init__(self, address: ServerCommand | ServerUrl) -> None:
        self.lost = False
        self._secrets = address.settings.secrets()
        self._credentials = address.settings.secrets(credentials_only=True)
        address.learn_secrets()
        self._transport = (
            Stdio(address, self._lose) if isinstance(address, ServerCommand) else Http(address)
        )
        self._client: Client | None = None
        self._failure: BaseException | None = None
        self._requests = 0
        self._settled, self._unneeded = asyncio.Event(), asyncio.Event()
        self._limit = asyncio.timeout(_START_TIMEOUT)
        self._listing = asyncio.Lock()
        self._tools: list[types.Tool] = []
        self._listed_until = -math.inf
        self._changes = 0
        self.task = asyncio.create_task(self._run())

    async def started(self) -> None:
        await self._settled.wait()
        if self._client is None:
            raise ToolError(f"the MCP server did not start: {self._explain(self._failure)}")

    async def close(self) -> None:
        self.lost = True
        self._unneeded.set()
        if not self._settled.is_set():
            with contextlib.suppress(RuntimeError):  # It has not begun, or is ending already.
                self._limit.reschedule(0)
        await asyncio.wait([self.task])

    async def tools(self) -> list[types.Tool]:
        """Return the cached list, unless the server has announced a change or it has expired."""
        async with self._listing:
            if time.monotonic() >= self._listed_until:
                changes = self._changes
                tools, seconds = await self._request(_list_tools)
                self._tools = self._tools if tools == self._tools else tools
                if changes == self._changes:
                    self._listed_until = time.monotonic() + seconds
            return self._tools

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        result = await self._request(lambda client: client.call_tool(name, arguments))
        if result.is_error:
            text = as_text(redact(capture(value_of(result)), self._secrets))
            raise ToolError(text or f"{name} failed, and gave no reason")
        return redact(value_of(result), self._credentials)

    async def _request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        await self.started()
        assert self._client is not None
        self._requests += 1
        try:
            return await send(self._client)
        except Exception as error:
            failure = error
            self.lost |= isinstance(error, ConnectionClosedError | SessionNotFoundError)
        finally:
            self._requests -= 1
            if self.lost:
                self._lose()
        if isinstance(failure, SessionNotFoundError):
            raise SessionExpired(self._explain(failure))
        if not isinstance(failure, ConnectionClosedError):
            raise ToolError(self._explain(failure))
        if isinstance(self._transport, Stdio):
            await asyncio.wait(
                [self.task], timeout=_CLOSE_TIMEOUT
            )  # Its stderr is read as it ends.
        raise ToolError(f"the MCP server went away before it answered: {self._explain(failure)}")

    def _lose(self) -> None:
        """Take no more requests. Over HTTP, those in flight may yet succeed."""
        self.lost = True
        if not self._requests:
            self._unneeded.set()

    def _explain(self, error: BaseException | None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, MCPError | ToolError):
            text = str(error)
        elif isinstance(error, TimeoutError):
            text = f"no answer within {_START_TIMEOUT:g} seconds"
        else:
            text = "it was closed" if error is None else describe(error)

        def hidden(words: str) -> str:
            return str(redact(words, self._secrets))

        return hidden(text) + self._transport.failure_detail(hidden)

    async def _run(self) -> None:
        try:
            if not self.lost:
                await self._serve()
        except Exception as error:
            self._failure = error
        finally:
            self.lost = True
            self._settled.set()

    async def _serve(self) -> None:
        client = Client(self._transport.streams(), message_handler=self._on_message, cache=None)
        async with self._limit, client, contextlib.AsyncExitStack() as stack:
            await self._follow_changes(client, stack)
            self._limit.reschedule(None)
            self._client = client
            self._settled.set()
            await self._unneeded.wait()
            self._limit.reschedule(asyncio.get_running_loop().time() + _CLOSE_TIMEOUT)

    async def _follow_changes(self, client: Client, stack: contextlib.AsyncExitStack) -> None:
        """Subscribe to tool changes, which servers from protocol 2026-07-28 on do not push."""

        async def follow(changes: Any) -> None:
            with contextlib.suppress(SubscriptionLost):
                async for _ in changes:
                    self._tools_changed()
            if isinstance(self._transport, Http):
                self._lose()  # It may have been restarted, with other tools.

        tools = client.server_capabilities.tools
        if tools is not None and tools.list_changed:
            with contextlib.suppress(ListenNotSupportedError, MCPError, SubscriptionLost):
                changes = await stack.enter_async_context(client.listen(tools_list_changed=True))
                if changes.honored.tools_list_changed:
                    stack.callback(asyncio.create_task(follow(changes)).cancel)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed()

    def _tools_changed(self) -> None:
        self._changes += 1
        self._listed_until = -math.inf


async def _list_tools(client: Client) -> tuple[list[types.Tool], float]:
    """Return every page's tools, and for how many seconds they may be kept."""
    tools: list[types.Tool] = []
    cursor, seconds = None, math.inf
    if client.server_capabilities.tools is None:
        return tools, math.inf
    async with asyncio.timeout(_START_TIMEOUT):
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if "ttl_ms" in page.model_fields_set:  # Earlier protocols have none.
                seconds = min(seconds, page.ttl_ms / 1000)
            if page.next_cursor is None:
                return tools, seconds
            if page.next_cursor == cursor:
                break
            cursor = page.next_cursor
    raise ToolError("the pages of its tool list never end")
