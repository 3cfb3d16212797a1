"""Step an LLM agent in a notebook, toggle tool mocks per cell, and read its timeline.

The public names are listed in `__init__.pyi`, and each is imported on first use.
"""

import functools
from typing import Any

from agentsim import display as _display


@functools.cache
def _public() -> dict[str, Any]:
    import lazy_loader  # Not sooner, as a script's process imports this package and may lack it.

    getter, _, names = lazy_loader.attach_stub(__name__, __file__)
    return {"get": getter, "names": names}


def __getattr__(name: str) -> Any:
    return _public()["names"] if name == "__all__" else _public()["get"](name)


def __dir__() -> list[str]:
    return list(_public()["names"])


def _show_the_panel(cell: object) -> object:
    from agentsim.notebook import mimebundle

    return mimebundle(cell)


def _write_the_page(page: _display.Page) -> str:
    from agentsim.notebook.experiments.report import with_results
    from agentsim.notebook.export.page import as_html

    return as_html(with_results(page))


_display.mimebundle, _display.as_html = _show_the_panel, _write_the_page
