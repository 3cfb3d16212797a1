"""The base class of the tables that `trials` and `sweep` return."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

import pandas as pd

from agentsim.log.events import has_made_up
from agentsim.views.timeline import column

Table = TypeVar("Table", bound="RunTable")


class RunTable(pd.DataFrame):
    """A DataFrame with a row for each run. Its `recording` column is not displayed."""

    _longest_cell: ClassVar[int | None] = None
    """The most characters that a displayed cell has. With None, pandas decides."""

    @property
    def _constructor(self) -> type[Self]:
        return type(self)

    def _repr_html_(self) -> Any:
        width = self._longest_cell or pd.get_option("display.max_colwidth")
        with pd.option_context("display.max_colwidth", width):
            return pd.DataFrame(self).drop(columns="recording", errors="ignore")._repr_html_()  # type: ignore[operator]


def columns_of(rows: Sequence[Sequence[Any]], kinds: Mapping[str, str]) -> dict[str, Any]:
    """Turn rows into typed columns. `kinds` has each column's name and kind, in order."""
    return {
        name: column([row[index] for row in rows], kind)
        for index, (name, kind) in enumerate(kinds.items())
    }


def with_made_up(table: Table) -> Table:
    """Add the column `made_up`, if a model has played a tool in any of the runs."""
    if any(marks := [has_made_up(run.events) for run in table["recording"]]):
        table.insert(len(table.columns) - 1, "made_up", marks)
    return table
