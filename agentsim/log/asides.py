"""What a program did between its calls. It goes with the events, and takes no place among them."""

from dataclasses import dataclass
from typing import Any, Literal, final


@final
@dataclass(slots=True)
class Aside:
    """Text that was printed, or the update that a graph's node made to its state."""

    kind: Literal["print", "update"]
    value: Any
    agent: str
    step: int
    """That of the next call, or of the one that it is `inside`."""
    inside: bool = False
    node: str | None = None
    row: int = 0
    """How many events had been logged by then."""
