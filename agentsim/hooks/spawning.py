"""Following the threads and tasks that the user's code starts.

Each gets a path that is the same in every run, and a pause waits a moment for its calls.
The threads of a program are also made a part of its run, as Python gives them no context.
Any other agent's are only watched for their effects.
"""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.effects import stack
from agentsim.errors import StateError
from agentsim.hooks import position, runs
from agentsim.hooks.loops import running_loop
from agentsim.hooks.patching import Patch, apply
from agentsim.hooks.position import Position

_THREADS = "A program's threads, and the work that it gives to a pool, are stepped too."


@functools.cache
def follow_tasks() -> None:
    why = "Runs that are gathered are told apart by the order in which they were started."
    apply([Patch(asyncio.BaseEventLoop, "create_task", _create_task, _in_the_users_code, why)])


@functools.cache
def follow_threads() -> None:
    apply(
        [
            Patch(threading.Thread, "start", _start, _outside_a_model, _THREADS),
            Patch(ThreadPoolExecutor, "submit", _submit, _outside_a_model, _THREADS),
            Patch(Future, "add_done_callback", _add_callback, _in_a_program, _THREADS),
        ]
    )


def thread_pools(module: ModuleType) -> list[Patch]:
    hooks: dict[str, Callable[..., Any]] = {
        "apply_async": _apply,
        **dict.fromkeys(("map", "map_async", "imap", "imap_unordered"), partial(_map, False)),
        **dict.fromkeys(("starmap", "starmap_async"), partial(_map, True)),
    }
    return [
        Patch(module.ThreadPool, name, hook, _outside_a_model, _THREADS)
        for name, hook in hooks.items()
    ]


def _in_the_users_code() -> Position | None:
    """Return the position in a program or a tool. A framework keeps track of its own tasks."""
    here = position.of_context()
    return position.current() if here is not None and here.owner.is_users_code else None


def _outside_a_model() -> Position | None:
    here = position.watched()
    call = here and here.owner.call
    return None if call and call.kind == "model" else here


def _in_a_program() -> Position | None:
    if (here := _outside_a_model()) is None or position.current() is None:
        return None
    return here if runs.run_at(here).follows_threads else None


def _started_from(here: Position, code: Any) -> Position:
    if not here.owner.is_users_code:
        return here
    if here.owner.call is None:  # A tool counts as running, with all that it has started.
        runs.run_at(here).expect_more()
    while isinstance(code, partial):
        code = code.func
    return here.start(getattr(code, "__name__", type(code).__name__), stack.users_line())


def _create_task(here: Position, original: Any, loop: Any, work: Any, **options: Any) -> Any:
    # The task that `asyncio.run` makes is no more than its caller going on.
    if options.get("context") is not None or running_loop() is None:
        return original(loop, work, **options)
    return position.context_at(_started_from(here, work)).run(original, loop, work, **options)


def _moved(function: Callable[..., Any], here: Position, code: Any) -> Callable[..., Any]:
    """Return `function`, to be run by another thread as a part of the current run."""
    if _in_a_program() is None:
        return _watched(function, replace(here, started_at=stack.users_line() or here.started_at))
    there = _started_from(here, code)

    def moved(*args: Any) -> Any:
        with position.thread_at(there):
            return function(*args)

    return runs.run_at(here).for_another_thread(moved)


def _watched(function: Callable[..., Any], here: Position) -> Callable[..., Any]:
    is_unwatched = stack.is_unwatched()

    def watched(*args: Any) -> Any:
        with position.set_for_block(position.only_watched, None if is_unwatched else here):
            return function(*args)

    return watched


def _start(here: Position, original: Any, thread: Any) -> Any:
    if thread.name.startswith("agentsim") and _in_a_program() is None:
        return original(thread)  # It takes the context of each piece of work.
    run = _moved(thread.run, here, getattr(thread, "_target", None) or thread)

    def run_until_unwound() -> None:
        # This is how a program's thread is ended with its turn, and it is no error to report.
        try:
            run()
        except asyncio.CancelledError:
            pass
        except Exception:  # SQLite raises an error of its own in place of a refusal.
            if not runs.run_at(here).has_refused:
                raise

    thread.run = run_until_unwound
    return original(thread)


def _submit(
    here: Position, original: Any, pool: Any, work: Any, /, *args: Any, **kwargs: Any
) -> Any:
    moved = _moved(partial(work, *args, **kwargs), here, work)
    # The pool's own threads outlive this work, and may do somebody else's.
    return position.context_at(None).run(original, pool, moved)


def _add_callback(here: Position, original: Any, future: Any, fn: Any) -> Any:
    code = getattr(fn.func if isinstance(fn, partial) else fn, "__code__", None)
    if future.done() or code is None or not stack.is_the_users_file(code.co_filename):
        return original(future, fn)
    return original(future, _callback(here, fn))


def _apply(
    here: Position,
    original: Any,
    pool: Any,
    func: Any,
    args: Any = (),
    kwds: Any = None,
    *rest: Any,
    **options: Any,
) -> Any:
    moved = _for_a_pool(_moved(partial(func, *args, **kwds or {}), here, func))
    return original(
        pool, moved, (), {}, *map(partial(_callback, here), rest), **_callbacks(here, options)
    )


def _map(
    unpacks: bool,
    here: Position,
    original: Any,
    pool: Any,
    func: Any,
    iterable: Any,
    *rest: Any,
    **options: Any,
) -> Any:
    context = contextvars.copy_context()  # `imap` takes its items in a thread of the pool's.

    def moved(item: Any) -> Any:
        work = partial(func, *item) if unpacks else partial(func, item)
        piece = _for_a_pool(context.run(_moved, work, here, func))
        return (piece,) if unpacks else piece

    rest = tuple(map(partial(_callback, here), rest))
    return original(
        pool, lambda work: work(), map(moved, iterable), *rest, **_callbacks(here, options)
    )


def _callbacks(here: Position, options: dict[str, Any]) -> dict[str, Any]:
    return {name: _callback(here, value) for name, value in options.items()}


def _callback(here: Position, given: Any) -> Any:
    """The pool's one thread for results must outlive a callback whose run has ended."""
    if not callable(given):
        return given
    moved = _moved(given, here, given)

    def callback(result: Any) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            moved(result)

    return callback


def _for_a_pool(work: Callable[..., Any]) -> Callable[..., Any]:
    """A worker of `multiprocessing.pool` dies of what is no `Exception`, and it may be shared."""

    def run() -> Any:
        try:
            return work()
        except asyncio.CancelledError:
            raise StateError("The simulated run that gave this work has ended.") from None

    return run
