"""pandas and NumPy values as dicts and lists, with no value lost. Neither is imported here."""

import sys
from collections.abc import Iterable
from typing import Any


def is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the program has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def unpacked(value: Any) -> Any:
    """The contents of a table, a column or an array. Anything else is returned as it is."""
    if is_a(value, "pandas", "DataFrame"):
        return _records(value)
    if is_a(value, "pandas", "Series"):
        if value.index.is_unique:
            return value.to_dict()
        return _records(value.to_frame("value" if value.name is None else value.name))
    if is_a(value, "pandas", "Index") or is_a(value, "pandas.api.extensions", "ExtensionArray"):
        return list(value)
    if is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "generic"):
        return _array(value)
    return value


def _records(frame: Any) -> list[dict[Any, Any]]:
    names, index = list(frame.columns), frame.index
    if not is_a(index, "pandas", "RangeIndex"):
        levels = [
            name if name is not None else "index" if index.nlevels == 1 else f"level_{level}"
            for level, name in enumerate(index.names)
        ]
        # The columns keep their names, and a level gives way.
        names = [*_distinct(levels, taken=names), *names]
        frame = frame.reset_index(allow_duplicates=True)
    records: list[dict[Any, Any]] = frame.set_axis(range(len(names)), axis=1).to_dict("records")
    names = _distinct(names)
    return [dict(zip(names, record.values(), strict=True)) for record in records]


def _distinct(names: Iterable[Any], taken: Iterable[Any] = ()) -> list[Any]:
    """A name that is used already gets a number, as it does in `pandas.read_csv`."""
    distinct, used = [], set(taken)
    for name in names:
        free, number = name, 0
        while free in used:
            number += 1
            free = f"{name}.{number}"
        used.add(free)
        distinct.append(free)
    return distinct


def _array(array: Any) -> Any:
    if array.dtype.names:
        return [tuple(row) for row in array] if array.ndim == 1 else _rows(array)
    values = array.tolist()
    # Python has no times this fine, so `tolist` would give bare integers.
    is_fine = array.dtype.kind in "mM" and array.dtype.str.endswith(("ns]", "ps]", "fs]", "as]"))
    return array.astype("U48").tolist() if is_fine else values


def _rows(array: Any) -> list[Any]:
    return list(array) if array.ndim else [array[name] for name in array.dtype.names]
