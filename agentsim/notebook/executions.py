"""What the open panels do round each run of a notebook cell."""

import functools
import os
import sys
import weakref
from contextlib import suppress

from agentsim.errors import AgentSimError
from agentsim.notebook.widget import Panel, parts_of
from agentsim.simulator.controls import core_of
from agentsim.simulator.front_end import Execution, current_execution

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
    now = None if "VOILA_REQUEST_URL" in os.environ else current_execution()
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


def _after_cell(_: object) -> None:
    for parts in filter(None, map(parts_of, list(_made_in))):
        core = core_of(parts.cell)
        before = core.redefined.names
        core.redefined.look()
        if core.redefined.names != before:
            core.settings.listeners.notify()
        if parts.saved is not None:
            parts.saved.after_cell()
