"""The panel, which shows and controls a simulator in a notebook.

`run_view` describes the whole screen as JSON data, a `channel` sends the browser what changed in
it, and the modules in `static/` draw that. What the browser may ask for is in `commands`.
"""

from collections.abc import Sequence
from typing import Any

from agentsim.errors import UsageError
from agentsim.log.values import shorten
from agentsim.notebook.executions import follow_executions
from agentsim.notebook.export.saved import FOOTER, SavedTable, has_kernel, static_html
from agentsim.notebook.widget import Panel
from agentsim.simulator.cell import Cell
from agentsim.simulator.simulator import Simulator

__all__ = ["Panel", "mimebundle", "panel"]


def panel(cell: Cell | Simulator, *, prompts: Sequence[str] = ()) -> Panel:
    """The panel as a widget, to put in a layout. `prompts` are messages to offer with one click.

    It lasts until its `close()`, or until the notebook cell that made it runs again.
    """
    if isinstance(cell, Simulator):
        cell = cell.cell()
    if not isinstance(cell, Cell):
        raise UsageError(f"panel() takes a simulator or its cell(), not {type(cell).__name__}.")
    if isinstance(prompts, str) or not all(isinstance(prompt, str) for prompt in prompts):
        raise UsageError("prompts must be a list of messages.")
    widget = Panel(cell, prompts)
    follow_executions(widget)
    return widget


def mimebundle(cell: Cell) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the live panel, with a table and a line of text for wherever widgets do not run."""
    saved = SavedTable(cell) if has_kernel() else None
    follow_executions(widget := Panel(cell, (), saved))
    data, metadata = widget.view_bundle()
    html = FOOTER if saved else static_html(cell) + FOOTER
    return {**data, "text/html": html, "text/plain": shorten(repr(cell), 1000)}, metadata
