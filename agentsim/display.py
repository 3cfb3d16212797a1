"""How a cell is shown in a notebook, and a run as a page.

The panel is built on the simulator, so the simulator cannot import it. The package's root, which
is above both, fills these in.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Page(NamedTuple):
    """What `to_html` writes: words, a PNG and HTML tables, above a panel with runs to choose."""

    title: str
    runs: Sequence[tuple[str, Any, Sequence[tuple[str, Any]]]]
    """Each item is a name, a run, and the run's branches with their names."""
    lines: Sequence[str] = ()
    picture: bytes | None = None
    tables: Sequence[str] = ()
    step: int | None = None
    """The step to select at first."""


mimebundle: Callable[[Any], Any]
as_html: Callable[[Page], str]
