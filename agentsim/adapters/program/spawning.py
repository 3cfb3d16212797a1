"""Threads that a program starts are a part of its run. Python gives them no context."""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

from agentsim.adapters.common.hosts import host_of
from agentsim.adapters.common.patching import Patch, Unexpected, apply
from agentsim.adapters.common.runs import current_run
from agentsim.adapters.common.workers import Workers, workers_of
from agentsim.engine.branch import locate
from agentsim.engine.invocation import position

_OURS: tuple[contextvars.ContextVar[Any], ...] = (position, current_run)


def _find() -> Workers | None:
    if (found := locate()) is None or (found[1] is not None and found[1].tool is None):
        return None
    host = host_of(found[0].gate)
    return workers_of(found[0].gate) if host.is_program and host.bridge.is_away else None


def _placed(function: Callable[..., Any], values: list[Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        tokens = [variable.set(value) for variable, value in zip(_OURS, values, strict=True)]
        try:
            return function(*args, **kwargs)
        finally:
            for variable, token in zip(_OURS, tokens, strict=True):
                variable.reset(token)

    return run


def _from_here(function: Callable[..., Any]) -> Callable[..., Any]:
    return _placed(function, [variable.get() for variable in _OURS])


def _watch(workers: Workers, threads: list[threading.Thread]) -> None:
    if position.get()[1] is None:  # A tool's own threads are counted with its call.
        workers.watch(thread.ident for thread in threads)


def start(workers: Workers, original: Any, thread: Any) -> None:
    thread.run = _from_here(thread.run)
    original(thread)
    _watch(workers, [thread])


def submit(
    workers: Workers, original: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    work = functools.partial(_from_here(function), *args, **kwargs)
    # The pool's own threads outlive this work, and may do somebody else's.
    future = _placed(original, [None] * len(_OURS))(pool, work)
    _watch(workers, [*pool._threads])  # noqa: SLF001
    return future


async def _to_anyio_thread(
    workers: Workers, original: Any, function: Any, *args: Any, **options: Any
) -> Any:
    """AnyIO keeps idle threads for the whole process, so this run may not have seen them start."""
    if position.get()[1] is not None:  # A tool's own threads are counted with its call.
        return await original(function, *args, **options)

    def work(*given: Any) -> Any:
        workers.watch()
        workers.has_arrived(work)
        return function(*given)

    workers.sends(work, blocks=False)
    try:
        return await original(work, *args, **options)
    finally:
        workers.has_arrived(work)


def hook_anyio(module: ModuleType) -> None:
    why, shape = "A pause waits for its threads.", "async (func, args)"
    # Without the hook, a call from such a thread is still held, but may come after the pause.
    with contextlib.suppress(Unexpected, AttributeError):
        backend = module.AsyncIOBackend
        apply([Patch(backend, "run_sync_in_worker_thread", _to_anyio_thread, _find, why, shape)])


PATCHES = [
    Patch(threading.Thread, "start", start, _find, "A program's threads are stepped too."),
    Patch(ThreadPoolExecutor, "submit", submit, _find, "So is the work that it gives to a pool."),
]
