"""OpenTelemetry spans in one shape, from OTLP JSON, Tempo, Jaeger or a plain list."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers.common.builder import RunBuilder, elapsed
from agentsim.formats.readers.traces.span_dialects import conventional

GROUPS = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "instrumentation_library_spans", "spans", "data", "traces"),
)
_MOST_GROUPS = 6
_MOST_DOTS = 9
_NESTS = ("gen_ai", "gcp", "llm", "tool", "input", "output", "openinference")
_SPAN_IDS = ("spanId", "spanID", "span_id")
_CONTEXTS = ("context", "spanContext", "_spanContext")


@dataclass(slots=True, eq=False)
class Span:
    id: str
    parent_id: str
    name: str
    start: float | None
    end: float | None
    attributes: Node
    events: list[tuple[str, Node]]
    error: str | None
    logged: dict[str, Any]
    """Its fields as the file has them, without the spans that are nested in it."""

    @property
    def duration(self) -> float | None:
        return elapsed(self.start, self.end)


def find_spans(node: Node, levels: int = _MOST_GROUPS) -> Iterator[Node]:
    """Yield the spans under `node`, however they are grouped. This never raises."""
    if is_span(node):
        yield node
    elif levels:
        for item in node.listing(*GROUPS):
            yield from find_spans(item, levels - 1)


def find_logs(node: Node) -> Iterator[tuple[str, str, tuple[str, Node]]]:
    """Yield each OTLP log record as a trace id, a span id and an event. Some hold messages."""
    for batch in node if isinstance(node.value, list) else [node]:
        for resource in batch.holding(batch.fields()).either("resource_logs"):
            for scope in resource.either("scope_logs"):
                for record in scope.either("log_records"):
                    fields = attributes_of(record["attributes"])
                    name = record.either("event_name").text() or fields.tag("event.name")
                    body = parse_embedded(record.holding(_unboxed(record["body"])))
                    event = name, record.holding(fields.fields() | body.fields())
                    yield trace_id(record), record.first(*_SPAN_IDS).text(), event


def is_span(node: Node) -> bool:
    return (
        any(map(node.has, _SPAN_IDS))
        or any(node.get(context, key) is not None for context in _CONTEXTS for key in _SPAN_IDS)
        or (node.has("traceId", "id") and (node.has("attributes") or node.has("tags")))
        or (node.has("name") and bool(node.get("attributes", "gen_ai.operation.name")))
    )


def trace_id(span: Node) -> str:
    return (span.first(*_CONTEXTS) or span).first("traceId", "traceID", "trace_id").text()


def parse_span(node: Node, logged: Mapping[str, list[tuple[str, Node]]], run: RunBuilder) -> Span:
    """Parse one span. `logged` has further events, by the id of their span."""
    span_id = (node.first(*_CONTEXTS) or node).first(*_SPAN_IDS, "id").text()
    name = node.first("name", "operationName").text()
    events = [
        (event.tag("name") or fields.tag("event"), fields)
        for event in node.first("events", "logs")
        for fields in [attributes_of(event.first("attributes", "fields"))]
    ]
    events += logged.get(span_id, [])
    given = attributes_of(node.first("attributes", "tags"))
    if node.tag("span_kind") in ("LLM", "TOOL", "AGENT"):  # Phoenix takes it out of the attributes.
        given = given.holding({"openinference.span.kind": node.tag("span_kind")} | given.fields())
    attributes = conventional(name, given, events)
    starts = "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp"
    start = _time(node.first(*starts), run)
    end = _time(node.first("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"), run)
    if end is None and start is not None and (length := run.seconds(node["duration"])) is not None:
        end = start + length / 1e6  # Jaeger counts microseconds.
    return Span(
        span_id,
        _parent_id(node),
        name,
        start,
        end,
        attributes,
        events,
        _error(node.first("status", "status_code"), attributes, events),
        node.fields(),
    )


def _time(node: Node, run: RunBuilder) -> float | None:
    match node.value:
        case [int(seconds), int(nanoseconds)]:  # the JavaScript SDK
            return run.time(node.holding(seconds * 10**9 + nanoseconds))
    return run.time(node)


def _parent_id(node: Node) -> str:
    parent = node.first(
        *("parentSpanId", "parentSpanID", "parent_span_id", "parent_id", "parentId"),
        *("parentSpanContext", "parent"),
    )
    if isinstance(parent.value, dict):
        return parent.first(*_SPAN_IDS).text()
    return parent.text() or next((link["spanID"].text() for link in node["references"]), "")


def _error(status: Node, attributes: Node, events: list[tuple[str, Node]]) -> str | None:
    code = status.first("code", "status_code") if isinstance(status.value, dict) else status
    marks = code.value, attributes.get("otel.status_code")
    if not (
        any(mark == 2 or str(mark).upper().endswith("ERROR") for mark in marks)
        or attributes.get("error") in (True, "true")
        or attributes.tag("gen_ai.tool.status") == "error"
        or attributes["error.type"]
    ):
        return None
    raised = (fields.tag("exception.message") for name, fields in events if name == "exception")
    return (
        status.tag("message")
        or status.tag("description")
        or attributes.tag("otel.status_description")
        or next(raised, "")
        or attributes.tag("error.type")
        or "The span failed."
    )


def attributes_of(node: Node) -> Node:
    node = parse_embedded(node)
    if isinstance(node.value, dict):
        return node.holding(dict(_flattened(node.value)))
    return node.holding({pair["key"].text(): _unboxed(pair["value"]) for pair in node})


def _flattened(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield attributes under dotted names. Some stores nest them at the dots."""
    for key, value in fields.items():
        yield prefix + key, value
        if isinstance(value, list) and prefix.startswith("llm."):  # as OpenInference numbers them
            value = {str(index): item for index, item in enumerate(value)}
        if isinstance(value, dict) and prefix.count(".") < _MOST_DOTS and (prefix or key in _NESTS):
            yield from _flattened(value, f"{prefix}{key}.")


def _unboxed(value: Node) -> Any:
    """Return the value in one of OTLP's typed boxes, such as {"stringValue": ...}."""
    for box in value.fields():
        if box.startswith("array"):
            return [_unboxed(item) for item in value[box]["values"]]
        if box.startswith("kvlist"):
            return attributes_of(value[box]["values"]).value
        if box.endswith(("Value", "_value")):
            return value.get(box)
    return value.value
