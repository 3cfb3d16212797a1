"""Changing a framework's functions, with effect only inside a simulator's turn.

A sub-agent that a tool's body starts is out of reach of anything passed to the first agent, and
its tools would run unseen. So the hooks sit on the framework, and follow the async context.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from agentsim.errors import UsageError


class Patch(NamedTuple):
    """While `find()` finds something, `owner.name(...)` calls `hook(found, original, ...)`.

    With no `find`, `hook` fills a place that the framework has left as None.
    """

    owner: object
    name: str
    hook: Callable[..., Any]
    find: Callable[[], Any] | None
    reason: str
    stays_async: bool = False
    """Something asks whether it is a coroutine function."""


def as_a_key(kind: type) -> Patch:
    reason = "A tool can be a key in a dict of mocks. Equal tools have equal names."
    return Patch(kind, "__hash__", lambda tool: hash(tool.name), None, reason)


def apply(patches: Sequence[Patch]) -> None:
    """All of them, or none."""
    for owner, name, _, find, reason, _ in patches:
        if find is not None and not callable(getattr(owner, name, None)):
            raise UsageError(
                f"This version of the framework has no {getattr(owner, '__name__', owner)}.{name}, "
                f"which the simulator needs. ({reason}) The manual's page on frameworks lists the "
                "versions that are supported."
            )
    for owner, name, hook, find, _, stays_async in patches:
        original = getattr(owner, name)
        if find is not None:
            patched = _wrapped(original, hook, find)
            setattr(owner, name, _as_async(patched) if stays_async else patched)
        elif original is None:
            setattr(owner, name, hook)


def _as_async(function: Any) -> Any:
    @functools.wraps(function)
    async def patched(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    return patched


def _wrapped(original: Any, hook: Callable[..., Any], find: Callable[[], Any]) -> Any:
    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        if (found := find()) is None:
            return original(*args, **kwargs)
        return hook(found, original, *args, **kwargs)

    return patched
