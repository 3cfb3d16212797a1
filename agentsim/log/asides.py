"""What a program did between its calls. It goes with the events, and takes no place among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal, final

from agentsim.secrets import hide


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


def with_secrets_whole(asides: Sequence[Aside]) -> Iterator[Aside]:
    """Long printed text is kept in pieces. They are joined where a secret runs across two."""
    for _, group in groupby(asides, lambda a: (a.kind, a.agent, a.step, a.inside, a.row)):
        pieces = list(group)
        texts = [piece.value for piece in pieces]
        is_split = len(pieces) > 1 and pieces[0].kind == "print"
        if is_split and hide("".join(texts)) != "".join(hide(texts)):
            pieces = [replace(pieces[0], value="".join(texts))]
        yield from pieces
