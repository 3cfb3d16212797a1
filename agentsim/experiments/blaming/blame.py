"""`blame` asks a model again at one step, to find the words that make it act as it did."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from agentsim.errors import UsageError
from agentsim.experiments.asking import Stopped
from agentsim.experiments.blaming.findings import (
    describe_findings,
    describe_request,
    strongest_first,
)
from agentsim.experiments.blaming.marking import Section
from agentsim.experiments.blaming.outcomes import Judge, Mistake, Right, in_words, mistake_at
from agentsim.experiments.blaming.pieces import Pieces
from agentsim.experiments.blaming.questions import Questions
from agentsim.experiments.blaming.respondents import Respondent, respondent_at
from agentsim.experiments.blaming.result import Blame, NamedPiece
from agentsim.experiments.blaming.search import Evidence, Search
from agentsim.experiments.blaming.sources import describe_passage, source_step, where
from agentsim.experiments.meters import Meter
from agentsim.experiments.scheduler import THREADS, check_limits
from agentsim.log.rewriting import learn_from
from agentsim.log.tree import Tree
from agentsim.recording import Readable, Recording, events_of, finished
from agentsim.secrets import hide

MOST_PIECES = 50_000
_TIMEOUT = 300  # seconds


class Watcher(NamedTuple):
    on_call: Callable[[], object]
    on_stage: Callable[[str], object] = lambda stage: None
    on_start: Callable[[Callable[[], None]], object] = lambda stop: None
    """It is given a function that stops the search from any thread."""


def blame(
    run: Readable,
    step: Any,
    right: Right | None = None,
    *,
    agent: object = None,
    model: Any = None,
    budget: int | None = None,
    seed: int | str | None = None,
    concurrency: int | None = None,
    timeout: float | None = _TIMEOUT,
    progress: bool = True,
) -> Blame:
    """The pieces of a request that make the model act as it did, found by leaving them out.

    `step` is a model call, a tool call that it asked for, or a tool, for its first call.
    `right(reply)` says whether a `Reply` is a good one; by default, any other action is. No reply
    is acted on. A recording needs its `agent`, or just a `model` of ours. `budget` is the most
    model calls to spend, and `timeout` the seconds for each. An interrupt returns what is known.
    """
    check_limits(concurrency, budget)
    with (
        word_search(run, step, right, agent, model) as search,
        tqdm(total=budget, unit="call", disable=not progress) as bar,
    ):
        watcher = Watcher(bar.update, bar.set_postfix_str)
        return search.find(watcher, budget, seed, concurrency, timeout)


class WordSearch(NamedTuple):
    """One model call, ready to be asked again."""

    run: Readable
    judge: Judge
    respondent: Respondent
    pieces: Pieces

    def find(
        self,
        watcher: Watcher,
        budget: int | None,
        seed: int | str | None = None,
        concurrency: int | None = None,
        timeout: float | None = _TIMEOUT,
    ) -> Blame:
        run, judge, respondent, pieces = self
        meter, stopped, at_once = Meter(budget or math.inf), None, concurrency or THREADS
        questions = Questions(respondent, pieces, meter, at_once, timeout, seed, watcher.on_call)
        watcher.on_start(questions.stop)
        search = Search(pieces, judge, questions.ask, seed, watcher.on_stage)
        try:
            search.run()
        except Stopped as reason:
            stopped = str(reason)
        except KeyboardInterrupt:
            stopped = "It was interrupted"
        learn_from(run.events, run.metadata)
        found = describe_findings(search.evidence, pieces, judge.mistake, stopped)
        text = hide(" ".join([found, *describe_request(respondent)]))
        return _result(text, meter.spent, search.evidence, pieces, judge.mistake, finished(run))


@contextmanager
def word_search(
    run: Readable, step: Any, right: Right | None, agent: object = None, model: Any = None
) -> Iterator[WordSearch]:
    """Raise whatever would make the search impossible, before it asks or shows anything."""
    judge = Judge(mistake_at(Tree(events_of(run)), step), right)
    with respondent_at(run, judge.mistake.step, agent, model) as respondent:
        if len(pieces := Pieces(respondent.request)) > MOST_PIECES:
            raise UsageError(
                f"The request has {len(pieces):,} pieces, and blame takes at most {MOST_PIECES:,}."
            )
        yield WordSearch(run, judge, respondent, pieces)


def _result(
    text: str, spent: int, found: Evidence, pieces: Pieces, mistake: Mistake, run: Recording
) -> Blame:
    sections = [
        Section(describe_passage(each), hide(each.text), [], None) for each in pieces.passages
    ]
    named, rows = strongest_first(found.named, mistake), []
    replies = [("With the whole request", f"It {in_words(mistake.reply)}")]
    for number, tried in enumerate(named, 1):
        instead, counts = in_words(tried.instead), (len(tried.asked), tried.count("right"))
        which = f"group {number}" if len(named) > 1 else "the marked words"
        replies.append((f"Without {which}", f"It {instead}"))
        for piece in sorted(tried.group):
            words, sources = pieces.texts[piece], []
            for place in pieces.places[piece]:
                source = source_step(words, pieces.passages[place], run.events, mistake.step)
                sources += [] if source is None else [source]
                marked = [*sections[place].marked, hide(words)]
                sections[place] = sections[place]._replace(marked=marked, source_step=source)
            about = hide(words), hide(where(pieces, piece)), min(sources, default=None)
            rows.append(NamedPiece(*about, *counts, instead, number))
    replace = pieces.as_replacement(sorted(named[0].group)) if named else {}
    return Blame(text, mistake.step, spent, rows, replace, sections, replies, run)
