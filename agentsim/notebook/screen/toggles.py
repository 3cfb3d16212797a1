"""Each tool with its mocks, and the one that wins."""

import inspect
from collections import Counter
from contextlib import suppress
from typing import Any

from agentsim.errors import describe
from agentsim.log.values import capture
from agentsim.mocks.catalog import ToolEntry
from agentsim.mocks.ready_made import ReadyMade, length_of, shown
from agentsim.mocks.scopes import Caller
from agentsim.notebook.screen.cards import OTHER_SCOPES
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip, preview
from agentsim.simulator.cell import Cell, mocks_of
from agentsim.simulator.controls import core_of
from agentsim.simulator.player import Breakpoints
from agentsim.simulator.view import LiveRun

UNMOCKED = ("real", "recorded", "by hand")


def tool_rows(cell: Cell, caller: Caller, breakpoints: Breakpoints) -> Data:
    """Return the rows by position. A name that agents share also gets a row for each agent."""
    distinct = {f"{entry.agent}.{entry.name}": entry for entry in cell.tools}
    sharing = Counter(entry.name for entry in distinct.values())
    in_use = {*mocks_of(cell).every_key(), *core_of(cell).settings.mocks.on, *breakpoints.tools}
    entries: dict[str, ToolEntry] = {}
    for qualified, entry in distinct.items():
        # With no agent, the row for a shared name tells only of the mocks that hold for all.
        shared = ToolEntry("", entry.name, entry.description)
        entries.setdefault(entry.name, shared if sharing[entry.name] > 1 else entry)
        if sharing[entry.name] > 1 or qualified in in_use:
            entries[qualified] = entry
    for key in mocks_of(cell).every_key():  # of a toolset that has not opened yet
        entries.setdefault(key, ToolEntry("", key))
    return {
        str(place): _row(cell, caller, key, entry) | {"breaks": key in breakpoints.tools}
        for place, (key, entry) in enumerate(entries.items())
    }


def _row(cell: Cell, caller: Caller, key: str, entry: ToolEntry) -> Data:
    settings = core_of(cell).settings
    found = caller.find(settings.mocks, entry.agent, entry.owner, entry.name)
    if LiveRun(cell).offers_recorded_outputs:
        unmocked, answer = "recorded", "the recorded output"
    elif settings.allow_real:
        unmocked, answer = "real", "the real tool"
    else:
        unmocked, answer = "by hand", "waits for you: real tools are off"
    beneath = Caller(None, caller.context).find(settings.mocks, entry.agent, None, entry.name)
    return {
        "key": key,
        "about": clip(entry.description, 300),
        "options": list(cell.mocks.options(key)),
        "chosen": cell.mocks.chosen(key),
        "editable": key in cell.mocks and is_data(cell.mocks[key]),
        "unmocked": "shared" if beneath else unmocked,
        "mock": found and clip(found.name or "mock", 40),
        "origin": found and OTHER_SCOPES.get(found.scope),
        "answer": _summary(found.mock) if found else entry.unreachable or answer,
        "progress": found and _progress(cell, found.mock, entry.name),
        "fixed": entry.unreachable is not None,
    }


def _progress(cell: Cell, mock: Any, tool: str) -> str | None:
    if (length := length_of(mock)) is None:
        return None
    uses = LiveRun(cell).uses_of(mock, tool)
    return "used up: the last repeats" if uses >= length else f"next: {uses + 1} of {length}"


def is_data(mock: Any) -> bool:
    """Return whether the mock is a value or an error, which an editor can show."""
    return not callable(mock) and not isinstance(mock, ReadyMade)


def _summary(mock: Any) -> str:
    if isinstance(mock, BaseException):
        return f"raises {preview(describe(mock), 160)}"
    if inspect.isclass(mock) and issubclass(mock, BaseException):
        return f"raises {mock.__name__}"
    if isinstance(mock, ReadyMade):
        with suppress(Exception):  # It has the reprs of the user's own objects in it.
            return preview(repr(mock), 160)
        return "changes from call to call"
    if callable(mock):
        return f"calls {preview(shown(mock), 160)}"
    return preview(capture(mock), 160)
