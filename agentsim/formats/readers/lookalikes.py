"""Formats that have no reader, and hold messages that could be taken for a transcript."""

from agentsim.formats.input.nodes import Node

_LINKS = ("parent_id", "parentId", "parent_span_id", "parentSpanId", "span_parents")


def name_of(node: Node) -> str | None:
    """Return what the data seems to be, to finish the sentence "It seems to be …"."""
    if node.has("http_interactions"):
        return "a cassette of Ruby's VCR or of Betamax"
    records = list(node.listing("data", "items", "calls", "spans")) or [node]
    for record in records:
        if record.tag("object") in ("trace", "trace.span") or record.has("span_data"):
            return "a trace export of the OpenAI Agents SDK"
        if record.has("context.span_id"):
            return "a table of Phoenix's spans, which it can export as JSON spans too"
        if record.has("op_name", "trace_id"):
            return "a call export of Weave"
        if record.has("v") and any(item.has("messageId") for item in record.listing("messages")):
            return "a thread of Amp"
        if any(item.has("info", "parts") for item in record.listing("messages") or [record]):
            return "a session of opencode"
        if record.has("mapping", "current_node"):
            return "a ChatGPT export"
        if record.tag() in ("thread.started", "item.completed"):
            return "the output of `codex exec --json`, whose rollout file can be read"
    ids = {record.tag("id") for record in records} - {""}
    if any(record.tag(link) in ids for record in records for link in _LINKS):
        return "a tracing tool's export, as its records name their parents"
    return None
