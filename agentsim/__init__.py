"""Step an LLM agent in a notebook, toggle tool mocks per cell, and read its timeline.

The public names are listed in `__init__.pyi`, and each is imported on first use.
"""

import lazy_loader

from agentsim import display as _display

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _show_the_panel(cell: object) -> object:
    from agentsim.notebook import mimebundle

    return mimebundle(cell)


def _write_the_page(page: _display.Page) -> str:
    from agentsim.notebook.export.page import as_html

    return as_html(page)


_display.mimebundle, _display.as_html = _show_the_panel, _write_the_page
