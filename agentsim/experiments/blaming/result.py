"""The result of a search for the words that made a model act."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from agentsim.display import Page
from agentsim.errors import FormatError
from agentsim.experiments.blaming.marking import Section, replies_html, request_html
from agentsim.experiments.statistics import rate
from agentsim.formats import native
from agentsim.formats.saving import save_file
from agentsim.loading import load_all
from agentsim.log.values import capture
from agentsim.recording import Recording, write_page
from agentsim.secrets import reveal
from agentsim.views.styled import NO_MATHS

_COLUMNS: dict[str, Any] = {
    **{"text": object, "where": object, "source_step": "Int64", "runs": int},
    **{"rate": float, "low": float, "high": float, "instead": object, "group": int},
}


class NamedPiece(NamedTuple):
    text: str
    where: str
    source_step: int | None
    runs: int
    right: int
    instead: str
    group: int


@dataclass(frozen=True, repr=False, eq=False)
class Blame:
    """What `blame` found. `text` says it in a few sentences.

    `step` is the model call that was asked again, and `model_calls` how often it was.
    """

    text: str
    step: int
    model_calls: int
    _pieces: Sequence[NamedPiece]
    _replace: dict[str, str]
    _request: Sequence[Section]
    _replies: Sequence[tuple[str, str]]
    _run: Recording

    @property
    def pieces(self) -> pd.DataFrame:
        """The pieces without which the reply is right, the strongest first.

        `rate` is the share of right replies in the `runs` without the piece's whole `group`.
        """
        rows = [
            (p.text, p.where, p.source_step, p.runs, *rate([(p.right, p.runs)]), p.instead, p.group)
            for p in self._pieces
        ]
        return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)

    @property
    def fix(self) -> dict[str, Any]:
        """The change that takes out the first group, as a variant. With no piece, it is empty."""
        return {"replace": dict(self._replace)} if self._replace else {}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the run, with this result in its metadata."""
        about = {"text": self.text, "step": self.step, "model_calls": self.model_calls}
        about |= {"pieces": self._pieces, "replace": list(self._replace.items())}
        about |= {"request": self._request, "replies": self._replies}
        metadata = self._run.metadata | {"blame": capture(about)}
        save_file(path, native.lines(native.Run(self._run.events, metadata)))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Blame":
        """Load a result that `save` wrote."""
        from pydantic import TypeAdapter, ValidationError

        run: Any = load_all(path, progress=False)[-1]
        about, pairs = run.metadata.pop("blame", None), list[tuple[str, str]]
        shape: Any = tuple[str, int, int, list[NamedPiece], pairs, list[Section], pairs]  # type: ignore[valid-type]
        names = "text", "step", "model_calls", "pieces", "replace", "request", "replies"
        try:
            given = TypeAdapter(shape).validate_python([about[name] for name in names])
            text, step, calls, pieces, replace, request, replies = given
            is_whole = all(p.runs and 0 <= p.right <= p.runs for p in pieces)
            is_whole &= all(all(section.marked) for section in request)
        except (TypeError, KeyError, ValidationError):
            is_whole = False
        if not is_whole:
            raise FormatError(f"{path} holds nothing that Blame.save wrote, or it is damaged.")
        replace = {reveal(old): reveal(new) for old, new in replace}
        return cls(text, step, calls, pieces, replace, request, replies, run)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """One file with the finding and the marked request, above the run in a read-only panel."""
        sources = (piece.source_step for piece in self._pieces if piece.source_step is not None)
        parts = [replies_html(self._replies), request_html(self._request, links_steps=True)]
        title, runs = f"Why the model did that at step {self.step}", [("The run", self._run, ())]
        step = next(sources, self.step)
        write_page(path, Page(title, runs, [self.text, self._spent], None, parts, step))

    @property
    def _spent(self) -> str:
        return f"It took {self.model_calls:,} model calls."

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        said = f'<p class="{NO_MATHS}">{html.escape(self.text)} {self._spent}</p>'
        shown = said + replies_html(self._replies) + request_html(self._request, links_steps=False)
        return shown.encode(errors="backslashreplace").decode()


def sections_of(found: Blame) -> Sequence[Section]:
    """Return the texts of the request, with the pieces that are marked in each."""
    return found._request  # noqa: SLF001
