"""LangChain messages, as `model_dump`, `messages_to_dict` or `dumpd` write them."""

from collections.abc import Iterator

from agentsim.formats.builder import RunBuilder
from agentsim.formats.drafts import Call, Message, Result
from agentsim.formats.nodes import Node
from agentsim.formats.readers import openai_chat
from agentsim.formats.readers.content import (
    block_texts,
    output_of,
    read_usage,
    role_of,
    texts_of,
)
from agentsim.formats.sources import Beside

NAME = "langchain"
_KINDS = ("human", "ai", "system", "tool", "function", "chat", "remove")
# A provider's own spelling of the calls that `tool_calls` also holds.
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "invalid_tool_call", "tool_call_chunk")


def recognises(node: Node) -> bool:
    return any(_unwrap(item)[0] for item in node.listing("messages"))


def _unwrap(item: Node) -> tuple[str, Node]:
    """A message's kind and its fields. The kind is "" for what is no LangChain message."""
    kind, fields = item.tag(), item
    if kind == "constructor" and item["id"].listing():
        kind, fields = str(item.get("id")[-1]), item["kwargs"]
    elif item.has("type", "data"):
        fields = item["data"]
    kind = kind.removesuffix("Chunk").removesuffix("Message").lower()
    return kind if kind in _KINDS and fields.has("content") else "", fields


def read(node: Node, beside: Beside) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("messages"))
    for item in node.listing("messages"):
        kind, fields = _unwrap(item)
        if kind == "remove":
            run.skip("remove messages")
        elif message := _parse(kind, fields, run) if kind else openai_chat.parse_message(item, run):
            run.add(message, item)
    yield run


def _parse(kind: str, fields: Node, run: RunBuilder) -> Message | None:
    content = fields["content"]
    if kind in ("tool", "function"):
        # "success" is only the default: a tool that returned its error has it too.
        failed = fields.tag("status") == "error" or None
        ids = fields["tool_call_id"].text(), fields["name"].text()
        return Message("user", results=[Result(output_of(content, run), *ids, is_error=failed)])
    if kind == "chat":
        return openai_chat.parse_message(fields, run)
    message = Message(role_of(kind) or "user")
    if not isinstance(content.value, list):
        message.texts = texts_of(content, run)
    for block in content.listing():
        if block.tag() not in _CALL_BLOCKS:
            message.texts += block_texts(block, run)
    if kind == "ai":
        message.agent = fields["name"].text()
        message.calls = [
            Call(call["name"].text() or "(no name)", call.get("args"), call["id"].text())
            for call in [*fields["tool_calls"], *fields["invalid_tool_calls"]]
        ] or openai_chat.parse_calls(fields["additional_kwargs"])
        reported = fields["response_metadata"].first("token_usage", "tokenUsage", "usage")
        read_usage(fields["usage_metadata"] or reported, message, run)
    return message
