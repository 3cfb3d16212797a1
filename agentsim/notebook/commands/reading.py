"""Looking at the run, which changes nothing in it."""

import asyncio
from typing import Literal

from agentsim.log.values import capture
from agentsim.notebook.commands.registry import reading
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen.glimpse import glimpse
from agentsim.notebook.screen.inspector import program_details
from agentsim.notebook.screen.lines import Filter, Show, event_key
from agentsim.notebook.screen.paging import PageTurn
from agentsim.notebook.screen.patches import Data


@reading
async def set_filter(
    state: PanelState, show: Show, tool: str, search: str, line: int | None = None
) -> int | None:
    """Return the line to keep in view: `line`, or the first match of a search being cleared."""
    view = state.view
    if line is None and view.filter.search.strip() and not search.strip():
        line = view.timeline.first_key
    view.filter = Filter(show, tool[:1000], search[:1000])
    view.timeline.start_over(around=line)
    return line


@reading
async def turn_page(
    state: PanelState, pane: Literal["timeline", "conversation"], page: PageTurn
) -> None:
    (state.view.timeline if pane == "timeline" else state.view.conversation).turn_page(page)


@reading
async def show_step(state: PanelState, step: int) -> int | None:
    """Turn to the first line of a step, and return its key."""
    if (key := state.view.lines.find(step)) is not None:
        state.view.timeline.reveal(key)
    return key


@reading
async def read_stretch(state: PanelState, at: int) -> Data:
    """Return what a drag of the scrubber shows round step `at`. The agent stays put."""
    view = state.view
    return await asyncio.to_thread(
        glimpse, view.longest_log(), view.filter, view.lines.is_replay, at
    )


@reading
async def refresh(state: PanelState) -> None:
    """Commands start in order, so with this answer the page shows where the last one has aimed."""


@reading
async def inspect_row(state: PanelState, row: int, more: bool) -> Data:
    state.view.timeline.reveal(event_key(row))
    return state.view.inspector.line_details(event_key(row), more)


@reading
async def inspect_step(state: PanelState, step: int, more: bool) -> Data:
    return state.view.inspector.step_details(step, more)


@reading
async def inspect_chat(state: PanelState, call: int, more: bool, recorded: bool = False) -> Data:
    return state.view.inspector.chat_details(call, more, recorded)


@reading
async def inspect_program(state: PanelState) -> Data:
    await state.core.pending_rewind.arrival(hurry=False)
    cell = state.cell
    return program_details(state.view.book.asides[:], cell.state, capture(cell.result))
