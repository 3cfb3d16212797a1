"""How a call is known again in another run, and how a run is."""

import hashlib
from collections.abc import Sequence
from typing import Any

from agentsim.log.events import Event
from agentsim.log.values import canonical

CallKey = tuple[str, str]


def call_key(tool: str | None, arguments: Any) -> CallKey:
    return tool or "", canonical(arguments)


def run_id(events: Sequence[Event]) -> str:
    """Return a digest of the results, which is the same for a run and for its saved copy."""
    outputs = (event for event in events if event.kind == "function_call_output")
    marks = [[output.step, output.time or output.output] for output in outputs]
    return hashlib.sha256(canonical(marks).encode()).hexdigest()[:16]
