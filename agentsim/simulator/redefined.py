"""Tools that a notebook has defined again, after the agent was given the old ones."""

import sys
from types import FunctionType

from agentsim.adapters.common.survey import objects_of
from agentsim.mocks.catalog import Catalog
from agentsim.mocks.definitions import definition


class Redefined:
    def __init__(self, catalog: Catalog) -> None:
        self.names: tuple[str, ...] = ()
        self._catalog = catalog
        self._seen: dict[str, object] = {}

    def look(self) -> list[str]:
        """Return the names of the tools that have been defined again since the last look."""
        ipython = sys.modules.get("IPython")
        if (shell := ipython and ipython.get_ipython()) is None:
            return []
        entries, seen = self._catalog.entries, self._seen
        names = {getattr(entry.function, "__name__", entry.name) for entry in entries}
        now = {name: shell.user_ns[name] for name in names if name in shell.user_ns}
        if now.keys() == seen.keys() and all(now[name] is seen[name] for name in now):
            return []

        def as_written(thing: object) -> FunctionType | None:
            is_a_cells = type(thing) is FunctionType and thing.__globals__ is shell.user_global_ns
            return thing if is_a_cells and thing.__qualname__ in now else None  # type: ignore[attr-defined,return-value]

        held = objects_of([e.function or e.owner for e in entries], as_written)
        latest = {f.__qualname__: definition(f) for f in objects_of(now.values(), as_written)}
        stale = {
            f.__qualname__
            for f in held
            if f.__qualname__ in latest and definition(f) != latest[f.__qualname__]
        }
        before, self.names, self._seen = self.names, tuple(sorted(stale)), now
        return sorted(stale.difference(before))


def redefined_notice(names: list[str] | tuple[str, ...]) -> str:
    return (
        f"A later cell has defined {', '.join(names)} again, but this agent has the old code. "
        "Make the agent again, and give it to a new Simulator or to sim.rewind(agent=...)."
    )
