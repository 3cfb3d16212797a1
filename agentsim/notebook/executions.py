"""What the open panels do round each run of a notebook cell."""

import functools
import sys
import weakref
from contextlib import suppress
from typing import Any

from agentsim.errors import AgentSimError
from agentsim.notebook.export.handles import last_expression
from agentsim.notebook.widget import Panel, parts_of
from agentsim.simulator.cell import Cell, scope_of
from agentsim.simulator.controls import Controls, core_of
from agentsim.simulator.front_end import Execution, current_execution, is_in_voila

_made_in: "weakref.WeakKeyDictionary[Panel, Execution]" = weakref.WeakKeyDictionary()


def follow_executions(panel: Panel) -> None:
    if (now := current_execution()) is not None:
        _made_in[panel] = now
        _register()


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
        # Where the front end gives no id, a cell is known by its code.
        place = now and (now.cell_id or now.code)
        if now and then.id != now.id and place and place == (then.cell_id or then.code):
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
