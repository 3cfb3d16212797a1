"""The result of a search for a cause."""

import base64
import html
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd

from agentsim.display import Page
from agentsim.errors import FormatError
from agentsim.experiments.statistics import rate
from agentsim.experiments.tally import Counts
from agentsim.experiments.trial_table import rates_html
from agentsim.formats import native
from agentsim.formats.saving import save_file
from agentsim.loading import load_all
from agentsim.recording import Recording, write_page
from agentsim.views.styled import NO_MATHS

if TYPE_CHECKING:
    from agentsim.views.picture import Picture

_SAVED = ("step", "confidence", "text", "runs", "model_calls")
_COUNTED = ["runs", "successes", "rate", "low", "high"]


@dataclass(frozen=True, repr=False, eq=False)
class Cause:
    """What `find_cause` found. `step` is None when the evidence names none, and `text` says why.

    `confidence` is the chance that it, or else the likeliest step, is the one. `contrast` went
    right from that step. `runs` and `model_calls` are what the search spent.
    """

    step: int | None
    confidence: float
    text: str
    runs: int
    model_calls: int
    _failed: Recording
    contrast: Recording | None
    _tried: Mapping[int, Counts] = field(default_factory=dict)
    _fixes: Mapping[str, Counts] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """The rate of success at each step that forks were paused before.

        The one past the last is the run's end.
        """
        rows = [(step, *_row(counts)) for step, counts in self._tried.items()]
        return pd.DataFrame(rows, columns=["step", *_COUNTED])

    @property
    def fixes(self) -> pd.DataFrame:
        """Each fix's rate from that step, or else from the start, the best first."""
        index = pd.Index(list(self._fixes), name="fix")
        frame = pd.DataFrame(list(map(_row, self._fixes.values())), index, _COUNTED)
        return frame.sort_values("rate", ascending=False, kind="stable")

    def plot(self) -> "Picture":
        """The chance of success by step, with intervals."""
        from agentsim.views.rates import by_step

        return by_step(self.table, self.step)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the failed run and its `contrast`, with this result in the metadata."""
        about = {name: getattr(self, name) for name in _SAVED}
        about |= {"tried": self._tried, "fixes": self._fixes}
        runs = [native.Run(self._failed.events, self._failed.metadata | {"cause": about})]
        if self.contrast is not None:
            runs.insert(0, native.Run(self.contrast.events, self.contrast.metadata))
        save_file(path, (line for run in runs for line in native.lines(run)), runs=2)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """One file with the finding, above the failed run in a read-only panel."""
        right = [] if self.contrast is None else [("A fork that went right", self.contrast)]
        runs = [("The failed run", self._failed, right)]
        tables = [rates_html(self.fixes)] if self._fixes else []
        lines, picture = [self.text, self._spent], self.plot()._repr_png_()
        write_page(path, Page("Why the run failed", runs, lines, picture, tables, self.step))

    @property
    def _spent(self) -> str:
        return f"It took {self.runs:,} forks and {self.model_calls:,} model calls."

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Cause":
        """A cause that `save` wrote."""
        from pydantic import Field, TypeAdapter, ValidationError

        runs: list[Any] = load_all(path, progress=False)
        about = runs[-1].metadata.pop("cause", None)
        count = Annotated[int, Field(ge=0, le=10**9)]
        counts = tuple[count, count]
        shape: Any = tuple[
            int | None, float, str, count, count, dict[int, counts], dict[str, counts]
        ]
        try:
            given = [about[name] for name in (*_SAVED, "tried", "fixes")]
            *figures, tried, fixes = TypeAdapter(shape).validate_python(given)
            is_whole = all(passed <= n for passed, n in (*tried.values(), *fixes.values()))
        except (TypeError, KeyError, ValidationError):
            is_whole = False
        if not is_whole:
            raise FormatError(f"{path} holds no cause that Cause.save wrote, or it is damaged.")
        parts: Any = *figures, runs[-1], runs[0] if len(runs) > 1 else None, tried, fixes
        return cls(*parts)

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        image = base64.b64encode(self.plot()._repr_png_()).decode()
        source = f"data:image/png;base64,{image}"
        parts = [
            f'<p class="{NO_MATHS}">{html.escape(self.text)} {self._spent}</p>',
            f'<img alt="Success by step" style="max-width: 100%" src="{source}">',
        ]
        if self.contrast is not None:
            parts.append("<p>The failed run, beside one that went right from that step:</p>")
            parts.append(self._failed.side_by_side(self.contrast, by="actions").to_html())
        if self._fixes:
            parts.append(rates_html(self.fixes))
        return "\n".join(parts)


def _row(counts: Counts) -> tuple[Any, ...]:
    successes, runs = counts
    return runs, successes, *rate([counts] if runs else [])
