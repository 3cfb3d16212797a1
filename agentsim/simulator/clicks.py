"""What was done to a cell's mocks in its panel, kept for the simulator that replaces this one.

A notebook cell that makes its simulator makes a new one each time it runs. Only clicks are kept, as
whatever code did to the mocks it will do again, unless it was edited. They are plain data, and so
keep no simulator alive.
"""

import copy
from collections.abc import Hashable
from typing import Any, NamedTuple

from agentsim.mocks.definitions import definition
from agentsim.mocks.table import MockTable
from agentsim.simulator.front_end import Birth, current_execution


class _Choice(NamedTuple):
    name: str | None
    among: list[object]
    """The definitions that the cell's code gave the tool at that time."""


class Clicks:
    def __init__(self, key: Hashable | None, tools: frozenset[str]) -> None:
        self._key, self.tools = key, tools
        self._typed: dict[tuple[str, str], Any] = {}
        self._choices: dict[str, _Choice] = {}

    def note_choice(self, table: MockTable, tool: str) -> None:
        self._choices[tool] = _Choice(table.chosen_for(tool), _declared(table, tool))
        if self._key is not None:
            _kept[self._key] = self

    def note_typed(self, table: MockTable, tool: str, name: str, mock: Any) -> None:
        self._typed[tool, name] = copy.deepcopy(mock)  # An error gains frames when it is raised.
        self.note_choice(table, tool)

    def note_removal(self, table: MockTable, tool: str, name: str) -> None:
        self._typed.pop((tool, name), None)
        self.note_choice(table, tool)

    def repeat_on(self, table: MockTable) -> None:
        """As on one simulator, a mock that the code has since edited wins over a typed one."""
        for tool, choice in list(self._choices.items()):
            if not table.catalog.knows(tool) and table.catalog.complete:
                continue
            declared, wanted = table.declared.get(tool, {}), choice.name
            is_edited = _declared(table, tool) != choice.among
            by_code = table.chosen_for(tool)
            for (its_tool, name), mock in list(self._typed.items()):
                if its_tool == tool and is_edited and name in declared:
                    del self._typed[tool, name]
                elif its_tool == tool:
                    table.add(tool, name, copy.deepcopy(mock))
            is_gone = wanted is not None and wanted not in table.options(tool)
            is_outdated = (
                is_edited and declared and (not choice.among or wanted not in (None, *declared))
            )
            table.choose(tool, by_code if is_gone or is_outdated else wanted)
            self.note_choice(table, tool)


_kept: dict[Hashable, Clicks] = {}


def _declared(table: MockTable, tool: str) -> list[object]:
    return [(name, definition(mock)) for name, mock in table.declared.get(tool, {}).items()]


def recall_clicks(birth: Birth | None, agent: str, name: str | None, table: MockTable) -> Clicks:
    """Repeat on a new cell's `table` the clicks that were made on the cell that it replaces."""
    catalog, now = table.catalog, current_execution()
    tools = frozenset(entry.name for entry in catalog.entries) if catalog.complete else frozenset()
    # With no cell id, only its name tells a cell from another one with the same code.
    if birth is None or now is None or not (now.cell_id or name):
        return Clicks(None, tools)
    key = (birth, agent, now.place, name)
    # Many agents have the default name. One that has lost a tool is taken for another agent.
    if (clicks := _kept.get(key)) is None or not clicks.tools <= tools:
        return Clicks(key, tools)
    clicks.tools = tools
    clicks.repeat_on(table)
    return clicks
