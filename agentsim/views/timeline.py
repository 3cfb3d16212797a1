"""The log as a DataFrame."""

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from agentsim.log.asides import Aside
from agentsim.log.events import Event
from agentsim.log.values import capture
from agentsim.secrets import hide

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = {
    "step": "int64",
    "turn": "int64",
    "agent": "text",
    "depth": "int64",
    "kind": "text",
    "tool": "text",
    "arguments": "data",
    "output": "data",
    "text": "text",
    "is_error": "bool",
    "source": "text",
    "mock_scope": "text",
    "repeat_rule": "text",
    "repeat_count": "Int64",
    "repeat_level": "text",
    "repeat_steps": "object",
    "call_id": "text",
    "parent": "Int64",
    "model_step": "Int64",
    "to_agent": "text",
    "time": "time",
    "duration": "float64",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "traceback": "text",
}
_CONTENT = ("arguments", "output", "text", "traceback")


def timeline(events: Sequence[Event]) -> "pd.DataFrame":
    """One row per event, with the same columns and dtypes whatever the events are."""
    import pandas as pd

    values = {name: list(map(attrgetter(name), events)) for name in COLUMNS}
    # A notebook is saved with its tables. All at once, as one column may name another's secret.
    values.update(zip(_CONTENT, hide([values[name] for name in _CONTENT]), strict=True))
    columns = {name: column(values[name], kind) for name, kind in COLUMNS.items()}
    return pd.DataFrame(columns, copy=False)


def column(values: list[Any], kind: str) -> "pd.Series[Any]":
    """A column of a dtype, or of "text", "time" (epoch seconds) or "data" (copied JSON data)."""
    import numpy as np
    import pandas as pd

    if kind == "text":
        # NaN for missing text keeps `row.tool == "x"` a plain bool; Arrow rejects lone surrogates.
        return pd.Series(values, dtype=pd.StringDtype("python", na_value=np.nan))
    if kind == "time":
        microseconds = (np.array(values, dtype="float64") * 1e6).round()
        return pd.Series(microseconds.astype("datetime64[us]")).dt.tz_localize("UTC")
    if kind == "data":
        values, kind = [value and capture(value) for value in values], "object"
    if kind == "object":
        return pd.Series(np.fromiter(values, dtype=object, count=len(values)), dtype=object)
    if kind == "boolean":
        return pd.Series(values, dtype="boolean")
    if kind == "Int64":
        numbers = np.array(values, dtype="float64")
        missing = np.isnan(numbers)
        return pd.Series(pd.arrays.IntegerArray(np.nan_to_num(numbers).astype("int64"), missing))
    return pd.Series(np.array(values, dtype=kind))


def updates(asides: Sequence[Aside]) -> "pd.DataFrame":
    import pandas as pd

    made = [aside for aside in asides if aside.kind == "update"]
    return pd.DataFrame(
        {
            "step": column([aside.step for aside in made], "int64"),
            "agent": column([aside.agent for aside in made], "text"),
            "node": column([aside.node for aside in made], "text"),
            "update": column(hide([aside.value for aside in made]), "data"),
        }
    )
