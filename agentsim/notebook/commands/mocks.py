"""Choosing and editing mocks."""

import asyncio
from typing import Any

from agentsim.errors import MockError, StateError, UsageError
from agentsim.log.names import names_tool
from agentsim.log.values import as_text, capture
from agentsim.notebook.commands.registry import command, reading
from agentsim.notebook.export.python_source import python_for
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen import typed_text
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.toggles import UNMOCKED, is_data
from agentsim.simulator.cell import clicks_of, mocks_of

_LONGEST_NAME = 40
_LONGEST_SOURCE = 200_000


@command
async def choose_mock(state: PanelState, tool: str, name: str | None) -> None:
    state.cell.mocks.choose(tool, name)
    clicks_of(state.cell).note_choice(mocks_of(state.cell), tool)


@command
async def read_mock(state: PanelState, tool: str) -> Data:
    """Return what the editor starts from: the mock that is on, or the tool's latest output."""
    mocks = state.cell.mocks
    mock, name = mocks.get(tool), mocks.chosen(tool)
    if name is not None and is_data(mock):
        return {
            "name": name,
            "text": typed_text.write_result(mock),
            "is_error": isinstance(mock, BaseException),
            "removable": name in mocks_of(state.cell).added.get(tool, ()),
        }
    outputs = (
        event.output
        for event in reversed(state.view.live.log.events)
        if event.kind == "function_call_output" and not event.is_error and event.source != "guard"
        if names_tool(tool, event.agent, event.tool)
    )
    try:
        text = typed_text.write_result(next(outputs, ""))
    except UsageError:
        text = ""  # too long to start from
    return {"name": _free_name(state, tool, "custom"), "text": text, "is_error": False}


@command
async def save_mock(state: PanelState, tool: str, name: str, text: str, is_error: bool) -> None:
    if not 0 < len(name.strip()) <= _LONGEST_NAME:
        raise MockError(f"Give the mock a name of 1 to {_LONGEST_NAME} characters.")
    if name.strip().lower() in UNMOCKED:
        raise MockError(f"{name.strip()!r} is the panel's word for no mock. Choose another name.")
    if tool not in mocks_of(state.cell).every_key():
        # With a toolset still closed, any name would pass, and then fail every step.
        state.core.settings.catalog.check(tool, final=True)
    _add(state, tool, name.strip(), typed_text.read_result(text, is_error))


@command
async def remove_mock(state: PanelState, tool: str, name: str) -> None:
    state.cell.mocks.remove(tool, name)
    clicks_of(state.cell).note_removal(mocks_of(state.cell), tool, name)


@command
async def mock_from_row(state: PanelState, row: int) -> None:
    _, output = state.view.inspector.call_of(row)
    if output is None or output.tool is None:
        raise StateError("That call has no output yet.")
    value = capture(output.output)
    mock = typed_text.read_result(as_text(value), True) if output.is_error else value
    _add(state, output.tool, _free_name(state, output.tool, f"step {output.step}"), mock)


def _add(state: PanelState, tool: str, name: str, mock: Any) -> None:
    state.cell.mocks.add(tool, name, mock)
    clicks_of(state.cell).note_typed(mocks_of(state.cell), tool, name, mock)


def _free_name(state: PanelState, tool: str, name: str) -> str:
    taken = state.cell.mocks.options(tool)
    names = (name, *(f"{name} ({n})" for n in range(2, len(taken) + 2)))
    return next(free for free in names if free not in taken)


@reading
async def python(state: PanelState) -> Data:
    source = await asyncio.to_thread(python_for, state.cell)
    return {"text": source[:_LONGEST_SOURCE], "cut": len(source) > _LONGEST_SOURCE}
