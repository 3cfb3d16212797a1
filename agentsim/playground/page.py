"""What the playground's kernel runs. Voila itself refuses a visitor's requests to run code."""

import logging
import sys
import warnings
from typing import Any

from agentsim.demos import SCENARIOS
from agentsim.notebook.gallery import Gallery
from agentsim.playground.course import course_address

TITLE = "agentsim playground"
INTRODUCTION = "Pick an agent, step through its calls, and mock a tool to change the ending."
# As the page closes, Voila ends its kernel with a request that must repeat the `_xsrf` cookie,
# which Voila never sets. Only this site's own pages can set or read it, so the check still holds.
_XSRF_COOKIE = """<script>
if (!/(^|; )_xsrf=/.test(document.cookie)) {
  const config = JSON.parse(document.getElementById("jupyter-config-data").textContent);
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  const token = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  document.cookie = `_xsrf=${token}; path=${config.baseUrl}; samesite=strict`;
}
</script>"""
# Voila's margins are for a notebook, and its theme does not follow the visitor's.
_STYLE = """<style>
body.jp-Notebook { padding: 6px !important; }
#rendered_cells, .jp-Notebook .jp-Cell { padding: 0 !important; }
.jp-Cell-outputWrapper { margin: 0 !important; }
@media (prefers-color-scheme: dark) {
  :root { color-scheme: dark; background: #111; }
  body { --jp-layout-color0: #111; --jp-layout-color1: #111; --jp-ui-font-color0: #fff; }
}
</style>"""


def page() -> Gallery:
    """Return the gallery, and stop this kernel from showing its page the server's files."""
    from IPython.display import publish_display_data

    _hide_source_lines()
    publish_display_data({"text/html": _XSRF_COOKIE + _STYLE})  # type: ignore[no-untyped-call]
    return Gallery(TITLE, INTRODUCTION, SCENARIOS.values(), course_address())


def _hide_source_lines() -> None:
    """Silence tracebacks and warnings. They quote files, and all output reaches the browser."""
    from IPython.core.getipython import get_ipython

    sys.tracebacklimit = 0
    warnings.simplefilter("ignore")
    shell: Any = get_ipython()
    if shell is not None:  # IPython formats its own tracebacks, and ignores the limit.
        shell.showtraceback = _log_without_frames


def _log_without_frames(*_: object, **__: object) -> None:
    logging.getLogger(__name__).error("A control failed: %s", type(sys.exception()).__name__)
