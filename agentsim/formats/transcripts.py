"""Finding the runs in a file, whatever its format."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from agentsim.formats import native
from agentsim.formats.input.decoding import Content
from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse
from agentsim.formats.input.yaml_text import is_other_yaml
from agentsim.formats.readers import READERS
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.losses import refuse_losses
from agentsim.formats.readers.wrappers import UnknownFormatError, find_runs
from agentsim.log.values import parse_or_text, shorten

_YAML_NAME = re.compile(r"\.ya?ml(\.gz)?$", re.IGNORECASE)
_FIRST_LINE = re.compile(r"\s*(.*)")
_MOST_PROBLEMS = 5


@dataclass
class Transcript:
    name: str
    runs: list[native.Run] = field(default_factory=list)
    is_native: bool = False
    lost: Counter[str] = field(default_factory=Counter)
    """What could not be read, by kind."""
    first_seen: dict[str, str] = field(default_factory=dict)

    def lose(self, what: str, place: str, count: int = 1) -> None:
        self.lost[what] += count
        self.first_seen.setdefault(what, place)

    def warning(self) -> str:
        kinds = [
            f"{what}: {count} (first in {self.first_seen[what]})"
            for what, count in self.lost.most_common(_MOST_PROBLEMS)
        ]
        more = len(self.lost) - len(kinds)
        return f"Left out {'; '.join(kinds)}" + (f"; and {more} more kinds." if more else ".")


def from_text(text: Content, name: str, siblings: SiblingFiles) -> Transcript:
    if isinstance(text, str) and _is_native(text):
        return Transcript(name, native.read_text(text, name), is_native=True)
    if isinstance(text, str) and _YAML_NAME.search(name) and is_other_yaml(text):
        raise UnknownFormatError(
            f"{name} is no transcript: the only YAML that is read is a cassette."
        )
    root, torn_line = parse(text, name)
    transcript = from_data(root, siblings)
    if torn_line is not None:
        transcript.lose("broken last lines", f"{name}, line {torn_line}")
        _count_skipped(transcript, "broken last lines", 1)
    return transcript


def _is_native(text: str) -> bool:
    # The quick test spares a large file on one line from being parsed twice.
    first_line = _FIRST_LINE.match(text) if native.FORMAT in text[:1000] else None
    return first_line is not None and native.is_header(parse_or_text(first_line[1]))


def from_data(root: Node, siblings: SiblingFiles) -> Transcript:
    transcript = Transcript(root.place)
    records = root.value if isinstance(root.value, list) else [root.value]
    if records and native.is_header(records[0]):
        transcript.runs = native.read_records(enumerate(records, 1), transcript.name)
        transcript.is_native = True
        return transcript
    strays: list[Node] = []
    found = list(find_runs(root, siblings, strays))
    if not found:
        raise UnknownFormatError(
            f"{transcript.name} is no transcript in a known format: it holds {_outline(root)}. "
            f"The formats are agentsim, {', '.join(sorted(r.NAME for r in READERS))}."
        )
    refuse_losses(root, found)
    for format_name, run in found:
        for what, place in run.losses.items():
            transcript.lose(what, place, run.skipped[what])
        transcript.runs.append(native.Run(run.events(), _metadata(format_name, run)))
    if strays:
        transcript.lose("records that are no transcript", strays[0].place, len(strays))
        _count_skipped(transcript, "records that are no transcript", len(strays))
    return transcript


def _metadata(format_name: str, run: RunBuilder) -> dict[str, Any]:
    ours = {"format": format_name, "skipped": dict(run.skipped)}
    return ours | {f"own_{key}" if key in ours else key: v for key, v in run.metadata.items()}


def _count_skipped(transcript: Transcript, what: str, count: int) -> None:
    """Count what belongs to no run as skipped by the last run."""
    if not transcript.is_native:
        transcript.runs[-1].metadata["skipped"][what] = count


def _outline(node: Node) -> str:
    value = node.value
    if isinstance(value, list):
        first = next(iter(node), None)
        inner = "lists" if first is None or isinstance(first.value, list) else _outline(first)
        return f"a list that starts with {inner}" if value else "an empty list"
    if isinstance(value, dict):
        return f"an object with the keys {shorten(list(value), 120)}"
    return f"the value {shorten(value, 40)}"
