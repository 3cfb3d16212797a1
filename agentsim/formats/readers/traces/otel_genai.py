"""OpenTelemetry GenAI spans: one run for each trace.

Messages may be attributes, span events, or OTLP log records in the same file.
"""

from collections import defaultdict
from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.traces.spans import (
    GROUPS,
    find_logs,
    find_spans,
    is_span,
    parse_span,
    trace_id,
)
from agentsim.formats.readers.traces.trace import Trace, runs_of

NAME = "otel_genai"


def recognises(node: Node) -> bool:
    return next(find_spans(node), None) is not None


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    found: defaultdict[str, list[Node]] = defaultdict(list)
    for span in find_spans(node):
        found[trace_id(span)].append(span)
    about = node.fields(*GROUPS, "resourceLogs") if len(found) == 1 and not is_span(node) else {}
    logged: defaultdict[str, dict[str, list[tuple[str, Node]]]] = defaultdict(dict)
    for trace_name, span_id, event in find_logs(node):
        logged[trace_name].setdefault(span_id, []).append(event)
    traces = []
    for name, spans in found.items():
        run = RunBuilder(node, about | {"trace_id": name})
        traces.append(Trace([parse_span(span, logged[name], run) for span in spans], run))
    nothing = (
        f"{node.place} has OpenTelemetry spans, but none is a model call or a tool call "
        "with gen_ai attributes."
    )
    runs = list(runs_of(traces, nothing))
    others = [item for item in node.listing(*GROUPS) if not recognises(item)]
    runs[-1].skip("records with no span", len(others))
    yield from runs
