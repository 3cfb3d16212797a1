"""Keeping secrets out of all that is written or shown. A log in memory has the originals.

`hide` is the one way out: files, journals, HTML, the panel, tracebacks and log lines all pass it.
It knows a secret by the name of its field (`names`, `in_text`), and wherever else it stands, by its
value (`known`). What it leaves is a placeholder, which `reveal` turns back where it can.
"""

from agentsim.secrets.hiding import hide, hide_start, hide_stream, hide_values, learn, learn_fields
from agentsim.secrets.known import remember
from agentsim.secrets.placeholders import filled, has_placeholder, reveal
from agentsim.secrets.requests import learn_request

__all__ = [
    "filled",
    "has_placeholder",
    "hide",
    "hide_start",
    "hide_stream",
    "hide_values",
    "learn",
    "learn_fields",
    "learn_request",
    "remember",
    "reveal",
]
