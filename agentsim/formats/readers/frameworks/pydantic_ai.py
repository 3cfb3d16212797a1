"""Pydantic AI messages: `all_messages()` or `all_messages_json()`."""

from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import attachment, read_about, thoughts_in
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.log.values import as_text

NAME = "pydantic_ai"
_LISTS = ("messages", "all_messages", "message_history")
_NO_EVENT = ("instruction", "tool-availability", "capability", "model-settings", "compaction")


def recognises(node: Node) -> bool:
    return any(
        item.tag("kind") in ("request", "response") and item.has("parts")
        for item in node.listing(*_LISTS)
    )


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run, instructions = RunBuilder(node, node.fields(*_LISTS)), ""
    for item in node.listing(*_LISTS):
        for key in ("model_name", "conversation_id"):
            if item[key]:
                run.metadata.setdefault(key, item.get(key))
        if item["kind"].text() == "response":
            run.add(_parse_response(item, run), item)
            continue
        if item["instructions"].text() not in ("", instructions):  # Each request has them again.
            instructions = item["instructions"].text()
            run.add(DraftMessage("system", [instructions]))
        for part in item["parts"]:
            if message := _parse_request_part(part, run):
                message.time = run.time(part["timestamp"] or item["timestamp"])
                run.add(message, part)
    yield run


def _parse_request_part(part: Node, run: RunBuilder) -> DraftMessage | None:
    kind, content = part["part_kind"].text(), part.first("content", "transcript")
    if kind in ("user-prompt", "speech"):
        pieces = content if isinstance(content.value, list) else [content]
        return DraftMessage("user", [_user_text(piece, run) for piece in pieces])
    if kind == "tool-return" or (kind == "retry-prompt" and part["tool_name"]):
        return DraftMessage("user", results=[_parse_result(part)])
    if kind in ("system-prompt", "retry-prompt", "retry-feedback"):
        return DraftMessage("system", [as_text(content.value)])
    _leave_out(part, run)
    return None


def _user_text(piece: Node, run: RunBuilder) -> str:
    if not isinstance(piece.value, dict):
        return piece.text()
    if piece.tag("kind") == "cache-point":
        return ""
    return piece.tag("content") or attachment(piece.tag("media_type") or piece.tag("kind"), run)


def _parse_result(part: Node) -> DraftResult:
    failed = part.tag("part_kind") == "retry-prompt"
    failed |= part.tag("outcome") not in ("", "success", "skipped")
    return DraftResult(
        part.get("content"), part["tool_call_id"].text(), part["tool_name"].text(), failed
    )


def _parse_response(item: Node, run: RunBuilder) -> DraftMessage:
    usage = item["usage"]
    reply = DraftMessage(
        "assistant",
        time=run.time(item["timestamp"]),
        # Pydantic AI writes 0 where the model reported nothing.
        input_tokens=run.tokens(usage.first("input_tokens", "request_tokens")) or None,
        output_tokens=run.tokens(usage.first("output_tokens", "response_tokens")) or None,
        cache_read_tokens=run.tokens(usage["cache_read_tokens"]) or None,
        cache_write_tokens=run.tokens(usage["cache_write_tokens"]) or None,
    )
    read_about(item, reply)
    for part in item["parts"]:
        kind = part["part_kind"].text()
        if kind in ("text", "speech"):
            reply.texts.append(part.first("content", "transcript").text())
        elif kind.endswith("tool-call"):
            arguments = part["args"]
            if arguments.has("args_dict") or arguments.has("args_json"):  # early versions
                arguments = arguments.first("args_dict", "args_json")
            name, call_id = part["tool_name"].name(), part["tool_call_id"].text()
            reply.calls.append(DraftCall(name, arguments.value, call_id))
        elif kind.endswith("tool-return"):
            reply.results.append(_parse_result(part))
        elif kind == "thinking":
            reply.texts += thoughts_in(part, run)
        elif kind == "file":
            reply.texts.append(attachment("file", run))
        else:
            _leave_out(part, run)
    return reply


def _leave_out(part: Node, run: RunBuilder) -> None:
    kind = part.tag("part_kind")
    if kind.startswith(_NO_EVENT):
        run.skip(f"{kind[:40]} parts")
        run.pass_over(part.value)
    else:
        run.lose(f"parts of kind {kind!r}", part)
