"""LangSmith runs: listed, nested under `child_runs`, or as the SDK posts and then patches them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.traces.span_messages import INPUT, OUTPUT, REQUEST
from agentsim.formats.readers.traces.spans import Span
from agentsim.formats.readers.traces.trace import Trace, runs_of

NAME = "langsmith"


def recognises(node: Node) -> bool:
    """Return whether `node` is an export. A lone root run is not: it may wrap a transcript."""
    return any(
        run.tag("run_type") in ("llm", "tool") or (run.has("run_type") and run.get("parent_run_id"))
        for run, _ in _runs(node)
    )


def _runs(node: Node) -> Iterator[tuple[Node, Node | None]]:
    """Yield each record, with the one that it is nested in."""
    if node.has("post") or node.has("patch"):  # a batch, as it is sent
        records = [*node.listing("post"), *node.listing("patch")]
    else:
        records = list(node.listing("runs")) or [node]
    waiting: list[tuple[Node, Node | None]] = [(record, None) for record in reversed(records)]
    while waiting:
        record, parent = waiting.pop()
        yield record, parent
        if isinstance(record.value, dict):
            waiting += [(child, record) for child in record.listing("child_runs")][::-1]


def _id(record: Node) -> str:
    return record.first("id", "run_id").text()


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    merged: dict[str, Node] = {}
    strays = []
    for record, parent in _runs(node):
        if not isinstance(record.value, dict) or not _id(record):
            strays.append(record)
            continue
        fields = {"parent_run_id": _id(parent)} if parent else {}
        earlier = merged.get(_id(record), record)
        merged[_id(record)] = earlier.holding(fields | earlier.fields() | record.fields())
    found: defaultdict[str, list[Node]] = defaultdict(list)
    roots: dict[str, str] = {}
    for key, record in merged.items():
        found[record["trace_id"].text() or _root(key, merged, roots)].append(record)
    traces = []
    for name, records in found.items():
        root = merged.get(name, records[0])
        run = RunBuilder(node, {"trace_id": name, "name": root.tag("name")})
        traces.append(Trace([_span(record, run) for record in records], run))
    runs = list(runs_of(traces, f"{node.place} is a LangSmith export with no llm or tool run."))
    for record in strays:
        runs[-1].lose("records that are no LangSmith run", record)
    yield from runs


def _root(key: str, records: dict[str, Node], known: dict[str, str]) -> str:
    """Return the id of a record's root, which stands for the trace in early exports."""
    path: dict[str, None] = {}
    while key not in known and key not in path:
        path[key] = None
        key = (key in records and records[key]["parent_run_id"].text()) or key
    known |= dict.fromkeys(path, root := known.get(key, key))
    return root


def _span(record: Node, run: RunBuilder) -> Span:
    name, kind, extra = record["name"].text(), record.tag("run_type"), record["extra"]
    about = extra["metadata"] or record["metadata"]
    given, said = parse_embedded(record["inputs"]), parse_embedded(record["outputs"])
    attributes: dict[str, Any] = {"gen_ai.agent.name": about.tag("lc_agent_name") or None}
    if kind == "llm":
        asked = extra["invocation_params"]
        usage = said.holding(said.get("usage_metadata"))
        attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": about.tag("ls_model_name") or asked.tag("model") or None,
            "gen_ai.usage.input_tokens": record.get("prompt_tokens") or usage.get("input_tokens"),
            "gen_ai.usage.output_tokens": record.get("completion_tokens")
            or usage.get("output_tokens"),
            INPUT: given.value,
            OUTPUT: said.value,
            REQUEST: asked.fields(),
        }
    elif kind == "tool":
        # LangChain logs the arguments as one text, where it has no better form of them.
        text = parse_embedded(given["input"]) if list(given.fields()) == ["input"] else given
        attributes |= {
            "gen_ai.tool.name": name or "tool",
            "gen_ai.tool.call.id": extra.get("tool_call_id") or said.get("output", "tool_call_id"),
            "gen_ai.tool.call.arguments": (text if isinstance(text.value, dict) else given).value,
            "gen_ai.tool.call.result": said.get("output")
            if list(said.fields()) == ["output"]
            else said.value or None,
        }
    return Span(
        _id(record),
        record["parent_run_id"].text(),
        name,
        run.time(record["start_time"]),
        run.time(record["end_time"]),
        record.holding(record.holding(attributes).fields()),
        [],
        record.tag("error") or None,
        record.fields("child_runs"),
    )
