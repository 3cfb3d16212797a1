"""The course as pages to read, with the outputs that its notebooks were saved with."""

import functools
from html import escape
from pathlib import Path
from typing import Any

import nbformat
from jupyter_server.base.handlers import JupyterHandler
from nbconvert import HTMLExporter
from tornado import web

from agentsim.playground.course import course_folder

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_NOTICE = (
    "This is a copy to read. To run the lessons and do their exercises, install agentsim and "
    "run <code>agentsim lab</code>."
)
_STYLE = """
:root { color-scheme: light dark; }
body { max-width: 60rem; margin: 0 auto; padding: 1rem; font: 16px/1.5 system-ui, sans-serif; }
nav ol { display: flex; flex-wrap: wrap; gap: 0.2rem 1rem; padding: 0; list-style: none; }
nav [aria-current] { color: inherit; font-weight: 600; text-decoration: none; }
.prompt, .anchor-link { display: none; }
.input_area { margin: 0.7rem 0; padding: 0 0.8rem; border-radius: 6px; background: #8882; }
.input_area, .output_area, .text_cell_render { overflow-x: auto; }
.output_area, pre { font-size: 14px; }
img { max-width: 100%; height: auto; }
table { border: 0; border-collapse: collapse; }
th, td { padding: 0.2rem 0.6rem; border: 0; border-bottom: 1px solid #8884; text-align: left; }
"""


@functools.cache
def _lessons() -> dict[str, Path]:
    return {path.name: path for path in sorted(course_folder().glob("[0-9]*.ipynb"))}


def _label(name: str) -> str:
    number, _, words = name.removesuffix(".ipynb").partition("-")
    return f"{number.lstrip('0')}. {words.replace('-', ' ').capitalize()}"


@functools.cache
def lesson_page(name: str) -> str:
    exporter: Any = HTMLExporter(template_name="basic")  # type: ignore[no-untyped-call]
    notebook: Any = nbformat.read(_lessons()[name], 4)  # type: ignore[no-untyped-call]
    for cell in notebook.cells:
        if cell.metadata.get("jupyter", {}).get("source_hidden"):  # an exercise's check
            cell.metadata["transient"] = {"remove_source": True}
    body, _ = exporter.from_notebook_node(notebook)
    links = "".join(
        f'<li><a href="{escape(other)}"{" aria-current=page" if other == name else ""}>'
        f"{escape(_label(other))}</a></li>"
        for other in _lessons()
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>agentsim course: {escape(_label(name))}</title><style>{_STYLE}</style></head>"
        f'<body><nav aria-label="Lessons"><ol>{links}</ol><p>{_NOTICE}</p></nav>'
        f"<main>{body}</main></body></html>"
    )


class LessonHandler(JupyterHandler):
    """Serves a lesson by its name. The name is looked up in a list, and is never used as a path."""

    @web.authenticated
    def get(self, name: str) -> None:
        if name not in _lessons():
            self.set_status(404)
            self.finish("There is no such lesson.")
            return
        self.set_header("Content-Security-Policy", _POLICY)
        self.finish(lesson_page(name))
