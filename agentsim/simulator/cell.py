"""A simulator as one notebook cell sees it."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from agentsim import display
from agentsim.mocks.table import MockTable
from agentsim.simulator.cell_scopes import Scope
from agentsim.simulator.clicks import Clicks, recall_clicks
from agentsim.simulator.controls import Controls
from agentsim.simulator.core import Core
from agentsim.simulator.lifetime import Lifetime


class Cell(Controls):
    """A simulator with one notebook cell's mocks, which displays as the panel.

    Made by `sim.cell()`.

    Its mocks hold for steps made through it, and through its panel. Its forks are cells too.
    """

    def __init__(self, lifetime: Lifetime, scope: Scope) -> None:
        self._lifetime, self._core, self._scope = lifetime, lifetime.core, scope
        if scope.clicks is None:
            birth, agent = self._core.cells.birth, self._core.adapter.name
            scope.clicks = recall_clicks(birth, agent, scope.name, scope.mocks)

    @property
    def name(self) -> str | None:
        return self._scope.name

    def cell(
        self,
        name: str | None = None,
        *,
        mocks: Mapping[Any, Any] | None = None,
        success: Callable[[Any], Any] | None = None,
        models: Mapping[str, Any] | None = None,
    ) -> "Cell":
        """Another cell of the same simulator."""
        return Cell(self._lifetime, self._core.cells.make(name, mocks, success, models))

    def _own_mocks(self) -> MockTable:
        return self._scope.mocks

    def _cell_mocks(self) -> MockTable:
        return self._scope.mocks

    def _around(self, core: Core) -> Self:
        copies = core.cells.copy_from(self._core.cells)
        return type(self)(Lifetime(core), copies.get(self._scope) or core.cells.adopt(self._scope))

    def _repr_mimebundle_(self, **_: Any) -> Any:
        return display.mimebundle(self)


def mocks_of(cell: Cell) -> MockTable:
    return scope_of(cell).mocks


def clicks_of(cell: Cell) -> Clicks:
    clicks = scope_of(cell).clicks
    assert clicks is not None
    return clicks


def scope_of(cell: Cell) -> Scope:
    return cell._scope  # noqa: SLF001


def second_handle(cell: Cell) -> Cell:
    """Return the same cell, but with a place of its own in the log for `expect`."""
    return Cell(cell._lifetime, scope_of(cell))  # noqa: SLF001
