"""Small things about event loops, for code that may be on any thread."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

POLL = 0.25
"""Seconds after which a waiter looks up, because a wait with no timeout can miss an interrupt."""


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def call_soon(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *args: Any) -> None:
    """Have `loop` call `function`, from any thread, unless that loop has closed."""
    with contextlib.suppress(RuntimeError):
        (loop.call_soon if running_loop() is loop else loop.call_soon_threadsafe)(function, *args)
