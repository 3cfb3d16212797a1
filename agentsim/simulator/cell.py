"""A simulator as one notebook cell sees it."""

from collections.abc import Mapping
from typing import Any, Self

from agentsim.mocks.table import Mocks
from agentsim.simulator.cell_scopes import Scope
from agentsim.simulator.controls import Controls
from agentsim.simulator.core import Core
from agentsim.simulator.lifetime import Lifetime


class Cell(Controls):
    """Has all that a simulator has, and displays as the panel. Made by `sim.cell()`.

    Its mocks hold for steps made through it, and through its panel. Its forks are cells too.
    """

    def __init__(self, lifetime: Lifetime, scope: Scope) -> None:
        self._lifetime, self._core, self._scope = lifetime, lifetime.core, scope

    @property
    def name(self) -> str | None:
        return self._scope.name

    @property
    def mocks(self) -> Mocks:
        """This cell's mocks that are switched on."""
        return self._scope.mocks

    @mocks.setter
    def mocks(self, mocks: Mapping[Any, Any]) -> None:
        self.mocks._replace(mocks)

    def cell(self, name: str | None = None, *, mocks: Mapping[Any, Any] | None = None) -> "Cell":
        """Another cell of the same simulator."""
        return Cell(self._lifetime, self._core.cells.make(name, mocks))

    def _cell_mocks(self) -> Mocks:
        return self._scope.mocks

    def _around(self, core: Core) -> Self:
        copies = self._core.cells.copy_to(core.cells)
        return type(self)(Lifetime(core), copies.get(self._scope) or core.cells.adopt(self._scope))

    def _repr_mimebundle_(self, **_: Any) -> Any:
        from agentsim import notebook

        return notebook.mimebundle(self)
