"""Changing a framework's functions, with effect only inside a simulator's turn.

A sub-agent that a tool's body starts is out of reach of anything passed to the first agent, and
its tools would run unseen. So the hooks sit on the framework, and follow the async context.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from agentsim.errors import UsageError
from agentsim.hooks.shapes import Use, difference


class Unexpected(UsageError):
    """The installed version of a library differs in something that our hooks rely on."""


class Patch(NamedTuple):
    """While `find()` finds something, `owner.name(...)` calls `hook(found, original, ...)`.

    With no `find`, `hook` fills a place that the framework has left as None.
    """

    owner: object
    name: str
    hook: Callable[..., Any]
    find: Callable[[], Any] | None
    reason: str
    shape: str | None = None
    """The function's kind and the parameters that the hook relies on, as in `shapes.py`."""
    stays_async: bool = False
    """Something asks whether it is a coroutine function."""


def as_a_key(kind: type) -> Patch:
    reason = "A tool can be a key in a dict of mocks. Equal tools have equal names."
    return Patch(kind, "__hash__", lambda tool: hash(tool.name), None, reason)


def check(patches: Sequence[Patch], uses: Sequence[Use] = ()) -> None:
    """Raise `Unexpected` unless all that is patched or used is as it was when it was tested."""
    hooked = (Use(p.owner, p.name, p.shape, p.hook) for p in patches if p.find is not None)
    for use in (*hooked, *uses):
        if problem := difference(use):
            raise Unexpected(problem)


def apply(patches: Sequence[Patch], uses: Sequence[Use] = ()) -> None:
    """Apply all of them, or none. `uses` are what their hooks rely on besides."""
    check(patches, uses)
    for owner, name, hook, find, _, _, stays_async in patches:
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
