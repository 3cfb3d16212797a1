"""Each notebook cell's mocks. They live on the simulator, as a cell's context does not last."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from agentsim.errors import UsageError
from agentsim.mocks.table import MockTable
from agentsim.recording import check_success
from agentsim.simulator.clicks import Clicks
from agentsim.simulator.front_end import Execution, current_execution, next_birth


@dataclass(eq=False)
class Scope:
    name: str | None
    mocks: MockTable
    declared_in: Execution | None = None
    success: Callable[[Any], Any] | None = None
    models: Mapping[str, Any] = field(default_factory=dict)
    experiments: Any = field(default=None, init=False)
    """What the panel has measured. It outlasts a panel, and is not copied to a fork."""
    clicks: Clicks | None = field(default=None, init=False)
    """What its panel did to its mocks. The first `Cell` of the scope sets it."""
    shown_by: str = field(default="", init=False)
    """The code of the notebook cell that last showed its panel."""
    shown_as: str | None = field(default=None, init=False)
    """That cell's last expression, if the panel was its value."""


class CellScopes:
    def __init__(self, new_mocks: Callable[[], MockTable]) -> None:
        self.birth = next_birth()
        self._new_mocks = new_mocks
        self._scopes: dict[tuple[str, str], Scope] = {}
        # By cell id; the one entry under None is for the latest execution that had no id.
        self._made: dict[str | None, tuple[Execution, Scope]] = {}

    def make(
        self,
        name: str | None,
        mocks: Mapping[Any, Any] | None,
        success: Callable[[Any], Any] | None = None,
        models: Mapping[str, Any] | None = None,
    ) -> Scope:
        """Return the scope that `sim.cell(name, mocks=mocks)` means, and make it this cell's."""
        if name is not None and (not isinstance(name, str) or not name):
            raise UsageError(f"A cell's name is text, not {name!r:.60}. Give mocks as mocks=.")
        if success is not None:
            check_success(success)
        if not isinstance(models or {}, Mapping) or {type(name) for name in models or ()} - {str}:
            raise UsageError(f"models is a dict from names to models, not {models!r:.60}.")
        now = current_execution()
        scope = self._find(name, now)
        scope.success = success or scope.success
        scope.models = scope.models if models is None else dict(models)
        before = scope.declared_in
        if mocks is not None:
            scope.mocks.declare(mocks)
            scope.declared_in = now
        elif (
            now
            and before
            and now.cell_id
            and now.cell_id == before.cell_id
            and now.code != before.code
        ):
            scope.mocks.declare({})  # The cell that gave them no longer does.
        if now is not None:
            self._made[now.cell_id] = (now, scope)
        return scope

    def current(self) -> Scope | None:
        """Return the running cell's latest scope: from this run, or an earlier one of its code."""
        if not self._made or (now := current_execution()) is None or now.cell_id not in self._made:
            return None
        then, scope = self._made[now.cell_id]
        # A cell that only shows the panel keeps its toggles, however its code is edited.
        only_toggles = scope.name is None and scope.declared_in is None
        same_cell = now.cell_id is not None and (then.code == now.code or only_toggles)
        return scope if then.id == now.id or same_cell else None

    def copy_from(self, other: Self) -> dict[Scope, Scope]:
        """Copy another simulator's scopes, and return each one's copy."""
        copies = {}
        for scope in (*other._scopes.values(), *(scope for _, scope in other._made.values())):
            if scope not in copies:
                copies[scope] = self.adopt(scope)
        self._scopes = {key: copies[scope] for key, scope in other._scopes.items()}
        self._made = {key: (when, copies[scope]) for key, (when, scope) in other._made.items()}
        return copies

    def adopt(self, scope: Scope) -> Scope:
        """Return a copy, for this simulator, of another's scope."""
        copy = replace(scope, mocks=self._new_mocks())
        copy.mocks.copy_from(scope.mocks)
        return copy

    def _find(self, name: str | None, now: Execution | None) -> Scope:
        if name is not None:
            key = ("name", name)
        elif now is None:
            return Scope(None, self._new_mocks())
        elif now.cell_id is not None:
            key = ("cell", now.cell_id)
        else:
            key = ("execution", now.id)
            if key not in self._scopes:  # An earlier execution can never ask for its scope again.
                self._scopes = {k: s for k, s in self._scopes.items() if k[0] != "execution"}
        if key not in self._scopes:
            self._scopes[key] = Scope(name, self._new_mocks())
        return self._scopes[key]
