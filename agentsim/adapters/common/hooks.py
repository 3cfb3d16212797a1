"""Wrapping a framework's functions, with effect only inside a simulator's turn.

A sub-agent that a tool's body starts is out of reach of anything passed to the first agent, and
its tools would run unseen. So the hooks sit on the framework, and follow the async context.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from agentsim.errors import UsageError

Hook = TypeVar("Hook", bound=Callable[..., Any])


def intercept(owner: object, name: str, find: Callable[[], Any]) -> Callable[[Hook], Hook]:
    """While `find()` finds something, call `hook(found, original, ...)` for `owner.name(...)`."""
    original = getattr(owner, name, None)
    if original is None:
        raise UsageError(
            f"This version of the framework has no {getattr(owner, '__name__', owner)}.{name}, "
            "without which its calls cannot be intercepted. The manual's page on frameworks "
            "lists the versions that are supported."
        )

    def install(hook: Hook) -> Hook:
        @functools.wraps(original)
        def intercepted(*args: Any, **kwargs: Any) -> Any:
            if (found := find()) is None:
                return original(*args, **kwargs)
            return hook(found, original, *args, **kwargs)

        setattr(owner, name, intercepted)
        return hook

    return install


def allow_as_key(kind: Any) -> None:
    """Let a framework's tools be keys in a dict of mocks. Equal tools have equal names."""
    if kind.__hash__ is None:
        kind.__hash__ = lambda tool: hash(tool.name)
