"""The tools that a script's process holds."""

import asyncio
from collections.abc import Sequence

from agentsim.adapters.common.hosts import ProgramTools
from agentsim.adapters.script.process import ScriptProcess
from agentsim.log.chat import ToolSpec
from agentsim.mocks.catalog import ToolEntry


class ScriptTools(ProgramTools):
    how_to_list = 'Script(..., tools={"its name": "module:function"})'
    reruns_all = True  # A tool that is not held is more of the script's own code.

    def __init__(self, process: ScriptProcess, owner: object, listed: Sequence[str]) -> None:
        self._process, self._owner = process, owner
        self._is_async = dict.fromkeys(listed, False)
        self._looked_for: set[str] = set()
        self._looking = asyncio.Lock()

    def __contains__(self, name: object) -> bool:
        return name in self._is_async

    @property
    def has_sync_ones(self) -> bool:
        return not all(self._is_async.values())

    async def take_in(self, agent: str, specs: Sequence[ToolSpec], opening: str) -> list[ToolEntry]:
        """A request that declares no tool may name some in words, for code that a model writes."""
        async with self._looking:
            new = {s.name: _parameters(s) for s in specs if s.name not in self._looked_for}
            tells_of_tools = (
                not specs and opening not in self._looked_for and "tool" in opening.lower()
            )
            if not (new or tells_of_tools):
                return []
            order = {"do": "find", "tools": new, "text": opening if tells_of_tools else ""}
            with self._process.exchange(order) as (_, inbox):
                self._is_async |= dict((await inbox.get()).get("value", ()))
            self._looked_for.update(new or [opening])
        described = {spec.name: spec.description for spec in specs}
        names = [name for name in self._is_async if name in new or not new]
        return [ToolEntry(agent, name, described.get(name, ""), self._owner) for name in names]


def _parameters(spec: ToolSpec) -> list[str] | None:
    declared = spec.parameters.get("properties") if isinstance(spec.parameters, dict) else None
    return list(declared) if isinstance(declared, dict) else None
