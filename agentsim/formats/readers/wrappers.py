"""Finding transcripts inside other records, and never taking a piece of one for the whole."""

from collections.abc import Iterator

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers import READERS, lookalikes
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles

# The fields under which exports and frameworks keep a transcript, or a list of them.
_WRAPPERS = (
    *("session", "sessions", "values", "channel_values", "chat_history", "history", "runs"),
    *("results", "output", "outputs", "data", "body", "trace", "traces"),
)
# Data sets and tracing tools often store these as JSON text.
_ENCODED = (*_WRAPPERS, "messages", "conversation", "traj", "trajectory", "request", "response")
_MOST_WRAPPERS = 3

NamedRun = tuple[str, RunBuilder]
"""A run, after the name of its format."""


class UnknownFormatError(FormatError):
    """The data is sound, and no transcript in a format that is read."""


def find_runs(
    node: Node, siblings: SiblingFiles, strays: list[Node], levels: int = _MOST_WRAPPERS
) -> Iterator[NamedRun]:
    """Yield the runs in `node`, or else in its items. Nodes with none are added to `strays`."""
    node = _decoded(node)
    if not isinstance(node.value, dict | list) or not node:
        strays.append(node)
    elif reader := next((reader for reader in READERS if reader.recognises(node)), None):
        for run in reader.read(node, siblings):
            yield reader.NAME, run
    elif name := lookalikes.name_of(node):
        raise UnknownFormatError(f"{node.place} seems to be {name}. That format is not read.")
    elif not levels:
        strays.append(node)
    elif isinstance(node.value, list):
        runs = [found for item in node for found in find_runs(item, siblings, strays, levels - 1)]
        _refuse_pieces([run for _, run in runs if run.is_wrapped], node)
        yield from runs
    else:
        yield from _find_wrapped(node, siblings, strays, levels - 1)


def _decoded(node: Node) -> Node:
    """Return `node`, with any transcript that it stores as JSON text parsed."""
    node = parse_embedded(node)
    spelt = {key: parse_embedded(node[key]).value for key in _ENCODED if node.tag(key)}
    spelt = {key: value for key, value in spelt.items() if isinstance(value, dict | list)}
    return node.holding(node.value | spelt) if spelt else node


def _find_wrapped(
    node: Node, siblings: SiblingFiles, strays: list[Node], levels: int
) -> Iterator[NamedRun]:
    """Yield the runs under the first usual field that has any, or else under every other field."""
    nested = [
        key for key, value in node.fields().items() if isinstance(value, dict | list) and value
    ]
    usual = [key for key in _WRAPPERS if key in nested]
    unread = dict.fromkeys(nested)
    runs: list[NamedRun] = []
    for key in [*usual, *(key for key in nested if key not in usual)]:
        inner: list[Node] = []
        if found := list(find_runs(node[key], siblings, inner, levels)):
            strays += inner
            runs += found
            del unread[key]
            if key in usual:
                break
    if not runs:
        strays.append(node)
        return
    if len(nested) - len(unread) > 1:
        _refuse_pieces([run for _, run in runs], node)
    runs[-1][1].skip("fields beside the transcript", len(unread))
    # Only scalars are kept, because a large value would be copied once for each run.
    around = {key: v for key, v in node.fields().items() if not isinstance(v, dict | list)}
    for format_name, run in runs:
        run.metadata, run.is_wrapped = around | run.metadata, True
        yield format_name, run


def _refuse_pieces(runs: list[RunBuilder], node: Node) -> None:
    """Raise if one run has only questions and another only replies: they are one, cut up."""
    roles = [run.roles() for run in runs] if runs[1:] else []
    unanswered = any("user" in each and "assistant" not in each for each in roles)
    if unanswered and any("assistant" in each and "user" not in each for each in roles):
        raise UnknownFormatError(
            f"{node.place} seems to hold one conversation in pieces, in a format that is not "
            "read. Give its messages as one list."
        )
