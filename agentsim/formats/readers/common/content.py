"""Message content as the chat APIs share it: text, or a list of typed blocks."""

from typing import Any, Literal

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.drafts import DraftMessage, Thought
from agentsim.log.values import as_text

Role = Literal["user", "system", "assistant"]

_ROLES: dict[str, Role] = {
    "user": "user",
    "human": "user",
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "agent": "assistant",
    "ai": "assistant",
    "model": "assistant",
}
_TEXT = {"text", "input_text", "output_text", "refusal"}
_REASONING = {"thinking", "redacted_thinking", "reasoning", "reasoning_text", "reasoning_content"}
_MEDIA = {
    block: medium
    for medium in ("image", "audio", "video", "file", "document")
    for block in (medium, f"{medium}_url", f"{medium}_content", f"input_{medium}")
} | {"text-plain": "document", "container_upload": "file", "computer_screenshot": "image"}
# Bedrock's and Gemini's blocks have no type.
_UNTYPED = {name: name for name in ("image", "video", "document")} | dict.fromkeys(
    ("inlineData", "inline_data", "fileData", "file_data"), "file"
)
_THOUGHT_FIELDS = (
    *("thinking", "reasoning", "reasoning_content", "summary", "text", "content"),
    *("reasoningContent", "reasoningText"),
)
_MARKERS = {"cache_breakpoint", "compaction"}


def role_of(name: str) -> Role | None:
    return _ROLES.get(name.strip().lower())


def attachment(medium: str, run: RunBuilder) -> str:
    """Count an image, a sound or a file as skipped, and return the text that stands for it."""
    run.skip("attachments")
    return f"[{medium}]"


def block_texts(block: Node, run: RunBuilder) -> list[str]:
    kind = block.tag()
    if isinstance(block.value, str):
        return [block.value]
    if kind in _REASONING or block.get("thought") is True or block.has("reasoningContent"):
        return thoughts_in(block, run)
    if kind in _TEXT or (not kind and block.has("text")):
        return [block.first("text", "refusal", "content").text()]
    if kind in _MEDIA:
        return [block.tag("transcript") or attachment(_MEDIA[kind], run)]
    if medium := next((_UNTYPED[key] for key in _UNTYPED if not kind and block.has(key)), None):
        return [attachment(medium, run)]
    if kind in _MARKERS or block.has("cachePoint"):
        run.skip(f"{kind or 'cache_breakpoint'} blocks")
    else:
        run.lose(f"content of type {kind!r}", block)
    return []


def thoughts_in(node: Node, run: RunBuilder) -> list[str]:
    """Return the reasoning in a block or a field. Encrypted reasoning is counted as skipped."""
    found = _readable(node.value)
    run.skip("encrypted reasoning", bool(node) and not found)
    return list(map(Thought, found))


def _readable(value: Any) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _readable(item)]
    if isinstance(value, dict):
        names = ("summary",) if value.get("redacted") else _THOUGHT_FIELDS
        return next(filter(None, (_readable(value.get(name)) for name in names)), [])
    return [value] if isinstance(value, str) and value else []


def texts_of(content: Node, run: RunBuilder) -> list[str]:
    if isinstance(content.value, list):
        return [text for block in content for text in block_texts(block, run)]
    if content.tag():
        return block_texts(content, run)
    return [] if content.value is None else [as_text(content.value)]


def output_of(content: Node, run: RunBuilder) -> Any:
    """Return a tool's output: the text of content blocks, or any other data as it is."""
    blocks = list(content.listing())
    if blocks and all(map(_is_block, blocks)):
        return "\n".join(texts_of(content, run))
    return content.value


def _is_block(block: Node) -> bool:
    # A tool's own data may well be a list of {"type": "file", "name": ...}.
    if block.tag() in _MEDIA:
        return any(
            map(block.has, ("source", "image_url", "file_id", "file_data", "data", "base64"))
        )
    return block.tag() in _TEXT and isinstance(block.get("text"), str)


def read_usage(usage: Node, reply: DraftMessage, run: RunBuilder) -> None:
    """Set a reply's token counts. Input includes cached tokens, which some count apart."""
    if not usage:
        return
    read = usage.first("cache_read_input_tokens", "cacheReadInputTokens")
    written = usage.first("cache_creation_input_tokens", "cacheWriteInputTokens")
    if usage.get("prompt_tokens") is not None:
        reply.input_tokens = run.tokens(usage["prompt_tokens"])
    else:
        uncached = usage.first("input_tokens", "promptTokens", "inputTokens")
        reply.input_tokens = run.tokens(uncached, read, written)
    reply.output_tokens = run.tokens(
        usage.first("completion_tokens", "output_tokens", "completionTokens", "outputTokens")
    )
    details = usage.first("prompt_tokens_details", "input_tokens_details", "input_token_details")
    details = usage.holding(details.fields() or usage.value)
    read = read or details.first("cached_tokens", "cache_read", "cache_read_tokens")
    written = written or details.first("cache_creation", "cache_write_tokens")
    reply.cache_read_tokens = run.tokens(read) or None
    reply.cache_write_tokens = run.tokens(written) or None


def read_about(node: Node, reply: DraftMessage) -> None:
    """Set a reply's model and finish reason, under whichever names `node` has them."""
    models = ("model", "model_name", "model_version", "modelVersion")
    reasons = ("finish_reason", "finishReason", "stop_reason", "stopReason")
    reply.model = next(filter(None, map(node.tag, models)), reply.model)
    reply.finish_reason = next(filter(None, map(node.tag, reasons)), reply.finish_reason)


def flag(node: Node) -> bool | None:
    """Return an error flag, or None where the file has none."""
    return None if node.value is None else bool(node.value)


def add_instructions(instructions: Node, run: RunBuilder) -> None:
    if instructions:
        run.add(DraftMessage("system", texts_of(instructions, run)))


def add_error(error: Node, run: RunBuilder) -> None:
    if error:
        run.add(DraftMessage("error", [error.tag("message") or as_text(error.value)]))
