"""A framework's toolset that several simulators use closes when the last of them does."""

from collections import Counter
from collections.abc import Awaitable, Callable

from agentsim.engine.resources import Resources

_holders: Counter[int] = Counter()


def is_held(shared: object) -> bool:
    return id(shared) in _holders


def hold(resources: Resources, shared: object, close: Callable[[], Awaitable[object]]) -> None:
    if shared in resources:
        return
    key = id(shared)  # It stays this object's, as `resources` keeps it alive.
    _holders[key] += 1

    async def release() -> None:
        _holders[key] -= 1
        if not _holders[key]:
            del _holders[key]
            await close()

    resources.hold(shared, release)
