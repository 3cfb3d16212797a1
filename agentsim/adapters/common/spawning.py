"""Following the threads and tasks that the user's code starts.

Each gets a path that is the same in every run, and a pause waits a moment for its calls.
The threads of a program are also made a part of its run, as Python gives them no context.
"""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from agentsim.adapters.common.hosts import host_of
from agentsim.adapters.common.patching import Patch, apply
from agentsim.adapters.common.runs import current_run
from agentsim.runtime import position
from agentsim.runtime.portal import running_loop
from agentsim.runtime.position import Position


@functools.cache
def follow_tasks() -> None:
    why = "Runs that are gathered are told apart by the order in which they were started."
    apply([Patch(asyncio.BaseEventLoop, "create_task", _create_task, _in_the_users_code, why)])


@functools.cache
def follow_threads() -> None:
    why = "A program's threads, and the work that it gives to a pool, are stepped too."
    apply(
        [
            Patch(threading.Thread, "start", _start, _in_a_program, why),
            Patch(ThreadPoolExecutor, "submit", _submit, _in_a_program, why),
        ]
    )


def _in_the_users_code() -> Position | None:
    """Return the position in a program or a tool. A framework keeps track of its own tasks."""
    here = position.of_context()
    return position.current() if here is not None and here.owner.is_users_code else None


def _in_a_program() -> Position | None:
    if (here := position.current()) is None or (
        here.owner.call and here.owner.call.kind == "model"
    ):
        return None
    host = host_of(here.owner.invocation)
    return here if host.is_program and host.portal.is_away else None


def _started_from(here: Position, code: Any) -> Position:
    if not here.owner.is_users_code:
        return here
    if here.owner.call is None:  # A tool counts as running, with all that it has started.
        invocation = here.owner.invocation
        host_of(invocation).portal.soon(invocation.expect_more)
    while isinstance(code, functools.partial):
        code = code.func
    return here.start(getattr(code, "__name__", type(code).__name__))


def _create_task(here: Position, original: Any, loop: Any, work: Any, **options: Any) -> Any:
    # The task that `asyncio.run` makes is no more than its caller going on.
    if options.get("context") is not None or running_loop() is None:
        return original(loop, work, **options)
    return position.context_at(_started_from(here, work)).run(original, loop, work, **options)


def _moved(function: Callable[..., Any], here: Position, code: Any) -> Callable[..., Any]:
    """Return `function`, to be run by another thread as a part of the current run."""
    there, run = _started_from(here, code), current_run.get()

    def moved() -> Any:
        token = current_run.set(run)
        try:
            with position.thread_at(there):
                return function()
        finally:
            current_run.reset(token)

    return moved


def _start(here: Position, original: Any, thread: Any) -> None:
    run = _moved(thread.run, here, getattr(thread, "_target", None) or thread)

    def run_until_unwound() -> None:
        # This is how a program's thread is ended with its turn, and it is no error to report.
        with contextlib.suppress(asyncio.CancelledError):
            run()

    thread.run = run_until_unwound
    original(thread)


def _submit(
    here: Position, original: Any, pool: Any, work: Any, /, *args: Any, **kwargs: Any
) -> Any:
    moved = _moved(functools.partial(work, *args, **kwargs), here, work)
    # The pool's own threads outlive this work, and may do somebody else's.
    return position.context_at(None).run(original, pool, moved)
