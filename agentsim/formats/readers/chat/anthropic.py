"""Anthropic Messages: a message list, a request, a response, or a log of the two."""

from collections.abc import Iterator
from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import openai_chat
from agentsim.formats.readers.common.billing import add_bill
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import (
    add_error,
    add_instructions,
    block_texts,
    output_of,
    read_about,
    read_usage,
    role_of,
    texts_of,
)
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.prompts import prompt_in
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.log.values import as_text
from agentsim.providers.anthropic import Anthropic

NAME = "anthropic_messages"
_OWN_BLOCKS = ("tool_use", "tool_result", "thinking")


def recognises(node: Node) -> bool:
    request, response = _exchange(node)
    messages = [item for item in request.listing(*openai_chat.LISTS) if item.has("role")]
    if response.get("choices") or any(map(_is_openai_only, messages)):
        return False
    return (
        _is_response(response)
        or (bool(messages) and request.has("system"))
        or any(
            _is_response(item) or any(map(is_own_block, item["content"].listing()))
            for item in messages
        )
    )


def _exchange(node: Node) -> tuple[Node, Node]:
    request, response = openai_chat.exchange(node)
    if response.has("stopReason") and isinstance(said := response.get("output", "message"), dict):
        ending = {"stop_reason": response.get("stopReason")}  # Bedrock's Converse
        response = response.holding(response.fields("output") | said | ending)
    return request, response


def _is_openai_only(message: Node) -> bool:
    has_calls = any(map(message.get, ("tool_calls", "toolCalls", "function_call")))
    return has_calls or message.tag("role") in ("tool", "function")


def is_own_block(block: Node) -> bool:
    return block.tag().endswith(_OWN_BLOCKS) or block.has("toolUse") or block.has("toolResult")


def _is_response(node: Node) -> bool:
    return node.has("role", "content", "stop_reason")


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    request, response = _exchange(node)
    messages = list(request.listing(*openai_chat.LISTS))
    run = RunBuilder(node, openai_chat.envelope(node, "system", "content", "role", "type"))
    run.prompt = prompt_in(request)
    if request.has("system"):
        add_instructions(request["system"], run)
    for item in [*messages, response] if _is_response(response) else messages:
        if message := parse_message(item, run):
            run.add(message, item)
    add_error(response["error"], run)
    yield run


def parse_message(node: Node, run: RunBuilder) -> DraftMessage | None:
    if (role := role_of(node["role"].text())) is None:
        run.lose(f"messages with the role {node['role'].text()!r}", node)
        return None
    message, content = DraftMessage(role, time=run.time(node["timestamp"])), node["content"]
    read_usage(node["usage"], message, run)
    read_about(node, message)
    add_bill(Anthropic(), node, message)
    if not isinstance(content.value, list):
        message.texts = texts_of(content, run)
    for block in content.listing():
        add_block(block, message, run)
    return message


def add_block(block: Node, message: DraftMessage, run: RunBuilder) -> None:
    # The server's own tools have types such as server_tool_use and web_search_tool_result.
    if block.tag().endswith("tool_use"):
        message.calls.append(
            DraftCall(block["name"].name(), block.get("input"), block["id"].text())
        )
    elif block.tag().endswith("tool_result"):
        failed = bool(block["is_error"]) or block["content"].tag().endswith("_error")
        output = output_of(block["content"], run)
        message.results.append(DraftResult(output, block["tool_use_id"].text(), is_error=failed))
    elif block.has("toolUse"):  # Amazon Bedrock's spelling
        use = block["toolUse"]
        message.calls.append(
            DraftCall(use["name"].name(), use.get("input"), use["toolUseId"].text())
        )
    elif block.has("toolResult"):
        result = block["toolResult"]
        output, failed = bedrock_output(result["content"]), result.tag("status") == "error"
        message.results.append(DraftResult(output, result["toolUseId"].text(), is_error=failed))
    else:
        message.texts += block_texts(block, run)


def bedrock_output(content: Node) -> Any:
    """Join Bedrock's untyped blocks, each {"text": ...} or {"json": ...}, into an output."""
    blocks = list(content.listing())
    if not blocks or any(list(block.fields()) not in (["text"], ["json"]) for block in blocks):
        return content.value
    return "\n".join(as_text(block.first("text", "json").value) for block in blocks)
