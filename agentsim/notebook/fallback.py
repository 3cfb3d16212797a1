"""What stands in for the panel where widgets do not run, such as a notebook read on the web."""

from html import escape

from agentsim.log.tree import describe_call
from agentsim.log.values import shorten
from agentsim.simulator.cell import Cell
from agentsim.views.styled import NO_MATHS, styled

_MOST_ROWS = 60
_MOST_CALLS = 10


def static_html(cell: Cell) -> str:
    gate = cell._core.session.gate
    title = shorten(cell._core.adapter.name) + (f", cell {shorten(cell.name)}" if cell.name else "")
    lines = [shorten(cell.reason, 400)] if cell.reason else []
    if mocks := [f"{shorten(tool)} ({shorten(cell.mocks.chosen(tool))})" for tool in cell.mocks]:
        lines.append(f"Mocked in this cell: {', '.join(mocks)}")
    for call in gate.open_calls("pending")[:_MOST_CALLS]:
        what = describe_call(call.tool, call.arguments) if call.tool else "the model"
        lines.append(f"Pending: step {call.step}, {what}")
    if (hidden := len(gate.events) - _MOST_ROWS) > 0:
        lines.append(f"{hidden:,} earlier events are left out.")
    return "".join(
        [
            f'<div class="{NO_MATHS}"><div><b>{escape(title)}</b>: {cell.status}</div>',
            *(f"<div>{escape(line)}</div>" for line in lines),
            styled(gate.events[-_MOST_ROWS:]).to_html() if gate.events else "",
            "<div><i>Run this cell to get the live panel.</i></div></div>",
        ]
    )
