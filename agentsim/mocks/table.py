"""One scope's mocks, with their toggles."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentsim.errors import MockError
from agentsim.mocks.catalog import EVERY_TOOL, Catalog, key_of
from agentsim.mocks.definitions import definition
from agentsim.mocks.ready_made import OneOf
from agentsim.mocks.stand_ins import FromLogs

DECLARED = "mock"
ASSIGNED = "custom"
LOGS = "logs"


@dataclass(frozen=True)
class EveryTool:
    """What stands under `EVERY_TOOL`: a mock, and the tools for which it is switched off."""

    mock: Any
    but: frozenset[str] = frozenset()


class InForce(NamedTuple):
    """The mocks that are on, by key, and the names that the user has given to some of them."""

    mocks: dict[str, Any]
    names: dict[str, str]


def keyed(mocks: Mapping[Any, Any]) -> dict[str, Any]:
    if not isinstance(mocks, Mapping):
        raise MockError(f"Mocks are a dict from tools to their mocks, not {type(mocks).__name__}.")
    by_key = {key_of(tool): mock for tool, mock in mocks.items()}
    if EVERY_TOOL in by_key and not isinstance(by_key[EVERY_TOOL], EveryTool):
        by_key[EVERY_TOOL] = EveryTool(by_key[EVERY_TOOL])
    return by_key


def _named(mock: Any, name: str) -> dict[str, Any]:
    if isinstance(mock, EveryTool):
        return {LOGS if isinstance(mock.mock, FromLogs) else f"{name} for all": mock.mock}
    return dict(mock.options) if isinstance(mock, OneOf) else {name: mock}


def _definitions(named: Mapping[str, Any]) -> list[object]:
    return [(name, definition(mock)) for name, mock in named.items()]


class Mocks(MutableMapping[Any, Any]):
    """The mocks that are switched on, by tool. Deleting one switches it off.

    Each tool can have several named mocks, of which at most one is on.
    """

    def __init__(self, table: "MockTable") -> None:
        self._table = table

    def __getitem__(self, tool: Any) -> Any:
        key = key_of(tool)
        if key not in self._table.on and (name := self._table.chosen_for(key)) is not None:
            return self._table.options(key)[name]
        return self._table.on[key]

    def __setitem__(self, tool: Any, mock: Any) -> None:
        self._table.add(key_of(tool), None, mock)

    def __delitem__(self, tool: Any) -> None:
        if tool not in self:
            raise KeyError(tool)
        self.choose(tool, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.on)

    def __len__(self) -> int:
        return len(self._table.on)

    def __repr__(self) -> str:
        return repr(self._table.on)

    def _ipython_key_completions_(self) -> list[str]:
        return list(dict.fromkeys(entry.name for entry in self._table.catalog.entries))

    def options(self, tool: Any) -> dict[str, Any]:
        """A tool's mocks by name, on or off."""
        return self._table.options(key_of(tool))

    def chosen(self, tool: Any) -> str | None:
        """The name of the tool's mock that is on."""
        return self._table.chosen_for(key_of(tool))

    def choose(self, tool: Any, name: str | None) -> None:
        """Switch one of a tool's mocks on, or with None, all off."""
        self._table.choose(key_of(tool), name)

    def add(self, tool: Any, name: str, mock: Any) -> None:
        """Define a named mock for a tool, and switch it on."""
        self._table.add(key_of(tool), name, mock)

    def remove(self, tool: Any, name: str) -> None:
        """Forget a mock that `add` defined. One of that name from `mocks=` comes back."""
        self._table.remove(key_of(tool), name)


class MockTable:
    """The storage behind `Mocks`, which takes keys in place of tools."""

    def __init__(self, catalog: Catalog, changed: Callable[[], None]) -> None:
        self.catalog, self._changed = catalog, changed
        self.declared: dict[str, dict[str, Any]] = {}
        self.added: dict[str, dict[str, Any]] = {}
        self.chosen: dict[str, str] = {}
        self._left_out: frozenset[str] = frozenset()
        """The tools for which the mock of `EVERY_TOOL` is switched off."""
        self._declared_with_names: frozenset[str] = frozenset()
        """The keys for which a `one_of` was declared."""
        self._added_unnamed: frozenset[tuple[str, str]] = frozenset()
        """The key and the name of each added mock whose name is ours."""
        # Replaced, never changed, so that the loop thread can read it while a cell writes.
        self.in_force = InForce({}, {})
        self.for_users = Mocks(self)

    @property
    def on(self) -> dict[str, Any]:
        return self.in_force.mocks

    def options(self, key: str) -> dict[str, Any]:
        return self._own_options(EVERY_TOOL) | self._own_options(key)

    def _own_options(self, key: str) -> dict[str, Any]:
        return self.declared.get(key, {}) | self.added.get(key, {})

    def chosen_for(self, key: str) -> str | None:
        if key in self.chosen or key in self._left_out:
            return self.chosen.get(key)
        return self.chosen.get(EVERY_TOOL)

    def choose(self, key: str, name: str | None) -> None:
        is_for_all = self.options(key).get(name or "") is self.options(EVERY_TOOL).get(name or "")
        if name is None:
            self.chosen.pop(key, None)
            if EVERY_TOOL in self.chosen:
                self._left_out |= {key}
        elif key != EVERY_TOOL and is_for_all and name == self.chosen.get(EVERY_TOOL):
            self.chosen.pop(key, None)
            self._left_out -= {key}
        elif name in self.options(key):
            self.chosen[key] = name
        else:
            names = ", ".join(self.options(key)) or "none"
            raise MockError(f"{key} has no mock named {name!r}. It has: {names}.")
        self._publish()

    def add(self, key: str, name: str | None, mock: Any) -> None:
        self.catalog.check(key)
        if key == EVERY_TOOL:
            mock = keyed({key: mock})[key]
            self._left_out = mock.but
        named = _named(mock, ASSIGNED if name is None else name)
        entries = {(key, each) for each in named}
        if isinstance(mock, EveryTool) or (name is None and not isinstance(mock, OneOf)):
            self._added_unnamed |= entries
        else:
            self._added_unnamed -= entries
        self.added.setdefault(key, {}).update(named)
        self.choose(key, next(iter(named)))

    def remove(self, key: str, name: str) -> None:
        if name not in self.added.get(key, {}):
            raise MockError(f"{key} has no added mock named {name!r}.")
        del self.added[key][name]
        if self.chosen.get(key) not in self.options(key):
            self.chosen.pop(key, None)
        self._publish()

    def replace(self, mocks: Mapping[Any, Any]) -> None:
        wanted = keyed(mocks)
        for key in wanted:
            self.catalog.check(key)
        # New mocks go on first, so that a run in progress never finds a tool unmocked.
        for key, mock in wanted.items():
            self.add(key, None, mock)
        self.chosen = {key: name for key, name in self.chosen.items() if key in wanted}
        self._publish()

    def declare(self, mocks: Mapping[Any, Any]) -> None:
        """Take a cell's definitions in place of its earlier ones, and keep its toggles."""
        given = keyed(mocks)
        declared = {key: _named(mock, DECLARED) for key, mock in given.items()}
        for key in declared:
            self.catalog.check(key)
        before, self.declared = self.declared, declared
        self._declared_with_names = frozenset(k for k in given if isinstance(given[k], OneOf))
        for key, named in declared.items():
            redefined = _definitions(named) != _definitions(before.get(key, {}))
            if redefined and key in self.added:
                self.added[key] = {n: m for n, m in self.added[key].items() if n not in named}
            chosen = self.chosen.get(key)
            if key not in before or (redefined and chosen is not None and chosen not in named):
                self.chosen[key] = next(iter(named))
        self.chosen = {key: name for key, name in self.chosen.items() if name in self.options(key)}
        self._publish()

    def every_key(self) -> list[str]:
        """Return every tool's key that has a mock or a toggle of its own, on or off."""
        keys = [key for key in self.declared | self.added if self._own_options(key)]
        left_out = sorted(self._left_out) if EVERY_TOOL in self.chosen else []
        return [key for key in dict.fromkeys([*keys, *left_out]) if key != EVERY_TOOL]

    def copy_from(self, other: "MockTable") -> None:
        self.declared, self.chosen = dict(other.declared), dict(other.chosen)
        self.added = {key: dict(named) for key, named in other.added.items()}
        self._left_out = other._left_out  # noqa: SLF001
        self._declared_with_names = other._declared_with_names  # noqa: SLF001
        self._added_unnamed = other._added_unnamed  # noqa: SLF001
        self._publish()

    def _is_the_users_name(self, key: str, name: str) -> bool:
        if name in self.added.get(key, {}):
            return (key, name) not in self._added_unnamed
        return key in self._declared_with_names and name in self.declared[key]

    def _publish(self) -> None:
        chosen = list(self.chosen.items())
        on = {key: self.options(key)[name] for key, name in chosen}
        if EVERY_TOOL in on:
            on[EVERY_TOOL] = EveryTool(on[EVERY_TOOL], self._left_out)
        names = {key: name for key, name in chosen if self._is_the_users_name(key, name)}
        self.in_force = InForce(on, names)
        self._changed()
