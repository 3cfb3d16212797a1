"""Noticing that an experiment's runs share state, because their first requests grow."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from agentsim.errors import DivergenceError
from agentsim.log.events import USER
from agentsim.log.masking import masked
from agentsim.log.requests import requests_of
from agentsim.log.values import as_text
from agentsim.recording import Recording

_PUNCTUATION = "[]{}(),.;'\""
_GROWTHS = 4
"""A prompt that is put together by chance may grow fewer times in a row."""
_LONGER_RUNS, _SHORTER_RUNS = 8, 4
"""Runs that start in batches have few sizes. By chance, 8 outgrow 4 others once in 495 times."""


@dataclass
class _Series:
    """The runs of one agent on one task."""

    shortest: list[str]
    """The messages of the shortest first request, without the instructions."""
    words: list[tuple[int, list[str]]] | None = field(default_factory=list)
    """Each run's number and its first request's words, until one has not grown."""
    sizes: set[int] = field(default_factory=set)
    longer_runs: int = 0
    """How many have outgrown at least `_SHORTER_RUNS` others."""


class Independence:
    """It is given the runs in the order in which they ended."""

    def __init__(self) -> None:
        self._series: dict[Hashable, _Series] = {}
        self.ended = 0

    def check(self, key: Hashable, run: Recording, ended_before: int) -> None:
        """Raise a DivergenceError if the run has built on another.

        `ended_before` is what `ended` was when it started.
        """
        self.ended += 1
        asked = (request for request in requests_of(run.events).values() if request.agent != USER)
        if (first := next(asked, None)) is None:
            return
        said = [(m.get("role"), masked(as_text(m.get("content")))) for m in first.messages]
        messages = [f"{role}: {text}" for role, text in said if role not in ("system", "developer")]
        series = self._series.setdefault(key, _Series(messages))
        short, long = sorted((series.shortest, messages), key=len)
        series.shortest = short
        more = long[len(short) :] if short and long[: len(short)] == short else []
        if any(message in short or message.startswith("assistant") for message in more):
            raise _shared(f"one run's has {len(short)} and another's {len(long)} messages")
        if series.words is None:
            return
        words = " ".join(text for _, text in said).split()
        earlier = [other for number, other in series.words if number <= ended_before]
        series.words.append((self.ended, words))
        if earlier and not _is_grown_from(max(earlier, key=len), words):
            series.words = None
        elif earlier:
            series.sizes.add(len(words))
            series.longer_runs += len(earlier) >= _SHORTER_RUNS
            if len(series.sizes) >= _GROWTHS or series.longer_runs >= _LONGER_RUNS:
                raise _shared(f"from {len(series.words[0][1])} to {len(words)} words so far")


def _is_grown_from(old: Sequence[str], new: Sequence[str]) -> bool:
    """The last word of a list that grows may gain a comma or lose a bracket."""
    rest = (word.strip(_PUNCTUATION) for word in new)
    kept = filter(None, (word.strip(_PUNCTUATION) for word in old))
    return len(new) > len(old) and all(word in rest for word in kept)


def _shared(how: str) -> DivergenceError:
    return DivergenceError(
        f"These runs are not independent, so there is no rate: the first request grows from one to "
        f"the next ({how}). The agent keeps state between runs, such as a list of messages in a "
        "module. Make that inside the program, or give a Script or a Sandbox, which make it "
        "anew. A script has to keep it in its own folder."
    )
