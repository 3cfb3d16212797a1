"""Finds one piece that matters, by a bisection that can take wrong answers.

The pieces stand in a row, and a question keeps the first so many. With none the model does not
make its mistake, and with all it does, so somewhere one more piece tips it. Every piece has a
chance of being that one, and each question is put where it divides those chances.
"""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
from scipy.special import betaln, entr, softmax

Array = np.ndarray[Any, Any]

# These are the mistakes and the other replies that each side is taken to have had at the outset.
_WITH_THE_PIECE, _WITHOUT_IT = (2.0, 0.7), (0.3, 3.0)


class Narrowing:
    """`weights` are the pieces' chances at the outset. The two rates of the mistake are learnt."""

    def __init__(self, weights: Sequence[float]) -> None:
        self._prior = np.log(weights)
        self._counts = np.zeros((len(weights) + 1, 2))
        """By how many pieces were kept: the mistakes, and the other replies."""
        self.chances: Array = softmax(self._prior)
        self._rates = 0.9, 0.1

    def add(self, kept: int, mistakes: int, others: int) -> None:
        self._counts[kept] += mistakes, others
        before = self._counts.cumsum(0)[:-1]
        without, with_it = before + _WITHOUT_IT, self._counts.sum(0) - before + _WITH_THE_PIECE
        self.chances = softmax(self._prior + betaln(*without.T) + betaln(*with_it.T))
        high, low = (float(self.chances @ (s[:, 0] / s.sum(1))) for s in (with_it, without))
        self._rates = high, low

    def next_questions(self, count: int, chance: Random) -> list[int]:
        """Return how many pieces each is to keep."""
        has_it = np.concatenate([[0], self.chances.cumsum()]).clip(0, 1)
        high, low = self._rates
        gain = _entropy(has_it * high + (1 - has_it) * low)
        gain -= has_it * _entropy(high) + (1 - has_it) * _entropy(low)
        questions = []
        for share in np.linspace(0, 1, count + 2)[1:-1]:
            # The share falls inside one piece, so the question goes just before it or just after.
            after = int(np.searchsorted(has_it, share))
            odds = [max(float(gain[kept]), 1e-12) for kept in (after - 1, after)]
            questions.append(chance.choices((after - 1, after), odds)[0])
        return questions

    def likely(self, share: float = 0.9) -> list[int]:
        """Return the fewest places that have that share of the chances, the likeliest first."""
        order = np.argsort(-self.chances, kind="stable")
        return list(map(int, order[: np.searchsorted(self.chances[order].cumsum(), share) + 1]))


def _entropy(chance: Any) -> Array:
    found: Array = entr(chance) + entr(1 - chance)
    return found
