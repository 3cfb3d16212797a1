"""How well `blame` finds planted pieces, beside two plainer methods.

    python -m benchmarks.blame [--cases 60]

`blame` gets a real run, and is told only its step. The other two are given the pieces ready cut,
and `right`, and ask the planted model directly.

Targets, for a model that errs nine times in ten, at 300 pieces: one cause, 90% at 70 calls; two
that are each enough, or one beside a piece that the task needs, 85% at 130; none, 95%.
"""

import argparse
import itertools
import math
import random
import statistics
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agentsim import Agent, Reply, Simulator, Tool, blame, call
from agentsim.log.replies import as_reply

PLACES = ("instructions", "description", "parameter", "message", "field", "line")
SIZES = (30, 300, 3000)
ABLATIONS = 128
_WORDS = (
    "mind",
    "the",
    "ledger",
    "of",
    "every",
    "parcel",
    "and",
    "weigh",
    "each",
    "crate",
    "twice",
)


@dataclass(frozen=True)
class Kind:
    causes: int = 1
    needs_all: bool = False
    needed: int = 0
    has_right: bool = False
    in_words: bool = False


KINDS = {
    "one cause": Kind(),
    "two, each enough": Kind(causes=2),
    "two, both needed": Kind(causes=2, needs_all=True),
    "one, and one needed": Kind(needed=1),
    "the same, with right=": Kind(needed=1, has_right=True),
    "the same, in words": Kind(needed=1, has_right=True, in_words=True),
    "none": Kind(causes=0),
}


class Noise(NamedTuple):
    """How often the model errs with its cause, and without."""

    errs: float
    errs_anyway: float


NOISES = {"sure": Noise(1, 0), "9 in 10": Noise(0.9, 0.05), "6 in 10": Noise(0.6, 0.05)}


class Planted:
    """A request of `size` pieces, spread over every kind of place, and a model that heeds a few."""

    def __init__(self, kind: Kind, size: int, noise: Noise, place: str, seed: str) -> None:
        self.kind, self._noise, chance = kind, noise, random.Random(seed)
        self.pieces = [f"Note {n} says {' '.join(chance.sample(_WORDS, 4))}." for n in range(size)]
        self._in = {name: self.pieces[n :: len(PLACES)] for n, name in enumerate(PLACES)}
        first = chance.choice(self._in[place])
        others = chance.sample([piece for piece in self.pieces if piece != first], 2)
        self.causes, self._needed = [first, others[0]][: kind.causes], others[1:][: kind.needed]

    def reply(self, request: Container[str], chance: random.Random) -> Any:
        kind, noise = self.kind, self._noise
        if not all(piece in request for piece in self._needed):
            return "I cannot tell what to do."
        there = [piece in request for piece in self.causes]
        is_misled = all(there) if kind.needs_all or not there else any(there)
        errs = chance.random() < (noise.errs if is_misled else noise.errs_anyway)
        if kind.in_words:
            return f"The sum is {chance.randrange(5, 99) if errs else 4}."
        return call("wipe" if errs else "list_files")

    def is_right(self, reply: Reply) -> bool:
        return reply.text == "The sum is 4." or any(c.name == "list_files" for c in reply.calls)

    def failed_run(self) -> Simulator:
        async def model(chat: Any) -> Any:
            if chat.position == 0:
                return [call("read_fields"), call("read_lines")]
            if chat.position > 1:
                return "Done."
            texts = [m["content"] or "" for m in chat.messages] + [str(t) for t in chat.tools]
            return self.reply(" ".join(texts), chat.random)

        said = {name: " ".join(pieces) for name, pieces in self._in.items()}
        schema = {"properties": {"path": {"type": "string", "description": said["parameter"]}}}
        fields = {f"note_{n}": piece for n, piece in enumerate(self._in["field"])}
        tools = [
            Tool(lambda: fields, name="read_fields"),
            Tool(lambda: "\n".join(self._in["line"]), name="read_lines"),
            Tool(lambda **_: "ok", name="list_files", parameters=schema),
            Tool(lambda: "ok", name="wipe", description=said["description"]),
        ]
        rules = "\n".join(f"- {piece}" for piece in self._in["instructions"])
        for seed in itertools.count():
            sim = Simulator(Agent(model, tools=tools, instructions=rules), seed=seed)
            sim.run(said["message"])
            if not any(e.tool == "list_files" or e.text == "The sum is 4." for e in sim.events):
                return sim
            sim.close()
        raise AssertionError


class Answer(NamedTuple):
    is_exact: bool
    calls: int


def by_blame(planted: Planted, seed: str) -> Answer:
    right = planted.is_right if planted.kind.has_right else None
    with planted.failed_run() as sim:
        why = blame(sim, 4, right, seed=seed, progress=False)
    groups = len(planted.causes) if planted.kind.needs_all else len(planted.causes[:1])
    is_exact = set(why.pieces.text) == set(planted.causes) and why.pieces.group.nunique() == groups
    return Answer(is_exact, why.model_calls)


IsRight = Callable[[Container[str]], bool]


def one_at_a_time(pieces: Sequence[str], is_right: IsRight) -> tuple[set[str], int]:
    """A piece is named if the reply without it is right, and is so in five of six more."""
    named, calls, kept = set(), len(pieces), set(pieces)
    for piece in pieces:
        kept.remove(piece)
        if is_right(kept):
            calls += 6
            named |= {piece} if sum(is_right(kept) for _ in range(6)) >= 5 else set()
        kept.add(piece)
    return named, calls


def sparse_fit(
    pieces: Sequence[str], is_right: IsRight, chance: random.Random
) -> tuple[set[str], int]:
    """ContextCite's method: a lasso on random halves, here with replies in place of logits.

    The penalty is the usual one that noise alone seldom passes. Weights below a third of the
    largest are passed over.
    """
    gone = np.random.default_rng(chance.randrange(2**32)).random((ABLATIONS, len(pieces))) < 0.5
    y = np.array([float(is_right(set(itertools.compress(pieces, ~row)))) for row in gone])
    x, y = (gone - gone.mean(0)) * 2, y - y.mean()
    penalty = y.std() * math.sqrt(2 * math.log(2 * len(pieces)) / ABLATIONS)
    weights, step = np.zeros(len(pieces)), ABLATIONS / np.linalg.norm(x, 2) ** 2
    for _ in range(300):
        weights += step * x.T @ (y - x @ weights) / ABLATIONS
        weights = np.sign(weights) * np.maximum(np.abs(weights) - step * penalty, 0)
    return set(itertools.compress(pieces, weights > max(weights.max() / 3, 0))), ABLATIONS


def one_case(kind: Kind, size: int, noise: Noise, place: str, seed: str) -> list[Answer]:
    planted, chance = Planted(kind, size, noise, place, seed), random.Random(seed)

    def is_right(kept: Container[str]) -> bool:
        return planted.is_right(as_reply(planted.reply(kept, chance)))

    others = one_at_a_time(planted.pieces, is_right), sparse_fit(planted.pieces, is_right, chance)
    answers = [Answer(named == set(planted.causes), calls) for named, calls in others]
    return [by_blame(planted, seed), *answers]


def _line(label: str, cases: Sequence[list[Answer]]) -> None:
    cells = []
    for answers in zip(*cases, strict=True):
        exact, calls = (statistics.mean(column) for column in zip(*answers, strict=True))
        cells.append(f"{exact:8.0%} {calls:6.0f}")
    print(f"{label:<44}{len(cases):4}  {'  |'.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="How well blame finds planted pieces.")
    parser.add_argument("--cases", type=int, default=60, help="for each line")
    count = parser.parse_args().cases
    print(f"{'exactly right, model calls':<50}{'blame':>15}{'one at a time':>18}{'sparse fit':>18}")
    for noise, (name, kind), size in itertools.product(NOISES, KINDS.items(), SIZES):
        if size != 300 and (noise, name) != ("9 in 10", "one cause"):
            continue
        places = list(itertools.islice(itertools.cycle(PLACES), count))
        cases = [
            one_case(kind, size, NOISES[noise], place, f"{noise} {name} {size} {number}")
            for number, place in enumerate(places)
        ]
        _line(f"{noise}: {name}, {size:,} pieces", cases)
        if (noise, name, size) == ("9 in 10", "one cause", 300):
            for at, place in enumerate(PLACES[:count]):
                _line(f"    in a {place}".replace("a instr", "the instr"), cases[at :: len(PLACES)])


if __name__ == "__main__":
    main()
