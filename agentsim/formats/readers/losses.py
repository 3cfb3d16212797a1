"""Compares a file with the runs that were read from it, and refuses it if they lack a part.

A reader may take a file that only looks like its format. So this check trusts no reader: `contents`
finds the file's text, calls and results by their shape, and each must be in some run. A reader that
leaves something out on purpose says so with `RunBuilder.pass_over`.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node
from agentsim.formats.readers import lookalikes
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.drafts import DraftMessage, DraftResult
from agentsim.formats.readers.contents import Contents, Piece, leaves
from agentsim.formats.readers.wrappers import NamedRun
from agentsim.log.values import shorten

# A run keeps the fields round its messages as metadata. These ones belong in its timeline.
_CONVERSATION = re.compile(
    r"(tool|function|intermediate)_?(call|use|result|output|step)s?"
    r"|messages?|content|reply|response|completion|outputs?|steps|turns|events",
    re.IGNORECASE,
)
_MOST_SEARCHES = 200
"""Each takes time in proportion to the file. Once so many have succeeded, the reader is trusted."""


def refuse_losses(root: Node, found: Sequence[NamedRun]) -> None:
    """Raise if `root`, or a file that was read with it, has content that the runs lack."""
    runs = [run for _, run in found]
    kept = _Kept(runs)
    passed_over = {id(value) for run in runs for value in _passed_over(run)}
    contents = Contents(passed_over, {id(value) for run in runs for value in run.unread})
    for source in root, *(node for run in runs for node in run.further_sources):
        if lost := next(filter(kept.lacks, contents.of(source)), None):
            raise FormatError(_refusal(root, found, lost))


def _passed_over(run: RunBuilder) -> Iterator[Any]:
    yield from run.passed_over
    for key, value in run.metadata.items():
        if isinstance(value, dict | list) and not _CONVERSATION.fullmatch(key):
            yield value


def _refusal(root: Node, found: Sequence[NamedRun], lost: Piece) -> str:
    if lost.kind == "call":
        what = f"a call of {shorten(lost.name, 60)}"
    else:
        shown = next(value for value in lost.values if any(leaves(value)))
        what = f"the {lost.kind} `{shorten(shown, 60)}`"
    loss = f"{lost.node.place}: {what} would be lost if the file were read as {found[0][0]}."
    if name := lookalikes.name_of(root):
        return f"{root.place} seems to be {name}. That format is not read. {loss}"
    unread = list(dict.fromkeys(kind for _, run in found for kind in run.losses))
    if unread:
        return f"{loss} That reader cannot read its {'; '.join(unread[:3])}."
    return f"{loss} It may be in another format that looks alike."


class _Kept:
    """What a file's runs have, wherever in them it stands."""

    def __init__(self, runs: Sequence[RunBuilder]) -> None:
        self._drafts = [draft for run in runs for draft in (*run.drafts, *run.set_aside)]
        messages = [draft for draft in self._drafts if isinstance(draft, DraftMessage)]
        self._calls = [call for message in messages for call in message.calls]
        self._texts = {text.strip() for message in messages for text in message.texts}
        self._names = {call.name for call in self._calls}
        self._with_arguments = {call.id for call in self._calls if call.id and call.arguments}
        self._results = [draft for draft in self._drafts if isinstance(draft, DraftResult)]
        self._results += (result for message in messages for result in message.results)
        answered = {result.call for result in self._results if result.output not in (None, "")}
        hollow = [call for call in self._calls if call.agent and call not in answered]
        self._hollow_ids = {call.id for call in hollow}
        self._hollow_names = {call.name for call in hollow}
        self._ids = {call.id for call in self._calls}
        self._searches = 0

    def lacks(self, piece: Piece) -> bool:
        if piece.kind == "text":
            texts = [text for value in piece.values if (text := value.strip())]
            return bool(texts) and self._texts.isdisjoint(texts) and self._lacks_all(texts)
        if piece.kind == "result":
            return self._may_answer_a_hollow_call(piece) and self._lacks_any(piece.values)
        if not self._with_arguments.isdisjoint(piece.ids):
            return False
        is_unknown = piece.name not in self._names and self._ids.isdisjoint(piece.ids)
        return is_unknown or self._lacks_all(piece.values)

    def _may_answer_a_hollow_call(self, result: Piece) -> bool:
        """A call that has an output is not checked, as a file may have it in several wordings."""
        if named := self._ids.intersection(result.ids):
            return not self._hollow_ids.isdisjoint(named)
        if result.name:
            return result.name in self._hollow_names
        return result.is_certain and bool(self._hollow_names)

    def _lacks_any(self, values: list[Any]) -> bool:
        return not self._leaves.issuperset(leaves(values))

    def _lacks_all(self, values: list[Any]) -> bool:
        texts = list(leaves(values))
        is_missing = bool(texts) and self._leaves.isdisjoint(texts)
        return is_missing and not any(map(self._is_part_of_another, texts))

    def _is_part_of_another(self, text: str) -> bool:
        """A reader may have joined it to others, as it does the pieces of a streamed reply."""
        self._searches += 1
        return self._searches > _MOST_SEARCHES or text in self._joined

    @cached_property
    def _leaves(self) -> set[str]:
        data = [call.arguments for call in self._calls], [each.output for each in self._results]
        return self._texts | self._ids | self._names | set(leaves([*data, *self._texts]))

    @cached_property
    def _joined(self) -> str:
        return "\n".join(self._leaves)
