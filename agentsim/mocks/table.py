"""One scope's mocks, with their toggles."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

from agentsim.errors import MockError
from agentsim.mocks.catalog import Catalog, key_of
from agentsim.mocks.ready_made import OneOf

DECLARED = "mock"
ASSIGNED = "custom"


def keyed(mocks: Mapping[Any, Any]) -> dict[str, Any]:
    if not isinstance(mocks, Mapping):
        raise MockError(f"Mocks are a dict from tools to their mocks, not {type(mocks).__name__}.")
    return {key_of(tool): mock for tool, mock in mocks.items()}


def _named(mock: Any, name: str) -> dict[str, Any]:
    return dict(mock.options) if isinstance(mock, OneOf) else {name: mock}


class Mocks(MutableMapping[Any, Any]):
    """The mocks that are switched on, by tool. Deleting one switches it off.

    Each tool can have several named mocks, of which at most one is on.
    """

    def __init__(self, catalog: Catalog, changed: Callable[[], None]) -> None:
        self._catalog, self._changed = catalog, changed
        self._declared: dict[str, dict[str, Any]] = {}
        self._added: dict[str, dict[str, Any]] = {}
        self._chosen: dict[str, str] = {}
        # Replaced, never changed, so that the loop thread can read it while a cell writes.
        self._on: dict[str, Any] = {}

    def __getitem__(self, tool: Any) -> Any:
        return self._on[key_of(tool)]

    def __setitem__(self, tool: Any, mock: Any) -> None:
        self.add(tool, ASSIGNED, mock)

    def __delitem__(self, tool: Any) -> None:
        if key_of(tool) not in self._on:
            raise KeyError(tool)
        self.choose(tool, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._on)

    def __len__(self) -> int:
        return len(self._on)

    def __repr__(self) -> str:
        return repr(self._on)

    def options(self, tool: Any) -> dict[str, Any]:
        """A tool's mocks by name, on or off."""
        key = key_of(tool)
        return self._declared.get(key, {}) | self._added.get(key, {})

    def chosen(self, tool: Any) -> str | None:
        """The name of the tool's mock that is on."""
        return self._chosen.get(key_of(tool))

    def choose(self, tool: Any, name: str | None) -> None:
        """Switch one of a tool's mocks on, or with None, all off."""
        key = key_of(tool)
        if name is None:
            self._chosen.pop(key, None)
        elif name in self.options(key):
            self._chosen[key] = name
        else:
            names = ", ".join(self.options(key)) or "none"
            raise MockError(f"{key} has no mock named {name!r}. It has: {names}.")
        self._publish()

    def add(self, tool: Any, name: str, mock: Any) -> None:
        """Define a named mock for a tool, and switch it on."""
        key = key_of(tool)
        self._catalog.check(key)
        named = _named(mock, name)
        self._added.setdefault(key, {}).update(named)
        self.choose(key, next(iter(named)))

    def remove(self, tool: Any, name: str) -> None:
        """Forget a mock that `add` defined. One of that name from `mocks=` comes back."""
        key = key_of(tool)
        if name not in self._added.get(key, {}):
            raise MockError(f"{key} has no added mock named {name!r}.")
        del self._added[key][name]
        chosen = self._chosen.get(key)
        self.choose(key, chosen if chosen in self.options(key) else None)

    def _replace(self, mocks: Mapping[Any, Any]) -> None:
        wanted = keyed(mocks)
        for key in wanted:
            self._catalog.check(key)
        self.update(wanted)  # first, so that a run in progress finds no tool unmocked between
        for key in self.keys() - wanted.keys():
            del self[key]

    def _declare(self, mocks: Mapping[Any, Any]) -> None:
        """Take a cell's definitions in place of its earlier ones, and keep its toggles."""
        declared = {key: _named(mock, DECLARED) for key, mock in keyed(mocks).items()}
        for key in declared:
            self._catalog.check(key)
        before, self._declared = self._declared, declared
        for key, named in declared.items():
            redefined = repr(named) != repr(before.get(key))
            if redefined and key in self._added:
                self._added[key] = {n: m for n, m in self._added[key].items() if n not in named}
            chosen = self._chosen.get(key)
            if key not in before or (redefined and chosen is not None and chosen not in named):
                self._chosen[key] = next(iter(named))
        self._chosen = {
            key: name for key, name in self._chosen.items() if name in self.options(key)
        }
        self._publish()

    def _keys(self) -> list[str]:
        """Every key with a mock, on or off."""
        return [key for key in self._declared | self._added if self.options(key)]

    def _copy_to(self, other: "Mocks") -> None:
        other._declared = dict(self._declared)
        other._added = {key: dict(named) for key, named in self._added.items()}
        other._chosen = dict(self._chosen)
        other._publish()

    def _publish(self) -> None:
        self._on = {key: self.options(key)[name] for key, name in list(self._chosen.items())}
        self._changed()
