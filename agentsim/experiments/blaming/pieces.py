"""Cuts a request into pieces that a person would recognise, and leaves some of them out.

A piece is known by its text, so a sentence that stands twice is one piece, as it is for `replace=`.
"""

import functools
import re
from collections.abc import Collection, Iterator, Sequence

import sentencex

from agentsim.engine.edits import Passage, passages_of
from agentsim.log.fields import Field, Splice, fields_in, spliced, with_words
from agentsim.log.replacing import Replacement, stands_in
from agentsim.log.requests import Request
from agentsim.providers.editing import NOTHING_LEFT, TextEdit

Span = tuple[int, int]

_LINE = re.compile(r"^[^\S\n]*+(?P<marker>(?:[-*+•>]|\d{1,4}[.)]|#{1,6})[^\S\n]+)?(.*\S)?", re.M)
# Providers' blocks of text are joined with nothing between them.
_SEAM = re.compile(r"(?<=[a-z][.!?])(?=[A-Z][a-z]* )")
_WRAPPED_FROM, _MOST_WRAPPED_LINES = 30, 6
_FEWEST_WORDS = 3
"""A value with fewer is one piece with its key."""


def sentences_in(text: str) -> list[Span]:
    """Return where the sentences are. A line or a list item ends one, and a marker is no part."""
    spans = []
    for start, end in _lines_in(text):
        line = text[start:end].encode(errors="replace").decode()  # The library needs whole Unicode.
        for found in sentencex.get_sentence_boundaries("en", line):
            at = start + found["start_index"]
            for sentence in _SEAM.split(line[found["start_index"] : found["end_index"]]):
                if any(map(str.isalnum, sentence)):
                    lead = len(sentence) - len(sentence.lstrip())
                    spans.append((at + lead, at + len(sentence.rstrip())))
                at += len(sentence)
    return spans


def _lines_in(text: str) -> Iterator[Span]:
    """Lines over which one sentence has been wrapped, as in a docstring, count as one."""
    wrapped: list[Span] = []
    for line in _LINE.finditer(text):
        words = line[2] or ""
        if wrapped and (line["marker"] or not words[:1].islower()):
            yield from wrapped
            wrapped = []
        if not words:
            continue
        wrapped.append(line.span(2))
        if words[-1] in ".!?":
            yield wrapped[0][0], wrapped[-1][1]
            wrapped = []
        elif len(words) < _WRAPPED_FROM or words[-1] == ":" or len(wrapped) == _MOST_WRAPPED_LINES:
            yield from wrapped
            wrapped = []
    yield from wrapped


class Pieces:
    """The pieces of one request. Elsewhere, a piece is its place in `texts`."""

    def __init__(self, request: Request) -> None:
        self._sentences, self._fields = functools.cache(sentences_in), functools.cache(fields_in)
        self.passages = [each for each in passages_of(request) if each.text != NOTHING_LEFT]
        places: dict[str, dict[int, str | None]] = {}
        for number, passage in enumerate(self.passages):
            for text, key in self._cut(passage.text, None):
                places.setdefault(text, {}).setdefault(number, key)
        self.texts = list(places)
        self.places = list(places.values())
        """For each piece: the numbers of the passages that have it, each with its field's key."""

    def __len__(self) -> int:
        return len(self.texts)

    def passage_of(self, piece: int) -> Passage:
        """Return the first that has it."""
        return self.passages[next(iter(self.places[piece]))]

    def _cut(self, text: str, key: str | None) -> Iterator[tuple[str, str | None]]:
        if (fields := self._fields(text)) is None:
            yield from ((text[start:end], key) for start, end in self._sentences(text))
        for field in fields or ():
            if (words := _prose_in(field)) is None:
                yield text[field.start : field.end], field.key
            else:
                yield from self._cut(words, field.key or key)

    def leaving_out(self, pieces: Collection[int]) -> TextEdit:
        return functools.partial(self._without, frozenset(self.texts[piece] for piece in pieces))

    def _without(self, gone: frozenset[str], text: str) -> str:
        splices: list[Splice] = []
        if (fields := self._fields(text)) is None:
            follows_a_gap = False
            for start, end in self._sentences(text):
                if is_gone := text[start:end] in gone:
                    # What stood between two that are gone goes too, so no empty list is left.
                    splices.append(Splice(splices.pop().start if follows_a_gap else start, end, ""))
                follows_a_gap = is_gone
        for field in fields or ():
            if (words := _prose_in(field)) is None:
                if text[field.start : field.end] in gone:
                    splices.append(Splice(field.start, field.end, None))
            elif (left := self._without(gone, words)) != words:
                splices.append(with_words(text, field, left))
        return spliced(text, splices)

    def as_replacement(self, pieces: Sequence[int]) -> dict[str, str]:
        """Return what `replace=` needs to take out these pieces, and nothing else."""
        pairs, wanted = {self.texts[piece]: "" for piece in pieces}, self.leaving_out(pieces)
        touched = [p.text for p in self.passages if any(stands_in(old, p.text) for old in pairs)]
        replaced = Replacement(pairs)
        if all(_bare(replaced(text)) == _bare(wanted(text)) for text in touched):
            return pairs
        # A piece is also a part of another, so each text that has it is given whole.
        return {text: wanted(text) for text in touched}


def _prose_in(field: Field) -> str | None:
    return field.words if len((field.words or "").split(None, 3)) >= _FEWEST_WORDS else None


def _bare(text: str) -> str:
    return re.sub(r"\\n|[\W_]", "", text)
