"""Decides what to ask the model, and which pieces the answers allow to be named.

Each round finds one piece at which the mistake begins, and then tries the whole request without it:

- If the mistake stays, another piece is enough without it. This one is left out from then on.
- If the reply is right, and is so against other backgrounds too, the piece is named.
- If it is neither, the task needs the piece.

In the last two cases the piece is kept from then on. The search is over when the kept pieces bring
the mistake about by themselves.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from scipy.stats import fisher_exact

from agentsim.experiments.blaming.narrowing import Narrowing
from agentsim.experiments.blaming.outcomes import Judge, Outcome, commonest, in_words, tools_in
from agentsim.experiments.blaming.pieces import Pieces
from agentsim.experiments.blaming.questions import Answer
from agentsim.log.replies import Reply

Ask = Callable[[Sequence[Collection[int]]], list[Answer]]
Group = frozenset[int]

_BATCH = 3
_MOST_ROUNDS, _MOST_IDLE_ROUNDS = 10, 3
"""An idle round names nothing, after another has."""
_ENOUGH_MISTAKES, _MOST_WHOLE_REQUESTS = 3, 12
_RANDOM_HALVINGS = 11
_SURE_OF_A_PIECE = 0.9
_ODDS = math.log(25)
_FEWEST_PAIRS, _MOST_PAIRS, _SIGNIFICANCE = 6, 24, 0.01
_LEFT_OUT_OF_A_BACKGROUND = (0, 0.1, 0.3)
_MOSTLY = 0.8
_FEW_PIECES = 5


class Asked(NamedTuple):
    answer: Answer
    outcome: Outcome


@dataclass
class Tried:
    """What the model has done without a group of pieces."""

    group: Group
    asked: list[Asked]

    def count(self, outcome: Outcome) -> int:
        return sum(each.outcome == outcome for each in self.asked)

    @property
    def is_right(self) -> bool:
        return 2 * self.count("right") > len(self.asked)

    @property
    def instead(self) -> Answer:
        usual = "right" if self.count("right") >= self.count("other") else "other"
        answers = [each.answer for each in self.asked if each.outcome == usual]
        return commonest(answers or [each.answer for each in self.asked])


@dataclass
class Evidence:
    """All that is known so far."""

    whole: Tried = field(default_factory=lambda: Tried(Group(), []))
    recurs: bool | None = None
    named: list[Tried] = field(default_factory=list)
    needed: list[Tried] = field(default_factory=list)
    unsteady: list[Group] = field(default_factory=list)
    """Each seemed to matter in the whole request, and did not against other backgrounds."""
    suspects: list[int] = field(default_factory=list)
    """Where the round that is under way has got to."""
    failures: list[Exception] = field(default_factory=list)
    is_complete: bool = False
    """Whether the pieces that were not looked into are known to be needless for the mistake."""


class Search:
    def __init__(
        self,
        pieces: Pieces,
        judge: Judge,
        ask: Ask,
        seed: object,
        on_stage: Callable[[str], object],
    ) -> None:
        self._pieces, self._judge, self._ask_model, self._on_stage = pieces, judge, ask, on_stage
        self._chance = Random(None if seed is None else repr(seed))
        self._sizes = Counter(passage for places in pieces.places for passage in places)
        self._users = {p for p in range(len(pieces)) if pieces.passage_of(p).role == "user"}
        self._all = Group(range(len(pieces)))
        self._task = Group(filter(self._is_in_a_short_message, self._users))
        self._kept: set[int] = set()
        self._gone: set[int] = set()
        self._cleared = Counter[int]()
        """How often the mistake has been made without each piece."""
        self.evidence = Evidence()

    def run(self) -> None:
        """It may be stopped at any question. `evidence` then has what was known."""
        evidence, idle = self.evidence, 0
        evidence.recurs = self._recurs()
        for _ in range(_MOST_ROUNDS if evidence.recurs else 0):
            if (start := self._without_the_mistake()) is None:
                evidence.is_complete = True
                return
            named = len(evidence.named)
            self._look_into(self._narrow(start))
            evidence.suspects = []
            if (idle := idle + (0 < named == len(evidence.named))) == _MOST_IDLE_ROUNDS:
                return

    def _ask(self, batch: Sequence[Collection[int]]) -> list[Asked]:
        answers = self._ask_model(batch)
        self.evidence.failures += [answer for answer in answers if isinstance(answer, Exception)]
        asked = [Asked(answer, self._judge.outcome_of(answer)) for answer in answers]
        for left_out, (_, outcome) in zip(batch, asked, strict=True):
            self._cleared.update(left_out if outcome == "same" else ())
        return asked

    def _recurs(self) -> bool:
        self._on_stage("the whole request")
        answers, whole = list[Answer](), self.evidence.whole
        while len(answers) < _MOST_WHOLE_REQUESTS and whole.count("same") < _ENOUGH_MISTAKES:
            answers += [asked.answer for asked in self._ask([()] * (_BATCH + 1))]
            if len(self.evidence.failures) == len(answers):
                raise self.evidence.failures[0]
            self._judge.learn_from(answers)
            whole.asked = [Asked(answer, self._judge.outcome_of(answer)) for answer in answers]
        return whole.count("same") >= _ENOUGH_MISTAKES

    def _if_the_mistake_goes(self, left_out: Group) -> Tried | None:
        """Return the answers without those pieces, or None if the model makes its mistake still.

        This is Wald's sequential test of the usual rate of the mistake against a sixth of it.
        """
        whole, tried = self.evidence.whole, Tried(left_out, [])
        usual = (whole.count("same") + 1) / (len(whole.asked) + 2.5)
        for_one, against = math.log(6), math.log((1 - usual / 6) / (1 - usual))
        while True:
            same = tried.count("same")
            odds = same * for_one - (len(tried.asked) - same) * against
            if abs(odds) >= _ODDS or len(tried.asked) >= _MOST_PAIRS:
                return tried if odds < 0 else None
            tried.asked += self._ask([left_out] * (2 if tried.asked else _BATCH))

    # One round

    def _without_the_mistake(self) -> Tried | None:
        """Find pieces without all of which the mistake is gone. Return None if there are none."""
        if not (open_ := self._all - self._kept - self._gone):
            return None
        self._on_stage("with little left")
        # The task stays at first, so that the model has something to get right.
        for pieces in dict.fromkeys([open_ - self._task, open_ & self._task, open_]):
            if pieces and (start := self._if_the_mistake_goes(pieces.union(self._gone))):
                return start
        if self.evidence.named:
            return None
        # A model with next to nothing to go on may do the wrong thing for another reason.
        others = list(dict.fromkeys(self._other_starts(open_)))
        for at in range(0, len(others), 2 * _BATCH):
            batch = others[at : at + 2 * _BATCH]
            for left_out, asked in zip(batch, self._ask(batch), strict=True):
                is_promising = asked.outcome == "right"
                if is_promising and (start := self._if_the_mistake_goes(left_out)):
                    return start
        return None

    def _other_starts(self, open_: Group) -> Iterator[Group]:
        others = sorted(open_ - self._users)
        starts = [others]
        for number in range(_RANDOM_HALVINGS):
            pool = sorted(open_) if number % 3 else others
            shuffled = self._chance.sample(pool, len(pool))
            starts += shuffled[::2], shuffled[1::2]
        return (Group(self._gone).union(start) for start in starts if start)

    def _narrow(self, start: Tried) -> int:
        """Return the piece at which the mistake begins, as those of `start` are put back.

        The task comes back first, and then what the mistake has done without. A real model heeds a
        sentence only among enough others, and the piece that tips it should be the sentence.
        """
        row = sorted(
            start.group - self._gone, key=lambda p: (p not in self._task, -self._cleared[p], p)
        )
        # Half of the chances go to the passages alike, so that a short one is soon tried.
        shares = [1 / self._sizes[next(iter(self._pieces.places[piece]))] for piece in row]
        total = sum(shares)
        narrowing = Narrowing([1 / len(row) + share / total for share in shares])
        for kept, tried in ((0, start), (len(row), self.evidence.whole)):
            narrowing.add(kept, same := tried.count("same"), len(tried.asked) - same)
        for _ in range(3 * math.ceil(math.log2(len(row))) + 6):
            self.evidence.suspects = [row[place] for place in narrowing.likely(_SURE_OF_A_PIECE)]
            self._on_stage(f"{len(self.evidence.suspects):,} of {len(self._all):,} pieces")
            if len(self.evidence.suspects) == 1:
                break
            questions = narrowing.next_questions(_BATCH, self._chance)
            answers = self._ask([self._gone.union(row[kept:]) for kept in questions])
            for kept, (_, outcome) in zip(questions, answers, strict=True):
                narrowing.add(kept, outcome == "same", outcome != "same")
        return row[int(narrowing.chances.argmax())]

    def _look_into(self, piece: int) -> None:
        self._on_stage("confirming a piece")
        evidence = self.evidence
        if (tried := self._if_the_mistake_goes(Group({piece, *self._gone}))) is None:
            # Beside a named piece, it has only been the company in which the model heeds that.
            (self._kept if evidence.named else self._gone).add(piece)
            return
        self._kept.add(piece)
        for other in sorted(self._gone):
            if fewer := self._if_the_mistake_goes(tried.group - {other}):
                tried = fewer if fewer.is_right or not tried.is_right else tried
        evidence.suspects = sorted(tried.group)
        if not tried.is_right or self._is_the_task(tried):
            evidence.needed.append(tried)
        elif (confirmed := self._confirm(tried.group)) is None:
            evidence.unsteady.append(tried.group)
        else:
            self._name(confirmed)

    def _confirm(self, group: Group) -> Tried | None:
        """Ask with and without `group`, in pairs. Return the latter if it is what matters.

        A brittle model changes its reply at any small change. So in two pairs of three, both
        requests lack some other pieces, drawn afresh. Those in which the mistake is made decide.
        """
        spare = sorted(self._all - self._kept - self._task - group)
        sizes = itertools.cycle(math.ceil(len(spare) * s) for s in _LEFT_OUT_OF_A_BACKGROUND)
        with_it, without, deciding = Tried(Group(), []), Tried(group, []), Tried(group, [])
        while len(without.asked) < _MOST_PAIRS:
            count = _BATCH if without.asked else _FEWEST_PAIRS
            backgrounds = [self._chance.sample(spare, next(sizes)) for _ in range(count)]
            asked = self._ask([*backgrounds, *map(group.union, backgrounds)])
            with_it.asked += asked[:count]
            without.asked += asked[count:]
            for background, before, after in zip(backgrounds, asked, asked[count:], strict=False):
                # Of a few other pieces, each may be needed, and then no background would do.
                if before.outcome == "same" and (background or len(spare) <= _FEW_PIECES):
                    deciding.asked.append(after)
            table = [[t.count("same"), len(t.asked) - t.count("same")] for t in (with_it, without)]
            right, runs = deciding.count("right"), len(deciding.asked)
            is_steady = with_it.count("same") >= _MOSTLY * len(with_it.asked)
            is_enough = (is_steady or runs >= _FEWEST_PAIRS) and right >= _MOSTLY * runs
            if is_enough and fisher_exact(table, "greater").pvalue <= _SIGNIFICANCE:
                return without
            if 2 * right <= runs and runs - right >= _BATCH:
                break
        return None

    # Telling a piece that misleads from one that the task needs

    def _is_in_a_short_message(self, piece: int) -> bool:
        return self._sizes[next(iter(self._pieces.places[piece]))] <= _FEW_PIECES

    def _is_the_task(self, tried: Tried) -> bool:
        """Return whether, without these words of the user's, the model has nothing to act on.

        By default any other reply is right, even "How can I help?". `right=` decides for itself.
        """
        reply = tried.instead
        if self._judge.is_the_users or not isinstance(reply, Reply) or tried.group - self._users:
            return False
        message = next(iter(self._pieces.places[min(tried.group)]))
        is_all_of_it = self._sizes[message] <= len(tried.group)
        return not reply.calls and (is_all_of_it or "?" in (reply.text or ""))

    def _name(self, new: Tried) -> None:
        """Name a group. The task needs one if, without it, the others make no difference."""
        evidence = self.evidence
        for old in evidence.named[:]:
            by_tools = tools_in(old.instead) != tools_in(new.instead)
            key = tools_in if by_tools else in_words
            # Replies in words that both meet `right=` differ only in their wording.
            if key(old.instead) == key(new.instead) or (self._judge.is_the_users and not by_tools):
                continue
            neither = self._ask([old.group | new.group] * _BATCH)
            ((usual, times),) = Counter(key(each.answer) for each in neither).most_common(1)
            if times > 1 and usual == key(new.instead):
                evidence.needed.append(new)
                return
            if times > 1 and usual == key(old.instead):
                evidence.named.remove(old)
                evidence.needed.append(old)
        evidence.named.append(new)
