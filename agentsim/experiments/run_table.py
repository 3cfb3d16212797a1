"""The base class of the tables that `trials` and `sweep` return."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import pandas as pd

from agentsim.views.timeline import column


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
