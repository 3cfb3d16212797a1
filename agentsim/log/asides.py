"""What a log holds besides its events and requests: printed text, updates and marks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal, final

from agentsim.secrets import hide

Mark = Literal[
    "passed_over", "dropped", "own_code", "model_failed", "unhandled", "hidden", "untyped"
]
"""A fact about a call that a fork needs, and that no event shows.

- `passed_over`: The agent's loop answered the tool call itself, or went on without it.
- `dropped`: The tool call ended with no output.
- `own_code`: The tool ran a sub-agent from code of its own, which may have effects.
- `model_failed`: The tool failed because a model inside it did.
- `unhandled`: The model's failure ended the turn, so the call may be tried again.
- `hidden`: The step came from a file, and has a placeholder for a secret.
- `untyped`: The output was saved with no word of its Python types.
"""


@final
@dataclass(slots=True)
class Aside:
    """Text that was printed, the update that a graph's node made to its state, or a `Mark`."""

    kind: Literal["print", "update", "mark"]
    value: Any
    agent: str
    step: int
    """The step of the next call, or of the call that it is `inside` or marks."""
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
