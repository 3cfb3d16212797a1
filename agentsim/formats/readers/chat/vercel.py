"""The Vercel AI SDK's message blocks."""

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import block_texts, role_of
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult


def has_its_blocks(content: Node) -> bool:
    return any(block.tag() in ("tool-call", "tool-result") for block in content.listing())


def parse_message(blocks: Node, role: str, run: RunBuilder) -> DraftMessage:
    message = DraftMessage(role_of(role) or "user")
    for block in blocks:
        if block.tag() == "tool-call":
            message.calls.append(parse_call(block))
        elif block.tag() == "tool-result":
            output = block.first("output", "result")
            failed = output.tag().startswith("error-") or None
            value = output.get("value") if output.has("type", "value") else output.value
            message.results.append(DraftResult(value, block["toolCallId"].text(), is_error=failed))
        else:
            message.texts += block_texts(block, run)
    return message


def parse_call(call: Node) -> DraftCall:
    return DraftCall(
        call["toolName"].name(), call.first("input", "args").value, call["toolCallId"].text()
    )
