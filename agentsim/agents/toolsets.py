"""Tools that share something which is opened and closed, and never closed under a call."""

import asyncio
import concurrent.futures
import contextlib
import logging
import os
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

from agentsim.agents.tools import ToolBody
from agentsim.effects.stack import unwatched
from agentsim.errors import ToolsetError, describe
from agentsim.runtime.loop import NestedPortal, loop_thread, portal_to
from agentsim.runtime.portal import Portal, ended
from agentsim.runtime.resources import Resources
from agentsim.runtime.threads import in_thread, invoke

T = TypeVar("T")
Signal = concurrent.futures.Future[None]

logger = logging.getLogger("agentsim")

_OPEN_GRACE = 3.0  # An `open` that nobody waits for any more is cancelled after this.
_CLOSE_WAIT = 15.0  # After this, closing goes on in the background.
_BLOCKED_AFTER = 0.5  # A loop that has not reacted by then is taken to be waiting for us.
_LEASE, _BLOCKS = "_agentsim_lease", "_agentsim_blocks"
_lock = threading.RLock()  # Holders come and go on any thread.
_alive: "set[Lease]" = set()  # A loop holds its tasks only weakly.


class Toolset:
    """Tools that share a resource. Override `get_tools`, and if needed `open` and `close`.

    It opens on first use and closes once, when its last holder lets go. The holders are each
    simulator that has used it, each call in progress, and each `with toolset:` block. `open` and
    `close` run in one task, so they may enter and leave an async context manager.

    `get_tools` is asked before each model call. It may return new objects every time; mocks go by
    name. Two tools with one name are an error that names both sources. A fork is a holder of its
    own, and a sync tool holds on until its thread ends.

    - `open` or `get_tools` raises: The command raises `ToolsetError`, and the turn fails. The next
      turn tries again. `close` is not called for an `open` that failed.
    - Every holder leaves during `open`: `open` has 3 more seconds, and is then cancelled.
    - `close` raises: The last holder gets `ToolsetError`, and its other toolsets still close. If
      nobody is waiting, the `agentsim` logger gets a warning.
    - `close` takes over 15 seconds: It goes on in the background. The toolset does not open again
      until it has ended.

    A toolset opens on its first holder's loop. For `with`, `async with` and the default runner,
    that is agentsim's loop thread; if the toolset defines `open`, then `get_tools` and its async
    tools run there too, whichever runner calls them.

    A simulator with `runner="nested"` opens it on your own loop. A default-runner simulator that
    joins later runs the tools on the loop thread, where objects bound to your loop fail. To share
    such a toolset between the runners, enter `with toolset:` first. `MCPToolset` works in any
    order.
    """

    # Its state goes straight into vars(self), so a subclass may be frozen or skip __init__.

    async def get_tools(self) -> Sequence[Callable[..., Any]]:
        """The tools, asked for before each model call. They may be new objects every time."""
        raise NotImplementedError(f"{type(self).__name__} must define get_tools()")

    async def open(self) -> None:
        """Called before first use, and again if the toolset is used after it has closed."""

    async def close(self) -> None:
        """Called once for each `open` that succeeded. Do not call it yourself."""

    def __enter__(self) -> Self:
        with _entering(self) as lease:
            loop_thread().block(lease.opened())
        return self

    def __exit__(self, *_: object) -> None:
        lease: Lease = vars(self)[_BLOCKS].pop()
        if lease.let_go(will_wait=True):
            lease.portal.block(lease.closed())

    async def __aenter__(self) -> Self:
        with _entering(self) as lease:
            await lease.opened()
        return self

    async def __aexit__(self, *_: object) -> None:
        await vars(self)[_BLOCKS].pop().release()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the lease, because a copy has holders of its own."""
        return {key: value for key, value in vars(self).items() if key not in (_LEASE, _BLOCKS)}


async def held_by(toolset: Toolset, resources: Resources) -> "Lease":
    """Open the toolset if need be, and hold it until `resources` are released."""
    lease: Lease | None = vars(toolset).get(_LEASE)
    if lease is None or lease.over or lease not in resources:
        here = portal_to(asyncio.get_running_loop())
        lease = _hold(toolset, loop_thread() if isinstance(toolset, OnLoopThread) else here)
        try:
            resources.hold(lease, lease.release)
        except BaseException:
            lease.let_go()
            raise
    await lease.opened()
    return lease


class OnLoopThread(Toolset):
    """A toolset that opens on the default runner's loop, which can serve any runner at any time."""


def label(toolset: Toolset) -> str:
    name = getattr(toolset, "name", None)
    return f"the toolset {type(toolset).__name__}" + (f" {name!r}" if isinstance(name, str) else "")


def _hold(toolset: Toolset, portal: Portal) -> "Lease":
    """Add a holder to the current lease, or start a new lease that opens on `portal`."""
    with _lock:
        lease: Lease | None = vars(toolset).get(_LEASE)
        if lease is None or lease.over:
            lease = vars(toolset)[_LEASE] = Lease(toolset, portal, after=lease)
        else:
            lease.add_holder()
        return lease


@contextlib.contextmanager
def _entering(toolset: Toolset) -> Iterator["Lease"]:
    lease = _hold(toolset, loop_thread())
    try:
        yield lease
    except BaseException:
        lease.let_go()
        raise
    vars(toolset).setdefault(_BLOCKS, []).append(lease)


async def _ends_within(seconds: float, future: Signal) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await ended(future)
    return future.done()


class Lease:
    """One span from `open` to `close`, with its count of holders. It starts with one."""

    def __init__(self, toolset: Toolset, portal: Portal, after: "Lease | None") -> None:
        self.portal, self._toolset, self._process = portal, toolset, os.getpid()
        self._holders = 1
        self._spent = False
        self._awaited = False
        """Whether someone waits for it to close, and so would hear of a failure."""
        self._opened: Signal = concurrent.futures.Future()
        self._unheld: Signal = concurrent.futures.Future()
        self._closing: Signal = concurrent.futures.Future()
        _alive.add(self)
        with unwatched():  # It outlasts the run that opens it, and is no effect of that run's.
            self.life = portal.submit(self._open_and_close(after))
        self.life.future.add_done_callback(lambda _: _alive.discard(self))

    @property
    def over(self) -> bool:
        """Whether a new holder needs a new lease."""
        return self._spent or self.stranded

    @property
    def stranded(self) -> bool:
        """Its loop will never run again: it has closed, or was left behind by os.fork."""
        return self.portal.loop.is_closed() or self._process != os.getpid()

    # Using the toolset

    async def opened(self) -> None:
        await ended(self._opened)
        if (error := self._opened.exception()) is not None:
            raise ToolsetError(f"Cannot open {label(self._toolset)}: {describe(error)}") from error

    async def get_tools(self) -> list[Any]:
        with self._in_use(), unwatched():
            tools = await self._on_own_loop(invoke(self._toolset.get_tools))
        if not isinstance(tools, Iterable) or isinstance(tools, str):
            raise ToolsetError(
                f"get_tools() of {label(self._toolset)} must return a list, not {tools!r:.80}."
            )
        return list(tools)

    async def call(self, body: ToolBody, arguments: dict[str, Any]) -> Any:
        """Run one of its tools. A sync one holds it until its thread ends, even if cancelled."""

        async def run() -> Any:
            return await body.run(arguments, self.add_holder)

        with self._in_use():
            return await self._on_own_loop(run())

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        with _lock:
            if self.over:
                raise ToolsetError(f"Cannot use {label(self._toolset)}, as it has closed.")
            self.add_holder()
        try:
            yield
        finally:
            self.let_go()

    async def _on_own_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the loop that `open` ran on, since what it made is bound to that loop.

        It cannot go to a nested runner's loop, which stands still while its thread waits for us.
        """
        opens_nothing = type(self._toolset).open is Toolset.open
        if opens_nothing or isinstance(self.portal, NestedPortal) or self._is_on_own_loop():
            return await work
        return await self.portal.wait(work)

    def _is_on_own_loop(self) -> bool:
        return self.portal.loop is asyncio.get_running_loop()

    # Counting holders

    def add_holder(self) -> Callable[[], Any]:
        """Add a holder, and return the function that removes it."""
        with _lock:
            self._holders += 1
        return self.let_go

    def let_go(self, will_wait: bool = False) -> bool:
        """Remove a holder. Return whether it was the last, so that the toolset now closes."""
        with _lock:
            self._holders -= 1
            if self._holders or self._unheld.done() or self.stranded:
                return False
            self._spent, self._awaited = True, will_wait
            self._unheld.set_result(None)
            return True

    async def release(self) -> None:
        if self.let_go(will_wait=True):
            await self.closed()

    async def closed(self) -> None:
        """Wait, within reason, for the toolset to close, and raise if that fails."""
        try:
            done = await self.ends()
        finally:
            self._awaited = False
        if done and (error := self.life.future.exception()) is not None:
            raise ToolsetError(f"Cannot close {label(self._toolset)}: {describe(error)}") from error

    async def ends(self) -> bool:
        life = self.life.future
        if isinstance(self.portal, NestedPortal) and not (self._is_on_own_loop() or life.done()):
            if not self.portal.loop.is_running():  # It runs only while someone waits on it.
                await in_thread(lambda: self.portal.block(_ends_within(_CLOSE_WAIT, life)))
                return life.done()
            if not await _ends_within(_BLOCKED_AFTER, self._closing):
                return False
        return await _ends_within(_CLOSE_WAIT, life)

    # The task that opens and closes the toolset

    async def _open_and_close(self, earlier: "Lease | None") -> None:
        unfinished = None
        try:
            if earlier is not None and not earlier.stranded and not await earlier.ends():
                unfinished = earlier.life.future
                raise TimeoutError("it is still closing after its last use")
            earlier = None  # Otherwise each lease would keep all earlier ones alive.
            await self._open()
        except BaseException as error:
            self._spent = True
            self._opened.set_exception(error)
            if unfinished is not None:
                await ended(unfinished)  # The next lease waits only for this one.
            return
        self._opened.set_result(None)
        try:
            await ended(self._unheld)
        finally:
            await self._close()

    async def _open(self) -> None:
        async def give_up(limit: asyncio.Timeout) -> None:
            await ended(self._unheld)
            limit.reschedule(self.portal.loop.time() + _OPEN_GRACE)

        async with asyncio.timeout(None) as limit:
            watcher = asyncio.create_task(give_up(limit))
            try:
                await invoke(self._toolset.open)
            finally:
                watcher.cancel()

    async def _close(self) -> None:
        self._spent = True
        self._closing.set_result(None)
        try:
            await invoke(self._toolset.close)
        except Exception as error:
            if not self._awaited:
                logger.warning("Cannot close %s: %s", label(self._toolset), describe(error))
            raise
