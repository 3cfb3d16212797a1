"""Finding the runs in a file, whatever its format."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agentsim.errors import FormatError
from agentsim.formats import native
from agentsim.formats.builder import RunBuilder
from agentsim.formats.nodes import Node
from agentsim.formats.parsing import parse, parse_embedded
from agentsim.formats.readers import READERS
from agentsim.formats.sources import Beside
from agentsim.log.values import parse_or_text, shorten

# The fields under which exports and frameworks keep a transcript, or a list of them.
_WRAPPERS = (
    *("session", "sessions", "values", "channel_values", "chat_history", "history", "runs"),
    *("results", "output", "outputs", "data", "body", "trace", "traces"),
)
# Data sets and tracing tools often store these as JSON text.
_ENCODED = (*_WRAPPERS, "messages", "conversation", "traj", "trajectory", "request", "response")
_FIRST_LINE = re.compile(r"\s*(.*)")
_MOST_WRAPPERS = 3
_MOST_PROBLEMS = 5


class UnknownFormatError(FormatError):
    """The data is sound JSON, and no transcript."""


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


def from_text(text: str, name: str, beside: Beside) -> Transcript:
    if _is_native(text):
        return Transcript(name, native.read_text(text, name), is_native=True)
    root, torn_line = parse(text, name)
    transcript = from_data(root, beside)
    if torn_line is not None:
        transcript.lose("broken last lines", f"{name}, line {torn_line}")
        _count_skipped(transcript, "broken last lines", 1)
    return transcript


def _is_native(text: str) -> bool:
    # The quick test spares a large file on one line from being parsed twice.
    first_line = _FIRST_LINE.match(text) if native.FORMAT in text[:1000] else None
    return first_line is not None and native.is_header(parse_or_text(first_line[1]))


def from_data(root: Node, beside: Beside) -> Transcript:
    transcript = Transcript(root.place)
    records = root.value if isinstance(root.value, list) else [root.value]
    if records and native.is_header(records[0]):
        transcript.runs = native.read_records(enumerate(records, 1), transcript.name)
        transcript.is_native = True
        return transcript
    strays: list[Node] = []
    for format_name, run in _find_runs(root, beside, strays, _MOST_WRAPPERS):
        for what, place in run.surprises.items():
            transcript.lose(what, place, run.skipped[what])
        transcript.runs.append((run.events(), _metadata(format_name, run)))
    if not transcript.runs:
        raise UnknownFormatError(
            f"{transcript.name} is no transcript in a known format: it holds {_outline(root)}. "
            f"The formats are agentsim, {', '.join(sorted(r.NAME for r in READERS))}."
        )
    if strays:
        transcript.lose("records that are no transcript", strays[0].place, len(strays))
        _count_skipped(transcript, "records that are no transcript", len(strays))
    return transcript


def _find_runs(
    node: Node, beside: Beside, strays: list[Node], levels: int
) -> Iterator[tuple[str, RunBuilder]]:
    """The runs in `node`, or else in each of its items. `strays` gains those that have none."""
    node = _decoded(node)
    if not isinstance(node.value, dict | list) or not node:
        strays.append(node)
    elif reader := next((reader for reader in READERS if reader.recognises(node)), None):
        for run in reader.read(node, beside):
            yield reader.NAME, run
    elif levels and isinstance(node.value, list):
        for item in node:
            yield from _find_runs(item, beside, strays, levels - 1)
    elif levels:
        yield from _find_wrapped(node, beside, strays, levels - 1)
    else:
        strays.append(node)


def _decoded(node: Node) -> Node:
    """`node` with a transcript that was stored as JSON text spelt out."""
    node = parse_embedded(node)
    spelt = {key: parse_embedded(node[key]).value for key in _ENCODED if node.tag(key)}
    spelt = {key: value for key, value in spelt.items() if isinstance(value, dict | list)}
    return node.holding(node.value | spelt) if spelt else node


def _find_wrapped(
    node: Node, beside: Beside, strays: list[Node], levels: int
) -> Iterator[tuple[str, RunBuilder]]:
    """The runs under the first usual field that has any, or else under every other field."""
    nested = {key: v for key, v in node.fields().items() if isinstance(v, dict | list) and v}
    # Only scalars: what is large would be copied once for each run.
    around = {key: v for key, v in node.fields().items() if not isinstance(v, dict | list)}
    usual = [key for key in _WRAPPERS if key in nested]
    unread = len(nested)
    runs: list[tuple[str, RunBuilder]] = []
    for key in [*usual, *(key for key in nested if key not in usual)]:
        inner: list[Node] = []
        found = list(_find_runs(node[key], beside, inner, levels))
        if not found:
            continue
        strays += inner
        runs += found
        unread -= 1
        if key in usual:
            break
    if not runs:
        strays.append(node)
        return
    runs[-1][1].skip("fields beside the transcript", unread)
    for format_name, run in runs:
        run.metadata = around | run.metadata
        yield format_name, run


def _metadata(format_name: str, run: RunBuilder) -> dict[str, Any]:
    ours = {"format": format_name, "skipped": dict(run.skipped)}
    return ours | {f"own_{key}" if key in ours else key: v for key, v in run.metadata.items()}


def _count_skipped(transcript: Transcript, what: str, count: int) -> None:
    """What belongs to no run is counted once, with the last."""
    if not transcript.is_native:
        transcript.runs[-1][1]["skipped"][what] = count


def _outline(node: Node) -> str:
    value = node.value
    if isinstance(value, list):
        first = next(iter(node), None)
        inner = "lists" if first is None or isinstance(first.value, list) else _outline(first)
        return f"a list that starts with {inner}" if value else "an empty list"
    if isinstance(value, dict):
        return f"an object with the keys {shorten(list(value), 120)}"
    return f"the value {shorten(value, 40)}"
