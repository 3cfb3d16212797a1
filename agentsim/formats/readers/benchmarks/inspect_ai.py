"""Inspect AI logs: one run for each sample and epoch. Its scorers' own model calls are left out."""

from collections.abc import Iterator
from typing import Any

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.benchmarks.inspect_events import SampleReader
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles

NAME = "inspect"
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}


def recognises(node: Node) -> bool:
    """Return whether `node` is a log, one of its samples, or the members of its archive."""
    first, *rest = list(node.listing()) or [node]
    if _is_header(first):
        return first is node or all(map(_is_sample, rest))
    return _is_sample(node)


def _is_header(node: Node) -> bool:
    return node.get("eval", "task") is not None and node.has("version")


def _is_sample(node: Node) -> bool:
    return node.has("id", "epoch", "target", "messages")


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    header, *samples = list(node.listing()) or [node]
    if _is_sample(node):
        header, samples = node.holding(None), [node]
    samples += header["samples"]
    if not samples:
        raise FormatError(f"{node.place} is an Inspect log with no samples.")
    for sample in samples:
        run = RunBuilder(sample, _about(header["eval"], sample))
        run.pass_over(*header.fields("samples").values())
        run.pass_over(*sample.fields("messages", "events", "transcript").values())
        SampleReader(sample, run).add_all()
        yield run


def _about(spec: Node, sample: Node) -> dict[str, Any]:
    scores = {name: sample["scores"][name].get("value") for name in sample["scores"].fields()}
    about = {
        "task": spec.get("task"),
        "model": spec.get("model"),
        "task_id": sample.get("id"),
        **{key: sample.get(key) for key in ("epoch", "target", "metadata", "limit")},
        "scores": scores or None,
    }
    if len(scores) == 1:  # Of several, only the user knows which one counts.
        (value,) = scores.values()
        grade = _GRADES.get(value) if isinstance(value, str) else value
        if isinstance(grade, int | float):
            about["reward"] = int(grade) if isinstance(grade, bool) else grade
    return sample.holding(about).fields()
