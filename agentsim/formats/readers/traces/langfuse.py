"""Langfuse: a trace as its page downloads it, or observations as its API and exports list them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.traces.payloads import decoded
from agentsim.formats.readers.traces.span_dialects import conventional
from agentsim.formats.readers.traces.span_messages import INPUT, OUTPUT, REQUEST
from agentsim.formats.readers.traces.spans import Span, attributes_of
from agentsim.formats.readers.traces.trace import Trace, runs_of

NAME = "langfuse"
_TYPES = (
    *("SPAN", "EVENT", "GENERATION", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)
_ABOUT = ("name", "session_id", "user_id", "tags", "release", "version", "environment", "scores")


def recognises(node: Node) -> bool:
    return next(_observations(node), None) is not None


def _is_observation(node: Node) -> bool:
    has_start = node.has("startTime") or node.has("start_time")
    return node.tag() in _TYPES and node.has("id") and has_start


def _observations(node: Node) -> Iterator[tuple[Node, Node]]:
    """Yield each observation with its trace. A download lists them twice, once with no content."""
    for record in node.listing("data") or [node]:
        if _is_observation(record):
            yield record, record.holding(None)
        elif isinstance(record.value, dict):
            trace = record["trace"] if isinstance(record.get("trace"), dict) else record
            for holder in (trace, record) if trace is not record else (record,):
                listed = holder.listing("observations")
                yield from ((item, trace) for item in listed if _is_observation(item))


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    found: defaultdict[str, dict[str, Node]] = defaultdict(dict)
    about: dict[str, dict[str, Any]] = {}
    asides: list[Any] = []  # A trace's own input and output are the program's, not a model's.
    for item, trace in _observations(node):
        name = item.either("trace_id").text() or trace["id"].text()
        earlier = found[name].get(item["id"].text(), item)
        found[name][item["id"].text()] = item.holding(earlier.fields() | item.fields())
        asides.append(item.get("name"))  # It need not be the name of its tool.
        if not about.get(name):
            asides += trace.fields("observations").values()
            about[name] = {key: trace.either(key).value for key in _ABOUT if trace.either(key)}
    traces = []
    for name, items in found.items():
        run = RunBuilder(node, about[name] | {"trace_id": name})
        traces.append(Trace([_span(item, run) for item in items.values()], run))
    nothing = f"{node.place} is a Langfuse export with no generation and no tool call."
    runs = list(runs_of(traces, nothing))
    runs[-1].pass_over(*asides)
    yield from runs


def _span(item: Node, run: RunBuilder) -> Span:
    name, kind = item["name"].text(), item.tag()
    # What came by OpenTelemetry keeps its attributes, less those that became fields.
    kept = decoded(item.holding(decoded(item["metadata"]).get("attributes")))
    attributes = conventional(name, attributes_of(item.holding(kept.fields())), [])
    given = attributes.fields()
    if kind == "GENERATION":
        given = {"gen_ai.operation.name": "chat"} | given | _generation(item)
    elif kind == "TOOL" or attributes.tag("gen_ai.tool.name"):
        logged = {
            "gen_ai.tool.call.arguments": decoded(item["input"]).value,
            "gen_ai.tool.call.result": item.get("output"),
        }
        given = {"gen_ai.tool.name": name or "tool"} | given | item.holding(logged).fields()
    elif kind == "AGENT":
        given = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name} | given
    failure = item.either("status_message").text() or "The observation failed."
    return Span(
        item["id"].text(),
        item.either("parent_observation_id").text(),
        name,
        run.time(item.either("start_time")),
        run.time(item.either("end_time")),
        item.holding(given),
        [],
        failure if item.tag("level") == "ERROR" else None,
        item.fields(),
    )


def _generation(item: Node) -> dict[str, Any]:
    counts = decoded(item.either("usage_details")).fields() or item["usage"].fields()

    def total(side: str) -> Any:
        """Sum the counts of one side. Langfuse lists cached and reasoning tokens apart."""
        parts = [n for key, n in counts.items() if key.startswith(side) and type(n) is int]
        return sum(parts) or item.either(f"{side}_usage").value or None

    cached = item.holding(counts).first("input_cached_tokens", "input_cache_read")
    fields = {
        INPUT: item.get("input"),
        OUTPUT: item.get("output"),
        REQUEST: decoded(item.either("model_parameters")).fields(),
        "gen_ai.request.model": item.tag("model") or item.either("provided_model_name").value,
        "gen_ai.usage.input_tokens": total("input"),
        "gen_ai.usage.output_tokens": total("output"),
        "gen_ai.usage.cache_read.input_tokens": cached.value,
    }
    return item.holding(fields).fields()
