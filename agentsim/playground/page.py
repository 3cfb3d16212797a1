"""What the playground's kernel runs. Voila itself refuses a visitor's requests to run code."""

import logging
import sys
import warnings
from typing import Any

from agentsim.demos import SCENARIOS
from agentsim.notebook.gallery import Gallery

TITLE = "agentsim playground"
INTRODUCTION = "Pick an agent, step through its calls, and mock a tool to change the ending."


def page() -> Gallery:
    """The gallery, in a kernel that from now on tells its page nothing of the server's files."""
    _hide_source_lines()
    return Gallery(TITLE, INTRODUCTION, SCENARIOS.values())


def _hide_source_lines() -> None:
    """Tracebacks and warnings quote files, and whatever a kernel prints reaches the browser."""
    from IPython.core.getipython import get_ipython

    sys.tracebacklimit = 0
    warnings.simplefilter("ignore")
    shell: Any = get_ipython()
    if shell is not None:  # IPython formats its own tracebacks, and ignores the limit.
        shell.showtraceback = _log_without_frames


def _log_without_frames(*_: object, **__: object) -> None:
    logging.getLogger(__name__).error("A control failed: %s", type(sys.exception()).__name__)
