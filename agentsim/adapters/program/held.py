"""The tools that one run of a program holds, for as long as any of its code may call them."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from typing import Any

from agentsim.adapters.common.hosts import ProgramTools
from agentsim.hooks.tools import Listed, swap, unswapped
from agentsim.log.chat import ToolSpec
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.threads import is_async

Find = Callable[[ToolSpec], Listed | None]


class HeldTools(ProgramTools):
    """Two of a program's agents may each have a tool of the same name.

    `find` looks for a tool that is not listed. `rerun` has the functions whose bodies run again in
    a fork, or is True for all.
    """

    def __init__(
        self,
        listed: Sequence[Listed],
        owner: object,
        find: Find = lambda spec: None,
        rerun: Sequence[object] | bool = False,
        where: str = "",
    ) -> None:
        self.listed, self.owner, self.where = list(listed), owner, where
        self._find, self._rerun, self.reruns_all = find, rerun, rerun is True
        self.waiting_loops: list[asyncio.AbstractEventLoop] = []
        """The event loop of each async call that is open."""
        self._lock, self._keepers = threading.RLock(), 0
        self._not_found: set[str] = set()
        self._let_go: list[Callable[[], None]] = []

    def __contains__(self, name: object) -> bool:
        return any(tool.name == name for tool in self.listed)

    @property
    def has_sync_ones(self) -> bool:
        return not all(is_async(unswapped(tool.function)) for tool in self.listed)

    def runs_again(self, tool: Listed) -> bool:
        return self._rerun if isinstance(self._rerun, bool) else tool.function in self._rerun

    def swap_in(self, hook: Callable[..., Any]) -> Callable[[], None]:
        """Send the tools' calls to `hook`, and return the first keeper's way to let go."""
        self._hook = hook
        self._let_go = [swap(tool.function, hook) for tool in self.listed]
        return self.keep()

    def keep(self) -> Callable[[], None]:
        with self._lock:
            self._keepers += 1
        return self._release

    async def take_in(self, agent: str, specs: Sequence[ToolSpec], opening: str) -> list[ToolEntry]:
        return list(filter(None, (self._take_in(agent, spec) for spec in specs)))

    def _take_in(self, agent: str, spec: ToolSpec) -> ToolEntry | None:
        if spec.name in self or spec.name in self._not_found:
            return None
        if (tool := self._find(spec)) is None:
            self._not_found.add(spec.name)
            return None
        with self._lock:
            self._let_go += [swap(tool.function, self._hook)] if self._keepers else []
        self.listed.append(tool)
        return ToolEntry(agent, tool.name, tool.description, self.owner, function=tool.given)

    def _release(self) -> None:
        with self._lock:
            self._keepers -= 1
            while self._let_go and not self._keepers:
                self._let_go.pop()()
