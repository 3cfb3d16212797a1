"""The calls of a provider's own tools, such as a search. Codecs leave them out."""

from collections.abc import Iterable

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import anthropic, openai_responses
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.drafts import DraftMessage
from agentsim.formats.readers.frameworks import adk
from agentsim.formats.readers.traces.payloads import joined

_PROGRAMS_OWN = ("function_call", "custom_tool_call")
_GEMINIS = ("executable_code", "code_execution_result", "tool_call", "tool_response")


def in_response(whole: Node, run: RunBuilder) -> DraftMessage:
    contents = [candidate["content"] for candidate in list(whole.listing("candidates"))[:1]]
    contents.append(whole.holding(whole.get("output", "message")))  # Bedrock
    return in_items([whole, *whole.listing("output"), *contents], run)


def in_items(items: Iterable[Node], run: RunBuilder) -> DraftMessage:
    """Return those calls and their results, from messages or items in any provider's form."""
    pieces: list[DraftMessage | None] = []
    for item in items:
        kind = item.tag()
        if kind.endswith(("_call", "_output")) and not kind.startswith(_PROGRAMS_OWN):
            pieces.append(openai_responses.parse_item(item, run))
        for block in item.listing("content"):
            if _is_providers(block, item):
                pieces.append(ran := DraftMessage("assistant"))
                anthropic.add_block(block, ran, run)
        if parts := [p.value for p in item.listing("parts") if any(map(p.either, _GEMINIS))]:
            pieces.append(adk.parse_content(item.holding({"parts": parts}), run))
    return joined(list(filter(None, pieces)))


def _is_providers(block: Node, message: Node) -> bool:
    if block.has("toolResult"):
        return message.tag("role") == "assistant"
    is_bedrocks = block.get("toolUse", "type") == "server_tool_use"
    return is_bedrocks or block.tag().endswith(("_tool_use", "_tool_result"))
