"""The SDK's two transports, each with what it can tell about a failure."""

import contextlib
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from agentsim.agents.mcp import supervisor
from agentsim.agents.mcp.address import ServerCommand, ServerUrl
from agentsim.errors import UsageError

_STDERR_BYTES = 16_000
_STDERR_LINES = 10


class Stdio:
    def __init__(self, command: ServerCommand, on_end: Callable[[], None]) -> None:
        words, env = list(command.words), command.settings.filled()
        if os.name == "posix":  # On Windows, the SDK's job object does the supervisor's work.
            words = [sys.executable, "-I", "-S", supervisor.__file__, str(os.getpid()), *words]
            if "LD_LIBRARY_PATH" in os.environ:  # Some builds of Python do not start without it.
                env.setdefault("LD_LIBRARY_PATH", os.environ["LD_LIBRARY_PATH"])
        self._server = StdioServerParameters(
            command=words[0], args=words[1:], env=env, cwd=command.cwd
        )
        self._on_end = on_end
        self._stderr_tail = ""

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        # A kernel's stderr has no file descriptor to hand on, and a server's may show secrets.
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as stderr:
            try:
                async with stdio_client(self._server, stderr) as (read, write):
                    yield _WatchedStream(read, self._on_end), write
            finally:
                size = stderr.seek(0, os.SEEK_END)
                stderr.seek(max(0, size - _STDERR_BYTES))
                lines = stderr.read().strip().splitlines()
                if size > _STDERR_BYTES:
                    lines = lines[1:]  # The first line is cut, perhaps inside a secret.
                self._stderr_tail = "\n".join(lines)

    def failure_detail(self, hide: Callable[[str], str]) -> str:
        """Return the end of the server's stderr, which is known once its process has ended."""
        lines = hide(self._stderr_tail).splitlines()[-_STDERR_LINES:]
        return "\n".join(["\nIts stderr ends:", *(line[:300] for line in lines)]) if lines else ""


class Http:
    def __init__(self, endpoint: ServerUrl) -> None:
        self._url = endpoint.url
        self._headers = {name: text.strip() for name, text in endpoint.settings.filled().items()}
        for name, text in self._headers.items():
            if not (text.isascii() and text.isprintable()):
                raise UsageError(f"headers[{name!r}] has a character that HTTP does not allow.")
        self._refusal = ""

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(
                headers=self._headers,
                # How long a call may take is the tool's timeout to say, and calls do not queue.
                timeout=httpx2.Timeout(30, read=None),
                limits=httpx2.Limits(max_connections=None),
                event_hooks={"response": [self._note]},
            ) as client,
            streamable_http_client(
                self._url, http_client=client, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._refusal = f" (HTTP {response.status_code})" if response.is_error else ""

    def failure_detail(self, hide: Callable[[str], str]) -> str:
        """Return the HTTP status of a refusal, which the SDK's errors leave out."""
        return self._refusal


class _WatchedStream:
    """A read stream that tells when it ends: the SDK says so only to calls that are in flight."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._on_end()
        await self._stream.aclose()
