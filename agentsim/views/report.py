"""Runs as one HTML page that needs no other file, no script and no network."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from agentsim.log.events import Event
from agentsim.repeats.findings import findings
from agentsim.views import summary
from agentsim.views.overview import worst_first
from agentsim.views.progress import with_progress
from agentsim.views.rows import EventRow, rows_of
from agentsim.views.styled import TINTS

_PREVIEW = 160
_LONGEST = 100_000
# Control characters, and those that turn the direction of the text round.
_HIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class ReportedRun(NamedTuple):
    name: str
    events: Sequence[Event]
    metadata: Mapping[str, Any]


def report(runs: Sequence[ReportedRun], title: str) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(cell=summary.cell_text, whole=_whole)
    source = files("agentsim.views").joinpath("report.html.jinja").read_text(encoding="utf-8")
    logs, metadata = [run.events for run in runs], [run.metadata for run in runs]
    by_run = summary.by_run(logs, [run.name for run in runs], metadata)
    page = environment.from_string(source).render(
        title=title,
        tints=TINTS,
        by_run=by_run.iloc[worst_first(logs, metadata)],
        by_tool=summary.by_tool(logs),
        runs=[_section(run) for run in with_progress(runs, "run")],
    )
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], page)


def _section(run: ReportedRun) -> dict[str, Any]:
    from agentsim.views.picture import picture

    return {
        "name": run.name,
        "line": summary.in_a_line(run.events, run.metadata),
        "metadata": run.metadata,
        "findings": findings(run.events),
        "picture": base64.b64encode(picture(run.events)._repr_png_()).decode(),
        "rows": [(row, row.content(_PREVIEW), _more(row)) for row in rows_of(run.events)],
    }


def _more(row: EventRow) -> str:
    """Return the whole value, where the line that previews it is cut short."""
    text = _whole(row.value)
    if row.event.traceback:
        return f"{text}\n\n{row.event.traceback}"
    return text if len(text) > _PREVIEW else ""


def _whole(data: Any) -> str:
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, indent=2)
    if len(text) <= _LONGEST:
        return text
    return f"{text[:_LONGEST]}\n… and {len(text) - _LONGEST:,} more characters"
