"""OpenTelemetry spans in one shape, from OTLP JSON, Tempo, Jaeger or a plain list."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentsim.formats.builder import RunBuilder, elapsed
from agentsim.formats.nodes import Node

GROUPS = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "instrumentation_library_spans", "spans", "data", "traces"),
)
_MOST_GROUPS = 6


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

    @property
    def duration(self) -> float | None:
        return elapsed(self.start, self.end)


def find_spans(node: Node, levels: int = _MOST_GROUPS) -> Iterator[Node]:
    """The spans under `node`, however they are grouped. Never raises."""
    if is_span(node):
        yield node
    elif levels:
        for item in node.listing(*GROUPS):
            yield from find_spans(item, levels - 1)


def is_span(node: Node) -> bool:
    return (
        any(map(node.has, ("spanId", "spanID", "span_id")))
        or node.get("context", "span_id") is not None
        or (node.has("name") and bool(node.get("attributes", "gen_ai.operation.name")))
    )


def trace_id(span: Node) -> str:
    return (span["context"] or span).first("traceId", "traceID", "trace_id").text()


def parse_span(node: Node, run: RunBuilder) -> Span:
    attributes = _attributes(node.first("attributes", "tags"))
    events = [
        (event.tag("name") or fields.tag("event"), fields)
        for event in node.first("events", "logs")
        for fields in [_attributes(event.first("attributes", "fields"))]
    ]
    start = run.time(
        node.first("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
    )
    end = run.time(node.first("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    if end is None and start is not None and (length := run.seconds(node["duration"])) is not None:
        end = start + length / 1e6  # Jaeger counts microseconds.
    return Span(
        (node["context"] or node).first("spanId", "spanID", "span_id").text(),
        _parent_id(node),
        node.first("name", "operationName").text(),
        start,
        end,
        attributes,
        events,
        _error(node["status"], attributes, events),
    )


def _parent_id(node: Node) -> str:
    parent = node.first("parentSpanId", "parentSpanID", "parent_span_id", "parent_id", "parent")
    if isinstance(parent.value, dict):
        return parent["span_id"].text()
    return parent.text() or next((link["spanID"].text() for link in node["references"]), "")


def _error(status: Node, attributes: Node, events: list[tuple[str, Node]]) -> str | None:
    code = status.first("code", "status_code") if isinstance(status.value, dict) else status
    marks = code.value, attributes.get("otel.status_code")
    if not (
        any(mark == 2 or str(mark).upper().endswith("ERROR") for mark in marks)
        or attributes.get("error") is True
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


def _attributes(node: Node) -> Node:
    if isinstance(node.value, dict):
        return node
    return node.holding({pair["key"].text(): _unboxed(pair["value"]) for pair in node})


def _unboxed(value: Node) -> Any:
    """OTLP boxes each value by its type, as {"stringValue": ...}."""
    for box in value.fields():
        if box.startswith("array"):
            return [_unboxed(item) for item in value[box]["values"]]
        if box.startswith("kvlist"):
            return _attributes(value[box]["values"]).value
        if box.endswith(("Value", "_value")):
            return value.get(box)
    return value.value
