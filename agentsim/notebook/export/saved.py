"""A table of the run, as an output of its own, for a notebook that is read with no kernel.

JupyterLab shows an error for a widget whose kernel has gone, and none of that output's other
forms. So the table goes before it and is kept up to date, and a live panel hides it.
"""

import contextvars
import sys
import time
import uuid
from contextlib import suppress
from html import escape

from agentsim.log.events import Event
from agentsim.log.requests import Request
from agentsim.log.tree import describe_call
from agentsim.log.values import shorten
from agentsim.notebook.experiments.report import report_html, verdict_in_words
from agentsim.notebook.experiments.studies import is_same_run, studies_of
from agentsim.simulator.cell import Cell
from agentsim.simulator.controls import core_of
from agentsim.simulator.view import LiveRun
from agentsim.views.rows import row_of
from agentsim.views.styled import NO_MATHS, TINTS

FOOTER = "<div><i>Run this cell to get the live panel.</i></div>"
_MOST_ROWS = 100
_MOST_CALLS = 10
_QUIET, _LONGEST_WAIT = 0.7, 10.0  # seconds
_CELL = "text-align: left; vertical-align: top; padding: 3px 10px"
# The widget's error is bare text. A widget that works has elements.
_STYLE = f"""<style>
.agentsim-saved td {{ {_CELL} }}
.jp-OutputArea-child:has(.agentsim-saved) + * > .jupyter-widgets:not(:has(*)) {{ font-size: 0 }}
.jp-OutputArea-child:has(.agentsim-saved) + * > .jupyter-widgets:not(:has(*))::before {{
  content: "Run this cell to get the live panel."; font: italic 14px sans-serif }}
</style>"""


def static_html(cell: Cell, mark: str = "") -> str:
    live = LiveRun(cell)
    events, requests = live.log.events[:], live.log.requests.copy()
    title = shorten(live.agent_name) + (f", cell {shorten(cell.name)}" if cell.name else "")
    lines = [shorten(cell.reason, 400)] if cell.reason else []
    studies = studies_of(cell)
    if (study := studies.current) and study.check and is_same_run(study, events):
        lines.append(verdict_in_words(study.describe()))
    if mocks := [f"{shorten(tool)} ({shorten(cell.mocks.chosen(tool))})" for tool in cell.mocks]:
        lines.append(f"Mocked in this cell: {', '.join(mocks)}")
    for call in live.pending[:_MOST_CALLS]:
        what = describe_call(call.tool, call.arguments) if call.tool else "the model"
        lines.append(f"Pending: step {call.step}, {what}")
    if (hidden := len(events) - _MOST_ROWS) > 0:
        lines.append(f"{hidden:,} earlier events are left out. to_html(path) writes all of them.")
    rows = "".join(_row(event, requests) for event in events[-_MOST_ROWS:])
    return (
        f'<div class="agentsim-saved {mark} {NO_MATHS}">{_STYLE}'
        f"<div><b>{escape(title)}</b>: {cell.status}</div>"
        + "".join(f"<div>{escape(line)}</div>" for line in lines)
        + f"<table>{rows}</table>{report_html(studies.all)}</div>"
    )


def _row(event: Event, requests: dict[int, Request]) -> str:
    row = row_of(event, requests)
    agent = "↳ " * event.depth + shorten(event.agent, 40)
    cells = "".join(
        f"<td>{escape(str(c))}</td>" for c in (event.step, agent, row.kind, row.content(300))
    )
    return f'<tr style="background: {TINTS.get(row.look.style, "none")}">{cells}</tr>'


def has_kernel() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class SavedTable:
    """A table that displays itself, and updates after each cell and when clicks have paused."""

    _changed_at = 0.0  # All tables share it: drawing one would delay a click in any panel.

    def __init__(self, cell: Cell) -> None:
        from IPython.display import DisplayHandle

        self.mark = f"agentsim-{uuid.uuid4().hex}"
        self._cell: Cell | None = cell
        self._loop, self._listeners = core_of(cell).portal.loop, core_of(cell).settings.listeners
        self._context = contextvars.copy_context()
        self._waits_since = 0.0
        self._is_due = False
        self._output = DisplayHandle()  # type: ignore[no-untyped-call]
        self._output.display(self._bundle(cell), raw=True)  # type: ignore[no-untyped-call]
        self._listeners.add(self._changed)

    def close(self) -> None:
        self._cell = None
        self._listeners.remove(self._changed)

    def after_cell(self) -> None:
        """Send a pending update now, because nbconvert keeps only what is sent during a cell."""
        if self._is_due:
            self._is_due = False
            self._send()

    def _bundle(self, cell: Cell) -> dict[str, str]:
        return {"text/html": static_html(cell, self.mark), "text/plain": shorten(repr(cell), 1000)}

    def _send(self) -> None:
        if (cell := self._cell) is not None:
            self._output.update(self._bundle(cell), raw=True)  # type: ignore[no-untyped-call]

    def _changed(self) -> None:
        SavedTable._changed_at, self._is_due = time.monotonic(), True
        if not self._waits_since:
            self._waits_since = self._changed_at
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._when_quiet, context=self._context.copy())

    def _when_quiet(self) -> None:
        due = min(self._changed_at + _QUIET, self._waits_since + _LONGEST_WAIT)
        if (wait := due - time.monotonic()) > 0:
            self._loop.call_later(wait, self._when_quiet)
        else:
            self._waits_since = 0.0
            if self._is_due:
                self._send()
