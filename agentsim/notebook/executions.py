"""What the open panels do round each run of a notebook cell."""

import functools
import sys
import weakref
from contextlib import suppress
from typing import Any

from agentsim.errors import AgentSimError, UsageError
from agentsim.notebook.export.handles import last_expression
from agentsim.notebook.widget import Panel, parts_of
from agentsim.simulator.cell import Cell, scope_of
from agentsim.simulator.controls import Controls, core_of
from agentsim.simulator.core import Core
from agentsim.simulator.front_end import Birth, Execution, current_execution, is_in_voila
from agentsim.simulator.player import Breakpoints, Player

_made_in: "weakref.WeakKeyDictionary[Panel, Execution]" = weakref.WeakKeyDictionary()
_breakpoints: dict[tuple[Birth, str], Breakpoints] = {}
"""By where a simulator was made and its agent's name, for the one that replaces it."""
_has_had_a_panel: "weakref.WeakSet[Core]" = weakref.WeakSet()


def follow_executions(panel: Panel) -> None:
    if (now := current_execution()) is not None:
        _made_in[panel] = now
        _register()
        if (parts := parts_of(panel)) is not None:
            _recall_breakpoints(parts.cell)


def _keep_breakpoints(cell: Cell) -> None:
    if (birth := (core := core_of(cell)).cells.birth) is not None:
        _breakpoints[birth, core.adapter.name] = Player(cell).breakpoints


def _recall_breakpoints(cell: Cell) -> None:
    core, player = core_of(cell), Player(cell)
    if core in _has_had_a_panel or (birth := core.cells.birth) is None:
        return
    _has_had_a_panel.add(core)
    kept = _breakpoints.get((birth, core.adapter.name))
    if kept is not None and player.breakpoints == Breakpoints():  # The code's own come first.
        with suppress(UsageError):  # It lacks one of the tools, so it is another agent.
            player.break_on(tools=kept.tools, error=kept.error, repeat=kept.repeat)


@functools.cache
def _register() -> None:
    events = sys.modules["IPython"].get_ipython().events
    events.register("pre_run_cell", _before_cell)
    events.register("post_run_cell", _after_cell)


def _before_cell(_: object) -> None:
    # Voila runs each cell once, so there the same code is another cell.
    now = None if is_in_voila() else current_execution()
    for panel, then in list(_made_in.items()):
        if (parts := parts_of(panel)) is None:
            continue
        if (core := core_of(parts.cell)).pending_rewind.goal is not None:
            with suppress(AgentSimError):  # The panel shows it.
                core.portal.block(
                    core.pending_rewind.arrival()
                )  # The code must see what the page does.
        _keep_breakpoints(parts.cell)
        if now and then.id != now.id and now.place and now.place == then.place:
            del _made_in[panel]
            panel.close()  # Its output is gone by now.


def _after_cell(result: Any) -> None:
    now = current_execution()
    for panel, then in list(_made_in.items()):
        if (parts := parts_of(panel)) is None:
            continue
        if now and result and then.id == now.id:
            _note_how_it_is_shown(parts.cell, result.info.raw_cell, result.result)
        core = core_of(parts.cell)
        before = core.redefined.names
        core.redefined.look()
        if core.redefined.names != before:
            core.settings.listeners.notify()
        if parts.saved is not None:
            parts.saved.after_cell()


def _note_how_it_is_shown(cell: Cell, code: str, value: object) -> None:
    scope, shell = scope_of(cell), sys.modules["IPython"].get_ipython()
    is_the_value = isinstance(value, Controls) and core_of(value) is core_of(cell)
    scope.shown_by = code
    scope.shown_as = last_expression(shell.transform_cell(code)) if is_the_value else None
