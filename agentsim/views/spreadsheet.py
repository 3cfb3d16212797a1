"""The timeline as CSV in which no cell is a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from agentsim.log.events import Event
from agentsim.log.values import as_text
from agentsim.views.timeline import COLUMNS, READERS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Some spreadsheets trim a cell first, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def as_csv(logs: Iterable[tuple[int, Sequence[Event]]]) -> str:
    """Return the logs as CSV. Each comes with the number for its `run` column."""
    text = io.StringIO()
    # Text is always quoted, for spreadsheets that would also split it at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["run", *COLUMNS])
    for run, events in logs:
        writer.writerows([run, *(_cell(event, name) for name in COLUMNS)] for event in events)
    return text.getvalue()


def _cell(event: Event, name: str) -> str | float:
    value = READERS[name](event)
    if value is None:
        return ""
    if name == "time":
        return (_EPOCH + timedelta(seconds=max(value, 0))).isoformat()
    if isinstance(value, int | float):
        return value
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], as_text(value))
    return f"'{text}" if _FORMULA.match(text) else text
