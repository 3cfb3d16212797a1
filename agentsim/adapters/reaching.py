"""Patches for the ways out of the process that raise no audit event."""

import sys
from types import ModuleType
from typing import Any

from agentsim.adapters.common.patching import Patch
from agentsim.effects import databases
from agentsim.effects.audit import PROCESS_START, Effect
from agentsim.runtime.watch import Watch


def sqlite(module: ModuleType) -> list[Patch]:
    def connect(_: Watch, original: Any, *args: Any, **options: Any) -> Any:
        return databases.connect(original, *args, **options)

    why = "A write to a database is an effect, and a read is none."
    return [Patch(owner, "connect", connect, Watch.here, why) for owner in (module, module.dbapi2)]


def multiprocessing(module: ModuleType) -> list[Patch]:
    def start(_: Watch, original: Any, process: Any) -> Any:
        sys.audit(PROCESS_START, process.name)
        return original(process)

    return [Patch(module.BaseProcess, "start", start, Watch.here, "A process is an effect.")]


def mcp(module: ModuleType) -> list[Patch]:
    async def call(
        watch: Watch, original: Any, session: Any, name: str, *args: Any, **more: Any
    ) -> Any:
        watch.reach(Effect("connection", f"an MCP server, for its tool {name}"))
        return await original(session, name, *args, **more)

    why = "To open a server is no effect, but to call its tool is."
    shape = "async (self, name)"
    return [Patch(module.ClientSession, "call_tool", call, Watch.here, why, shape, True)]
