"""What a log holds besides its events and requests: printed text, effects, marks and more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal, final

from agentsim.secrets import hide

EFFECT_KINDS = frozenset(["http", "connection", "process", "file"])
AsideKind = Literal[
    "print", "update", "mark", "effect", "response", "program", "result", "readings"
]
"""What an aside's `value` is.

- `print`: Text that was printed.
- `update`: What a graph's node wrote to its state.
- `mark`: A `Mark`.
- `effect`: What reached outside: its `kind`, its `target`, `where` in the user's code, and the
  `path` of the thread or task. HTTP outside a tool also has an `id`, the `digests` by which the
  request is known again, and the response's head, or the failure, in `http_responses`.
  A change that a script's tool made to its folder has the `change` (`added`, `changed` or
  `removed`) and a `diff`. If the call reached outside, it has the file's `mode` and `content` too,
  and the `position` of the next write if the script holds it open.
- `response`: The response to the request with that `id`, as far as it was read, and its `ending`:
  `whole`, `closed` or `too large`.
- `program`: A digest of each function of a program, by name. They tell whether it has been edited.
  A script has several, with the digests of the files that it has loaded, and its hash seed.
- `result`: What a program's turn returned, or a script's has left in its files, as the text that
  the control compares.
- `readings`: What a script has read of the clock and of chance, in lists by who read what.
"""

SHOWN_KINDS = ("print", "update")
"""These have rows of their own, and can wait for the next event. A fork needs the others."""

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
    kind: AsideKind
    value: Any
    agent: str
    step: int
    """The step of the next call, or of the call that it is `inside` or marks."""
    inside: bool = False
    node: str | None = None
    """The graph's node that made an update, or the path of the thread or task that printed."""
    incidental: bool = False
    """Whether it was printed by logging, tracing or an import, which a fork need not repeat."""
    cookies: tuple[tuple[str, str], ...] = ()
    """The headers by which a response set them. They are never saved."""
    row: int = 0
    """How many events had been logged by then."""


def is_a_file_change(aside: Aside) -> bool:
    return aside.kind == "effect" and "change" in aside.value


def cannot_be_repeated(aside: Aside) -> bool:
    """Return whether a script's call that has this must be skipped in a fork."""
    if aside.kind == "response":
        return bool(aside.value.get("ending") == "too large")
    return aside.kind == "effect" and "id" not in aside.value and not is_a_file_change(aside)


def evidence_in(asides: Sequence[Aside]) -> int:
    """Return a measure, which only grows, of what a program has printed and returned."""
    return sum(len(a.value) + 1 if a.kind == "result" else len(a.value) for a in compared(asides))


def compared(asides: Sequence[Aside]) -> Iterator[Aside]:
    """Yield those that a program has to give again. A tool's own text comes from the log."""
    return (a for a in asides if a.kind in ("print", "result") and not (a.inside or a.incidental))


def with_secrets_whole(asides: Sequence[Aside]) -> Iterator[Aside]:
    """Long printed text is kept in pieces. They are joined where a secret runs across two."""
    for _, group in groupby(asides, lambda a: (a.kind, a.agent, a.step, a.inside, a.row)):
        pieces = list(group)
        texts = [piece.value for piece in pieces]
        is_split = len(pieces) > 1 and pieces[0].kind == "print"
        if is_split and hide("".join(texts)) != "".join(hide(texts)):
            pieces = [replace(pieces[0], value="".join(texts))]
        yield from pieces
