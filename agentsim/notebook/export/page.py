"""The panel, read-only, as one HTML file. `static/archive.js` stands in for the kernel."""

import base64
import json
from collections.abc import Mapping
from html import escape
from typing import Any

from agentsim.display import Page
from agentsim.engine.logbook import WrittenLog
from agentsim.log.rebuilding import rebuilt_requests
from agentsim.log.requests import Request, asides_of, requests_of
from agentsim.log.tree import Tree
from agentsim.log.values import as_text
from agentsim.notebook import assets
from agentsim.notebook.screen.branches import comparison, end_of, gist
from agentsim.notebook.screen.glimpse import shown_from
from agentsim.notebook.screen.inspector import CHARACTERS, Inspector, loops_in, program_details
from agentsim.notebook.screen.lines import Lines, is_model_line, keys_at, row_at
from agentsim.notebook.screen.outside import Outside
from agentsim.notebook.screen.paging import bubble_at, in_conversation
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.requests import (
    about_request,
    alike_messages,
    earlier_requests,
    message_line,
)
from agentsim.notebook.screen.trees import SizeBudget, clip
from agentsim.recording import Readable, hidden_copies
from agentsim.secrets import hide
from agentsim.views.requests import instructions_of
from agentsim.views.summary import in_a_line

_LONGEST = CHARACTERS[True]
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' blob:; style-src 'unsafe-inline'; img-src data:"
)
_STYLE = """
:root { color-scheme: light dark }
body { max-width: 1400px; margin: 1em auto; padding: 0 0.7em; font: 14px/1.45 sans-serif }
h1 { font-size: 1.4em; overflow-wrap: anywhere }
img { max-width: 100% }
td, th { padding: 0.15em 0.8em 0.15em 0; text-align: left }
table { margin-bottom: 1em }
"""


class _Pool:
    """Stores each value once. A call's rows repeat its values, and requests share tools."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._places: dict[str, int] = {}

    def __call__(self, value: Any) -> int:
        place = self._places.setdefault(json.dumps(value), len(self.values))
        if place == len(self.values):
            self.values.append(value)
        return place


def as_html(page: Page) -> str:
    pool, runs, page = _Pool(), list[Data](), _without_secrets(page)
    for name, run, branches in page.runs:
        first = len(runs)
        own: Data = _run(name, run, pool) | {"branches": {}, "comparisons": {}}
        runs.append(own)
        for place, (label, branch) in enumerate(branches, first + 1):
            way_back = {
                "branches": {first: gist(run.events) | {"name": name}},
                "comparisons": {first: comparison(branch.events, run.events)},
            }
            runs.append(_run(label, branch, pool) | way_back)
            own["branches"][place] = gist(branch.events) | {"name": label}
            own["comparisons"][place] = comparison(run.events, branch.events)
    data = {"runs": runs, "pool": pool.values, "step": page.step}
    parts = [f"<h1>{_text(page.title)}</h1>", *(f"<p>{_text(line)}</p>" for line in page.lines)]
    if page.picture is not None:
        image = base64.b64encode(page.picture).decode()
        parts.append(f'<img alt="Rates of success" src="data:image/png;base64,{image}">')
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{_text(page.title)}</title>
<style>{_STYLE}{assets.stylesheet()}</style></head>
<body><main>{"".join(parts)}{"".join(page.tables)}
<noscript>The run is drawn by this file's own script. Let it run.</noscript>
<div id="panel"></div></main>
<script type="application/json" id="run">{assets.as_literal(data)}</script>
<script type="module">{assets.reader_script()}</script></body></html>
"""


def _without_secrets(page: Page) -> Page:
    shown = (each for _, run, branches in page.runs for each in (run, *(b for _, b in branches)))
    copies = iter(hidden_copies(list(shown)))
    runs = [
        (name, next(copies), [(hide(label), next(copies)) for label, _ in branches])
        for name, _, branches in page.runs
    ]
    title, lines, tables = hide([page.title, page.lines, page.tables])
    return page._replace(title=title, runs=runs, lines=lines, tables=tables)


def _text(text: str) -> str:
    return escape(text).encode("utf-8", "backslashreplace").decode()


def _run(name: str, run: Readable, pool: _Pool) -> Data:
    book = WrittenLog()
    book.events, book.requests = list(run.events), dict(_requests(run))
    book.asides = list(asides_of(run.events))
    lines, since = Lines(book, Outside(book.asides)), shown_from(book.events)
    inspector = Inspector(lines)
    keys = [key for row in range(len(book.events)) for key in keys_at(book.events, row)]
    earlier = earlier_requests(book.requests)
    stale = {step: r.recorded for step, r in book.requests.items() if r.recorded}
    return {
        "name": clip(name, 200),
        "line": in_a_line(book.events, run.metadata),
        "end": max([end_of(book.events), *since]),
        "events": len(book.events),
        "lines": {key: _line(inspector, key, pool) | {"since": since[row_at(key)]} for key in keys},
        "outside": lines.outside.describe([(end_of(book.events), False)]),
        "chats": {step: _chat(r, earlier[step], pool) for step, r in book.requests.items()},
        "recorded": _recorded_chats(stale, pool),
        "program": program_details(asides_of(run.events), {}, None),
        "loops": loops_in(book.events),
    }


def _line(inspector: Inspector, key: int, pool: _Pool) -> Data:
    lines, row = inspector.lines, row_at(key)
    details = inspector.line_details(key, more=True)
    details["values"] = [[title, pool(node)] for title, node in details["values"]]
    is_said = not is_model_line(key) and in_conversation(lines.book.events[row])
    return {
        "tool": lines.tool_of(key),
        "shows": pool(lines.shows_of(key)),
        "names": pool(lines.names_of(key)),
        "texts": [pool(as_text(value)[:_LONGEST]) for value in lines.contents_of(key)],
        "bubble": bubble_at(lines.book, row) if is_said else None,
        "details": {name: value for name, value in details.items() if value or name == "values"},
    }


def _requests(run: Readable) -> Mapping[int, Request]:
    rebuilt = rebuilt_requests(Tree(run.events), instructions_of(run.metadata))
    return {**rebuilt, **requests_of(run.events)}


def _recorded_chats(stale: Mapping[int, Request], pool: _Pool) -> Data:
    earlier = earlier_requests(stale)
    chats = {step: _chat(request, earlier[step], pool) for step, request in stale.items()}
    return {str(step): chat | {"since": None, "fresh": 0} for step, chat in chats.items()}


def _chat(request: Request, before: Request | None, pool: _Pool) -> Data:
    """Describe a request. It has the first `kept` messages of step `after`, then its `own`."""
    messages, kept = request.messages, alike_messages(request, before)
    opening = messages[: 1 if messages.instructions else 0]
    own = messages[len(opening) + kept :]
    budgets = [SizeBudget(2 * _LONGEST) for _ in (*opening, *own)]
    lines = [*map(pool, map(message_line, (*opening, *own), budgets))]
    about = about_request(request, before, _LONGEST)
    return about | {
        "tools": pool(about["tools"]),
        "cut": about["cut"] or any(budget.exceeded for budget in budgets),
        "opening": lines[: len(opening)],
        "after": before and before.step,
        "kept": kept,
        "own": lines[len(opening) :],
    }
