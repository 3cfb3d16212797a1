"""The results of a cell's experiments as plain HTML, for a saved notebook and for a file."""

from collections.abc import Iterator, Sequence
from html import escape

from agentsim.display import Page
from agentsim.notebook.experiments.studies import studies_of
from agentsim.notebook.experiments.study import Study
from agentsim.notebook.screen.patches import Data
from agentsim.secrets import hide_values
from agentsim.simulator.cell import Cell
from agentsim.views.styled import NO_MATHS, TINTS

_VERDICTS = {True: "passes its check", False: "fails its check", None: "could not be checked"}
_CELL = "text-align: left; padding: 2px 10px 2px 0"
_TRACK = f"width: 12em; max-width: 30vw; height: 10px; background: {TINTS['user']}"
_SPAN = "height: 10px; background: #2f7ded66"
_DOT = "width: 10px; height: 10px; border-radius: 5px; background: currentColor"
_MARK = f"background: {TINTS['repeat']}; color: inherit; font-weight: 600"


def with_results(page: Page) -> Page:
    """If the page is of a cell, add its experiments, and the runs that they are about."""
    if not (page.runs and isinstance(cell := page.runs[0][1], Cell)):
        return page
    studies = [study for study in studies_of(cell).all if study.has_results]
    runs = [(f"The run of {study.name}", study.run, ()) for study in studies]
    return page._replace(runs=[*page.runs, *runs], tables=[*page.tables, report_html(studies)])


def report_html(studies: Sequence[Study]) -> str:
    """Return a section for each study that has results."""
    return "".join(
        f'<section class="{NO_MATHS}" style="overflow-wrap: anywhere">'
        f"{''.join(_parts(hide_values(study.describe())))}</section>"
        for study in studies
        if study.has_results
    )


def verdict_in_words(study: Data) -> str:
    return f"This run {_VERDICTS[study['passes']]}. A run is right if: {study['check']}"


def _parts(study: Data) -> Iterator[str]:
    yield f"<h2>Experiments on the run of {escape(study['name'])}</h2>"
    yield _paragraph(verdict_in_words(study), study["note"], *study["conditions"])
    if rate := study["rate"]:
        yield "<h3>How often does it fail?</h3>" + _measurement(rate)
    if study["step"] or study["words"]:
        yield "<h3>Why?</h3>"
    if step := study["step"]:
        yield _paragraph(step["text"], _spent(step)) + _scale(step["bars"])
    if words := study["words"]:
        yield _paragraph(words["about"], words["text"], _spent(words))
        yield from map(_passage, words["passages"])
    for number, test in study["tests"].items():
        yield f"<h3>Does it hold? Test {number}</h3>" + _measurement(test)


def _measurement(result: Data) -> str:
    conclusion = escape(result.get("conclusion", "It had not ended when this was written."))
    notes = _paragraph(*result["notes"], _spent(result))
    return f"{_paragraph(result['what'])}{_scale(result['bars'])}<p><b>{conclusion}</b></p>{notes}"


def _scale(bars: Sequence[Data]) -> str:
    heads = "", "Runs that pass, from 0% to 100%", "With the 95% interval"
    rows = [map(escape, heads), *([escape(b["label"]), _track(b), escape(b["text"])] for b in bars)]
    cells = ("".join(f'<td style="{_CELL}">{cell}</td>' for cell in row) for row in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def _track(bar: Data) -> str:
    """Draw the rate as a dot on its interval, as the panel does."""
    if "rate" not in bar:
        return ""
    span = f"margin-left: {bar['low']:.1%}; width: {bar['high'] - bar['low']:.1%}; {_SPAN}"
    dot = f"margin: -10px 0 0 calc({bar['rate']:.1%} - 5px); {_DOT}"
    return f'<div style="{_TRACK}"><div style="{span}"></div><div style="{dot}"></div></div>'


def _passage(passage: Data) -> str:
    text = "".join(
        f'<mark style="{_MARK}">{escape(part)}</mark>' if place % 2 else escape(part)
        for place, part in enumerate(passage["parts"])
    )
    return f'<p style="white-space: pre-wrap"><b>In {escape(passage["where"])}:</b> {text}</p>'


def _spent(result: Data) -> str:
    return f"It took {result['spent']:,} model calls." if "spent" in result else ""


def _paragraph(*sentences: str) -> str:
    return f"<p>{escape(' '.join(filter(None, sentences)))}</p>"
