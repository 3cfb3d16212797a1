"""The notebook round the caller's code: which cell is running it, and its debugger."""

import functools
import itertools
import os
import sys
import threading
from collections.abc import Iterator
from types import TracebackType
from typing import NamedTuple


class Execution(NamedTuple):
    """One run of one cell."""

    id: str
    cell_id: str | None
    """The same each time the cell is run, where the front end gives one."""
    code: str

    @property
    def place(self) -> str:
        """What the cell is known by: its id, or where the front end gives none, its code."""
        return self.cell_id or self.code


class Birth(NamedTuple):
    """Where a simulator was made. It is equal for the one that the cell's next run makes."""

    place: str
    number: int
    """How many simulators that run of the cell had made before it."""
    code: str | None
    """Given for all but the first, as an edit may change which is which."""


def next_birth() -> Birth | None:
    """Count a simulator that is being made. Return None outside a notebook's cell."""
    if (now := current_execution()) is None or not now.place:
        return None
    number = next(_births_in(now.id))
    return Birth(now.place, number, now.code if number else None)


@functools.lru_cache(maxsize=8)
def _births_in(execution_id: str) -> Iterator[int]:
    return itertools.count()


def current_execution() -> Execution | None:
    """Return None outside IPython, in a widget's callback and in a background thread."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if shell is None:
        return None
    thread = threading.current_thread()
    if thread is not threading.main_thread() and not thread.name.startswith("subshell-"):
        # Such a thread is told of whichever cell ran last, unless it was given a cell's context.
        variable = getattr(shell, "_parent_header", None)
        request = variable.get(None) if variable is not None else None
    elif hasattr(shell, "get_parent"):
        request = shell.get_parent()
    else:
        return Execution(str(shell.execution_count), None, "")
    if not request or request.get("header", {}).get("msg_type") != "execute_request":
        return None
    cell_id = (request.get("metadata") or {}).get("cellId")
    return Execution(request["header"]["msg_id"], cell_id, request["content"].get("code", ""))


def is_in_voila() -> bool:
    """Return whether the notebook is served as a page, which runs each cell once and shows none."""
    return "VOILA_REQUEST_URL" in os.environ


def post_mortem(frames: TracebackType) -> None:
    ipython = sys.modules.get("IPython")
    if (shell := ipython and ipython.get_ipython()) is None:
        import pdb

        return pdb.post_mortem(frames)
    debugger = shell.InteractiveTB.debugger_cls()
    debugger.reset()
    debugger.interaction(None, frames)
    return None
