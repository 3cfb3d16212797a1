"""The log as a DataFrame."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from agentsim.log.asides import Aside
from agentsim.log.events import Event, origin, reply_origin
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
    "from_run": "text",
    "made_up": "bool",
    "mock_name": "text",
    "origin": "text",
}
READERS: dict[str, Callable[[Event], Any]] = {name: attrgetter(name) for name in COLUMNS}
"""How each column's value is read from an event."""
READERS["origin"] = lambda event: origin(event) or reply_origin(event)
_CONTENT = ("arguments", "output", "text", "traceback", "mock_name")


def timeline(events: Sequence[Event]) -> "pd.DataFrame":
    """Return one row per event. The columns and dtypes are always the same."""
    import pandas as pd

    values = {name: [*map(READERS[name], events)] for name in COLUMNS}
    # A notebook saves its tables. One column may name another's secret, so all are hidden together.
    values.update(zip(_CONTENT, hide([values[name] for name in _CONTENT]), strict=True))
    columns = {name: column(values[name], kind) for name, kind in COLUMNS.items()}
    return pd.DataFrame(columns)


def data_frame(rows: Sequence[Mapping[str, Any]], columns: Mapping[str, str]) -> "pd.DataFrame":
    """Return `rows` as a DataFrame. `columns` gives each column's kind, as `column` takes it."""
    import pandas as pd

    return pd.DataFrame(
        {name: column([row[name] for row in rows], kind) for name, kind in columns.items()}
    )


def column(values: list[Any], kind: str) -> "pd.Series[Any]":
    """Return a column of a dtype, or of "text", "time" (epoch seconds) or "data" (JSON)."""
    import numpy as np
    import pandas as pd

    if kind == "text":
        # NaN for missing text keeps `row.tool == "x"` a plain bool; Arrow rejects lone surrogates.
        return pd.Series(values, dtype=pd.StringDtype("python", na_value=np.nan))
    if kind == "time":
        microseconds = (np.array(values, dtype="float64") * 1e6).round()
        return pd.Series(microseconds.astype("datetime64[us]")).dt.tz_localize("UTC")
    if kind == "data":
        values, kind = [capture(value) for value in values], "object"
    return pd.Series(values, dtype=kind)


def updates(asides: Sequence[Aside]) -> "pd.DataFrame":
    rows = [
        {"step": aside.step, "agent": aside.agent, "node": aside.node, "update": aside.value}
        for aside in asides
        if aside.kind == "update"
    ]
    for row, update in zip(rows, hide([row["update"] for row in rows]), strict=True):
        row["update"] = update
    return data_frame(rows, {"step": "int64", "agent": "text", "node": "text", "update": "data"})


def effects(asides: Sequence[Aside]) -> "pd.DataFrame":
    rows = [aside.value | {"step": aside.step} for aside in asides if aside.kind == "effect"]
    for row, target in zip(rows, hide([row["target"] for row in rows]), strict=True):
        row["target"] = target
    return data_frame(rows, {"step": "int64", "kind": "text", "target": "text", "where": "text"})
