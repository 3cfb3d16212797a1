"""A request as HTML, with the named pieces marked."""

import json
import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from agentsim.views.styled import NO_MATHS, TINTS

_TEXT = "white-space: pre-wrap; overflow-wrap: anywhere; max-height: 24em; overflow: auto"
_MARK = (
    f"background: {TINTS['repeat']}; color: inherit; outline: 2px solid #f0a000; font-weight: 600"
)
_OPEN_UP_TO, _AROUND_A_MARK = 300, 240  # characters


class Section(NamedTuple):
    """One text of the request."""

    where: str
    text: str
    marked: list[str]
    source_step: int | None


def request_html(sections: Sequence[Section], links_steps: bool) -> str:
    """With `links_steps`, the page has the run's panel, in which a link selects its step."""
    parts = "".join(_section(section, links_steps) for section in sections)
    return f'<div class="{NO_MATHS}"><p><b>The request, as the model read it</b></p>{parts}</div>'


def replies_html(replies: Sequence[tuple[str, str]]) -> str:
    cell = 'style="text-align: left; vertical-align: top; overflow-wrap: anywhere"'
    rows = "".join(
        f'<tr><th scope="row" {cell}>{escape(label)}</th><td {cell}>{escape(reply)}</td></tr>'
        for label, reply in replies
    )
    return f'<table class="{NO_MATHS}" style="table-layout: auto">{rows}</table>'


def _section(section: Section, links_steps: bool) -> str:
    title, source = escape(section.where[:1].upper() + section.where[1:]), ""
    if (step := section.source_step) is not None:
        name = f'<a href="#panel" data-step="{step}">step {step}</a>'
        source = f"<div>It came in at {name if links_steps else f'step {step}'}.</div>"
    is_open = " open" if section.marked or len(section.text) <= _OPEN_UP_TO else ""
    tint = TINTS["repeat" if section.marked else "user"]
    return (
        f'<details{is_open} style="border-left: 4px solid {tint}; padding-left: 0.7em; '
        f'margin: 0.5em 0"><summary style="font-weight: 600; cursor: pointer">{title}</summary>'
        f"{_marked(section)}{source}</details>"
    )


def _marked(section: Section) -> str:
    """In a long text, what is far from every mark is folded away."""
    if not section.marked:
        return _block(escape(section.text))
    parts, blocks, shown = split_at_marks(section.text, section.marked), [], ""
    for number, part in enumerate(parts):
        start = 0 if number == 0 else _AROUND_A_MARK
        end = len(part) - (0 if number == len(parts) - 1 else _AROUND_A_MARK)
        if number % 2:
            shown += f'<mark style="{_MARK}">{escape(part)}</mark>'
        elif end - start <= _OPEN_UP_TO or len(parts) == 1:
            shown += escape(part)
        else:
            summary = f'<summary style="cursor: pointer">{end - start:,} more characters</summary>'
            blocks.append(_block(shown + escape(part[:start])))
            blocks.append(f"<details>{summary}{_block(escape(part[start:end]))}</details>")
            shown = escape(part[end:])
    return "".join([*blocks, _block(shown)])


def split_at_marks(text: str, marked: Sequence[str]) -> list[str]:
    """Return the text in parts, of which every second one is marked."""
    forms = {form for words in marked for form in _written_forms(words)}
    return re.split(f"({'|'.join(map(_on_its_own, sorted(forms, key=len, reverse=True)))})", text)


def _block(html: str) -> str:
    return f'<div style="{_TEXT}">{html}</div>' if html else ""


def _written_forms(text: str) -> set[str]:
    """Inside data, a piece stands with its escapes."""
    escaped = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
    return {text, *(form[1:-1] for form in escaped)}


def _on_its_own(text: str) -> str:
    before = r"(?:(?<!\w)|(?<=\\n))" if text[0].isascii() and text[0].isalnum() else ""
    return (
        before + re.escape(text) + (r"(?!\w)" if text[-1].isascii() and text[-1].isalnum() else "")
    )
