"""Seeing the ways out of the process: an audit hook, and patches for those that raise no event."""

import asyncio
import contextlib
import functools
import socket
import sys
import tempfile
from types import ModuleType
from typing import Any

from agentsim.effects import audit, databases, stack
from agentsim.effects.audit import PROCESS_START, Effect
from agentsim.hooks.patching import Patch
from agentsim.hooks.runs import Watcher, run_here, watcher_here

_UNSEEN_STATEMENTS = "Its reads can be told from writes only if it is called as sqlite3.connect()."


@functools.cache
def watch_audit_events() -> None:
    """A hook cannot be taken out again, and is called very often, so it does little by itself."""
    events = audit.EVENTS

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in events:
            _on_event(event, args)

    with contextlib.suppress(OSError):
        tempfile.gettempdir()  # `Scratch` reads the folder that this finds.
    sys.addaudithook(hook)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if audit.may_reach_outside(event, args) and (run := run_here()) is not None:
        watch = run.watcher()
        is_an_effect = watch is not None and _reach(watch, event, args)
        if event == "socket.connect":
            run.note_socket(args[0], is_an_effect)


def _reach(watch: Watcher, event: str, args: tuple[Any, ...]) -> bool:
    """Log or refuse the event's effect, and return whether it has one."""
    effect = None
    with contextlib.suppress(TypeError, ValueError, OSError):  # Python will say what is wrong.
        effect = audit.effect_of(event, args, watch.scratch)
    if effect is None or stack.is_incidental():
        return False
    try:
        watch.reach(effect, _UNSEEN_STATEMENTS if event == "sqlite3.connect" else "")
    except asyncio.CancelledError:
        if args and isinstance(args[0], socket.socket):  # Its maker expects only an OSError.
            args[0].close()
        raise
    return True


def sqlite(module: ModuleType) -> list[Patch]:
    def connect(_: Watcher, original: Any, *args: Any, **options: Any) -> Any:
        return databases.connect(original, *args, **options)

    why = "A write to a database is an effect, and a read is none."
    return [
        Patch(owner, "connect", connect, watcher_here, why) for owner in (module, module.dbapi2)
    ]


def multiprocessing(module: ModuleType) -> list[Patch]:
    def start(_: Watcher, original: Any, process: Any) -> Any:
        sys.audit(PROCESS_START, process.name)
        return original(process)

    return [Patch(module.BaseProcess, "start", start, watcher_here, "A process is an effect.")]


def mcp(module: ModuleType) -> list[Patch]:
    async def call(
        watch: Watcher, original: Any, session: Any, name: str, *args: Any, **more: Any
    ) -> Any:
        watch.reach(Effect("connection", f"an MCP server, for its tool {name}"))
        return await original(session, name, *args, **more)

    why = "To open a server is no effect, but to call its tool is."
    shape = "async (self, name)"
    return [Patch(module.ClientSession, "call_tool", call, watcher_here, why, shape, True)]
