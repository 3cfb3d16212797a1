"""Looking at the run, which changes nothing in it."""

from typing import Literal

from agentsim.log.values import capture
from agentsim.notebook.commands.registry import reading
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen.inspector import program_details
from agentsim.notebook.screen.paging import Filter, PageTurn, Show
from agentsim.notebook.screen.patches import Data


@reading
async def set_filter(
    state: PanelState, show: Show, tool: str, search: str, row: int | None = None
) -> int | None:
    """Return the row to keep in view: `row`, or the first match of a search being cleared."""
    view = state.view
    if row is None and view.filter.search.strip() and not search.strip():
        row = view.timeline.first_row
    view.filter = Filter(show, tool[:1000], search[:1000])
    view.timeline.restrict(view.filter, around=row)
    return row


@reading
async def turn_page(
    state: PanelState, pane: Literal["timeline", "conversation"], page: PageTurn
) -> None:
    (state.view.timeline if pane == "timeline" else state.view.conversation).turn_page(page)


@reading
async def show_step(state: PanelState, step: int) -> int | None:
    """Turn to the first row of a step, and return it."""
    events = enumerate(state.view.book.events)
    row = next((row for row, event in events if step in (event.step, event.model_step)), None)
    if row is not None:
        state.view.timeline.reveal(row)
    return row


@reading
async def inspect_row(state: PanelState, row: int, more: bool) -> Data:
    state.view.timeline.reveal(row)
    return state.view.inspector.row_details(row, more)


@reading
async def inspect_chat(state: PanelState, call: int, more: bool, recorded: bool = False) -> Data:
    return state.view.inspector.chat_details(call, more, recorded)


@reading
async def inspect_program(state: PanelState) -> Data:
    await state.core.pending_rewind.arrival(hurry=False)
    cell = state.cell
    return program_details(state.view.book.asides[:], cell.state, capture(cell.result))
