"""An MCP server as a toolset."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from agentsim.agents.mcp.address import ServerCommand, ServerUrl, StrPath, address_of
from agentsim.agents.tools import Tool, check_timeout
from agentsim.agents.toolsets import OnLoopThread, label
from agentsim.errors import StateError, ToolError, ToolsetError, UsageError
from agentsim.extras import import_extra
from agentsim.log.values import as_text
from agentsim.runtime.loop import loop_thread

if TYPE_CHECKING:
    from mcp import types

    from agentsim.agents.mcp.connection import Connection

T = TypeVar("T")


class MCPToolset(OnLoopThread):
    """The tools of an MCP server: a command to run (stdio), or a URL (streamable HTTP).

    In the values of `env` and `headers`, `${NAME}` stands for an environment variable. `prefix`
    goes before each tool's name. `timeout` is each tool's, in seconds.

    A command inherits only basic variables, such as `PATH` and `HOME`. The model sees the server's
    own schemas, and the server checks the arguments. The list is fetched once, with all its pages,
    and again when the server announces a change, its time to live ends (at once, if that is 0), or
    the connection is made anew.

    What the server returns becomes the output so:

    - Structured content: That value. The `{"result": ...}` around a value that is no object is
      taken off.
    - Text: A string, with several blocks joined by newlines.
    - An image, audio or a binary resource: An object with `mime_type` and `data` (bytes) in
      `chat.last_output`. The log and `chat.messages` get a line such as `[image/png, 5120 bytes]`.
    - Several of those: A list. Text that only repeats the structured content is left out.
    - An error result or a protocol error: An error output, which the model reads.

    When a server dies: calls in flight end with an error output, which for a command quotes the
    end of its stderr. They are not sent again, as the server may have acted on them. The next tool
    call starts the server, or connects, again. A server has 60 seconds to start.

    A command and its children end when the toolset closes, and also when Python or the kernel is
    killed. On Linux and macOS a small parent process sees to that; only Linux is tested.

    Secrets in `env` and `headers`:

    - Values of six characters or more become `[hidden]` in error text. In a successful result they
      do if the name suggests a credential (it has `auth`, `cookie`, `credential`, `key`, `passw`,
      `secret` or `token` in it), so that a folder's path stays readable.
    - A credential is also hidden wherever else it stands in what is saved or shown.
    - A pickled toolset, as sent to a Dask worker, keeps only the values that use `${NAME}`. A copy
      that has lost one refuses to open, and says which.
    - The command and the URL are pickled as they are, so keep secrets out of them.
    """

    def __init__(
        self,
        server: str | Sequence[StrPath],
        *,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        headers: Mapping[str, str] | None = None,
        prefix: str = "",
        timeout: float | None = None,
    ) -> None:
        self._address = address_of(server, env, cwd, headers)
        if not isinstance(prefix, str):
            raise UsageError(f"prefix must be text, not {type(prefix).__name__}.")
        check_timeout(timeout)
        import_extra("mcp.client.client", "mcp")
        self.name = self._address.name
        self._prefix, self._timeout = prefix, timeout
        self._link: _Link | None = None

    async def open(self) -> None:
        import_extra("mcp.client.client", "mcp")  # This may be a copy, on another machine.
        link = _Link(self._address)
        try:
            await link.connection().started()
        except BaseException:
            await link.close()
            raise
        self._link = link
        self._listed: list[types.Tool] | None = None
        self._tools: list[Tool] = []

    async def get_tools(self) -> Sequence[Tool]:
        link = self._require_open()
        # A model must get to hear of a server's death, so only a tool call starts it again.
        if self._listed is None or not link.lost:
            try:
                listed = await link.use(lambda connection: connection.tools())
            except ToolError as error:
                if self._listed is None or not link.lost:
                    raise ToolsetError(f"Cannot list the tools of {label(self)}: {error}") from None
            else:
                if listed is not self._listed:
                    self._listed, self._tools = listed, [self._tool(item) for item in listed]
        return list(self._tools)

    async def close(self) -> None:
        link, self._link = self._link, None
        if link is not None:
            await link.close()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_link": None, "_listed": None, "_tools": []}

    def __repr__(self) -> str:
        return f"<MCPToolset {self.name!r}>"

    def _require_open(self) -> "_Link":
        if self._link is None:
            raise StateError(f"{self!r} is not open. Give it to an agent, or use it in `with`.")
        return self._link

    def _tool(self, listed: "types.Tool") -> Tool:
        async def call(**arguments: Any) -> Any:
            _check_encodable(arguments)
            return await self._require_open().use(lambda to: to.call(listed.name, arguments))

        return Tool(
            call,
            name=self._prefix + listed.name,
            description=listed.description or listed.title or "",
            parameters=listed.input_schema,
            timeout=self._timeout,
        )


class _Link:
    """A connection that is made again when it is needed after being lost."""

    def __init__(self, address: ServerCommand | ServerUrl) -> None:
        self._address = address
        self._connections: list[Connection] = []
        self._closed = False

    @property
    def lost(self) -> bool:
        return not self._connections or self._connections[-1].lost

    def connection(self) -> "Connection":
        from agentsim.agents.mcp.connection import Connection

        if self._closed:
            raise ToolError("the connection to the MCP server has been closed")
        if self.lost:
            ending = [old for old in self._connections if not old.task.done()]
            self._connections = [*ending, Connection(self._address)]
        return self._connections[-1]

    async def use(self, request: "Callable[[Connection], Awaitable[T]]") -> T:
        from agentsim.agents.mcp.connection import SessionExpired

        async def send() -> T:
            try:
                return await request(self.connection())
            except SessionExpired:  # The one failure after which sending again is safe.
                return await request(self.connection())

        # In a task of its own, the SDK's cancel scopes never meet the caller's.
        return await loop_thread().wait(send())

    async def close(self) -> None:
        async def close_all() -> None:
            self._closed = True
            await asyncio.gather(*(connection.close() for connection in self._connections))

        await loop_thread().wait(close_all())


def _check_encodable(arguments: dict[str, Any]) -> None:
    """Refuse a lone surrogate, which would crash the SDK's writer and end the connection."""
    try:
        as_text(arguments).encode()
    except UnicodeEncodeError:
        raise ToolError("the arguments hold text that is not valid Unicode") from None
