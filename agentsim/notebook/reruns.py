"""Closing a notebook cell's panels when it runs again, as their outputs are gone by then."""

import functools
import os
import sys
import weakref

from agentsim.notebook.widget import Panel
from agentsim.simulator.front_end import Execution, current_execution

_made_in: "weakref.WeakKeyDictionary[Panel, Execution]" = weakref.WeakKeyDictionary()


def close_on_rerun(panel: Panel) -> None:
    # Voila runs each cell once, so there the same code is another cell.
    if (now := current_execution()) is not None and "VOILA_REQUEST_URL" not in os.environ:
        _made_in[panel] = now
        _watch_executions()


@functools.cache
def _watch_executions() -> None:
    sys.modules["IPython"].get_ipython().events.register("pre_run_cell", _close_earlier)


def _close_earlier(_: object) -> None:
    if (now := current_execution()) is None:
        return
    for panel, then in list(_made_in.items()):
        # Where the front end gives no id, a cell is known by its code.
        place = now.cell_id or now.code
        if then.id != now.id and place and place == (then.cell_id or then.code):
            del _made_in[panel]
            panel.close()
