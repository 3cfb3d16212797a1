"""Tools that share something which is opened and closed, and never closed under a call."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Self, TypeVar

from agentsim.engine.resources import Resources
from agentsim.engine.runners import Job, Runner, ended, loop_thread, runner_of
from agentsim.errors import StateError, ToolsetError, describe

T = TypeVar("T")

_CLOSE_WAIT = 15.0  # After this, closing goes on in the background.
_lock = threading.RLock()  # Holders come and go on any thread.


class Toolset:
    """Subclass it with `get_tools`, and `open` and `close` if there is something to share.

    It opens on first use and closes once, when its last holder lets go. The holders are each
    simulator that has used it, each call in progress, and each `with toolset:` block. `open` and
    `close` run in one task, so they may enter and leave an async context manager.
    """

    # On the class, so that a subclass need not call __init__.
    __lease: "Lease | None" = None
    __blocks: "tuple[Lease, ...]" = ()

    async def get_tools(self) -> Sequence[Callable[..., Any]]:
        """The tools, asked for before each model call. They may be new objects every time."""
        raise NotImplementedError(f"{type(self).__name__} must define get_tools()")

    async def open(self) -> None:
        """Called before first use, and again if the toolset is used after it has closed."""

    async def close(self) -> None:
        """Called once for each `open` that succeeded. Do not call it yourself."""

    def __enter__(self) -> Self:
        loop_thread().block(self.__enter())
        return self

    def __exit__(self, *_: object) -> None:
        lease = self.__leave()
        lease.runner.block(lease.release())

    async def __aenter__(self) -> Self:
        await loop_thread().wait(self.__enter())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.__leave().release()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as in another process, has holders of its own."""
        return {k: v for k, v in vars(self).items() if not k.startswith("_Toolset__")}

    async def __enter(self) -> None:
        lease = self._hold()
        try:
            await lease.opened()
        except BaseException:
            lease.let_go()
            raise
        with _lock:
            self.__blocks += (lease,)

    def __leave(self) -> "Lease":
        with _lock:
            lease, self.__blocks = self.__blocks[-1], self.__blocks[:-1]
        return lease

    def _hold(self) -> "Lease":
        with _lock:
            if self.__lease is None or self.__lease.over:
                self.__lease = Lease(self, after=self.__lease)
            self.__lease.add_holder()
            return self.__lease

    async def _held_by(self, resources: Resources) -> "Lease":
        """Open, and held until `resources` are released."""
        lease = self.__lease
        if lease is None or lease.over or lease not in resources:
            lease = self._hold()
            resources.hold(lease, lease.release)
        await lease.opened()
        return lease

    async def _at_home(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` on the loop that opened this toolset, to which its clients are bound."""
        lease = self.__lease
        if lease is None or lease.over:
            work.close()
            raise StateError(f"{label(self)} is not open. Use it in an agent, or in `with`.")
        if lease.runner.loop is asyncio.get_running_loop():
            return await work
        return await lease.runner.wait(work)


def label(toolset: Toolset) -> str:
    name = getattr(toolset, "name", None)
    return f"the toolset {type(toolset).__name__}" + (f" {name!r}" if isinstance(name, str) else "")


class Lease:
    """One span from `open` to `close`, with its count of holders."""

    def __init__(self, toolset: Toolset, after: "Lease | None") -> None:
        self.runner: Runner = runner_of(asyncio.get_running_loop())
        self.over = False
        self._toolset = toolset
        self._holders = 0
        self._opened: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._unheld: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._life: Job[None] = self.runner.submit(
            self._live(after._life.future if after else None)
        )

    async def _live(self, earlier: "concurrent.futures.Future[None] | None") -> None:
        try:
            if earlier is not None:
                await ended(earlier)  # It must have closed before it opens again.
            await self._toolset.open()
        except BaseException as error:
            self.over = True
            self._opened.set_exception(error)
            return
        self._opened.set_result(None)
        try:
            await ended(self._unheld)
        finally:
            self.over = True
            await self._toolset.close()

    async def opened(self) -> None:
        await ended(self._opened)
        if (error := self._opened.exception()) is not None:
            raise ToolsetError(f"Cannot open {label(self._toolset)}: {describe(error)}") from error

    def add_holder(self) -> Callable[[], None]:
        """Returns what lets go again."""
        with _lock:
            self._holders += 1
        return self.let_go

    def let_go(self) -> None:
        with _lock:
            self._holders -= 1
            if self._holders or self._unheld.done():
                return
            self.over = True
            self._unheld.set_result(None)

    async def release(self) -> None:
        """Let go, and if that was the last holder, wait for the toolset to close."""
        self.let_go()
        if not self._unheld.done():
            return
        life = self._life.future
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_WAIT):
                await ended(life)
        if life.done() and (error := life.exception()) is not None:
            raise ToolsetError(f"Cannot close {label(self._toolset)}: {describe(error)}") from error
