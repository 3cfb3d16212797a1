"""Parses a model call's logged input or output, in any provider's or framework's form."""

from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers.chat import anthropic, openai_chat, openai_responses, vercel
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import (
    Role,
    attachment,
    block_texts,
    read_about,
    role_of,
    texts_of,
)
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.frameworks import adk, langchain
from agentsim.log.values import as_text

_INPUTS = ("messages", "input", "contents", "prompt", "prompts")
_ITEMS = ("_call", "_call_output", "reasoning")
# smolagents writes each call and its result into the history again, as text.
_ECHOED_ROLES = ("tool-call", "tool-response")


def decoded(node: Node) -> Node:
    """Parse embedded JSON twice, because an export may encode JSON text again."""
    return parse_embedded(parse_embedded(node))


def request_in(payload: Node) -> Node:
    """Return the request, without the wrapper of a decorator that logged its arguments."""
    payload = decoded(payload)
    if payload.has("args", "kwargs"):
        named = payload["kwargs"]
        return (
            named if any(map(named.has, _INPUTS)) else next(iter(payload["args"].listing()), named)
        )
    return payload


def inputs(payload: Node, run: RunBuilder) -> list[DraftMessage]:
    request, found = request_in(payload), []
    if any(map(request.has, _INPUTS)):
        told = request.first("system", "instructions", "system_instruction", "systemInstruction")
        told = told or request.holding(request.get("config", "system_instruction"))
        if told:
            found.append(
                DraftMessage("system", texts_of(told["parts"] if told.has("parts") else told, run))
            )
        request = request.first(*_INPUTS)
    for message in _messages(request, "user", run):
        if found and message.role == found[-1].role == "assistant" and not found[-1].results:
            found[-1].take(message)  # Responses has a reply as several items.
        else:
            found.append(message)
    return found


def output(payload: Node, run: RunBuilder) -> DraftMessage | None:
    node = decoded(payload)
    if node.value is None:
        return None
    if node.has("choices"):
        choices = list(node["choices"].listing())
        if not choices or choices[0].has("message"):
            return openai_chat.parse_response(node, run)
        node = choices[0]["text"]
    about = node
    if generation := _first(_first(node.holding(node.get("generations")))):  # LangChain
        node, about = generation.first("message", "text"), generation["generation_info"]
    elif candidate := _first(node.holding(node.get("candidates"))):  # Gemini
        node = candidate["content"]
    elif node.has("output") and (node.has("object") or len(node.fields("usage_metadata")) == 1):
        node = node["output"]
    elif node.has("stopReason", "output"):  # Bedrock
        node = node["output"]["message"]
    reply = joined(_messages(node, "assistant", run))
    if about.tag("object") == "response":
        openai_responses.read_response(about, reply, run)
    else:
        read_about(about, reply)
    return reply


def joined(pieces: list[DraftMessage]) -> DraftMessage:
    reply = DraftMessage("assistant")
    for piece in pieces:
        reply.take(piece)
        reply.results += piece.results
    return reply


def _first(node: Node) -> Node:
    return next(iter(node), node.holding(None)) if isinstance(node.value, list) else node


def _messages(node: Node, role: Role, run: RunBuilder) -> list[DraftMessage]:
    if not isinstance(node.value, list):
        items = [] if node.value is None else [node]
    elif node and all(isinstance(item, list) for item in node.value):  # LangChain's batch
        items = list(_first(node))
        for _ in node.value[1:]:
            run.lose("further prompts of a batch", node)
    else:
        items = list(node)
    found = []
    for item in items:
        if is_declaration(item):
            continue
        if item.has("toolName"):
            found.append(DraftMessage("assistant", calls=[vercel.parse_call(item)]))
        elif not _is_message(item):  # plain text, or a structured answer
            found.append(DraftMessage(role, [item.tag("text") or as_text(item.value)]))
        elif message := parse_message(item, role, run):
            found.append(message)
    return found


def is_declaration(item: Node) -> bool:
    """Return whether `item` declares a tool. Langfuse lists LangChain's after the messages."""
    content = item.holding(item.get("content"))
    declares = content.get("function", "parameters") is not None or content.has("input_schema")
    return item.tag("role") == "tool" and not item.has("tool_call_id") and declares


def _is_message(item: Node) -> bool:
    keys = ("role", "parts", "tool_calls", "toolCalls")
    return (
        any(map(item.has, keys)) or item.tag().endswith(_ITEMS) or bool(langchain.unwrap(item)[0])
    )


def parse_message(node: Node, default_role: str, run: RunBuilder) -> DraftMessage | None:
    if node.tag("role") in _ECHOED_ROLES:
        return None
    kind, fields = langchain.unwrap(node)
    if kind:
        return langchain.parse_message(kind, fields, run)
    if node.tag().endswith(_ITEMS):
        return openai_responses.parse_item(node, run)
    if not node.has("parts"):
        return _parse_provider_message(node, default_role, run)
    if not any(part.tag() for part in node["parts"]):
        return adk.parse_content(node, run)
    message = DraftMessage(role_of(node["role"].text() or default_role) or "user")
    read_about(node, message)
    for part in node["parts"]:
        if part.tag().endswith("tool_call"):
            message.calls.append(
                DraftCall(part["name"].name(), part.get("arguments"), part["id"].text())
            )
        elif part.tag().endswith("tool_call_response"):
            result = part.first("response", "result").value
            message.results.append(DraftResult(result, part["id"].text(), part["name"].text()))
        elif part.tag() in ("blob", "uri", "binary"):
            message.texts.append(attachment(part.tag("modality") or "file", run))
        else:
            message.texts += block_texts(part, run)
    return message


def _parse_provider_message(node: Node, default_role: str, run: RunBuilder) -> DraftMessage | None:
    """Parse a message in a provider's own form. Its blocks may be JSON text."""
    fields = {"role": default_role} | node["additional_kwargs"].fields() | node.fields("timestamp")
    blocks = parse_embedded(node["content"]).listing()
    if vercel.has_its_blocks(blocks):
        return vercel.parse_message(blocks, fields["role"], run)
    if any(block.tag() == "tool_result" or block.has("toolResult") for block in blocks):
        return anthropic.parse_message(node.holding({"role": "user", "content": blocks.value}), run)
    if any(map(_is_block, blocks)):
        fields["content"] = blocks.value
        if fields["role"] != "tool" and not fields.get("tool_calls"):
            return anthropic.parse_message(node.holding(fields), run)
        if fields["role"] != "tool":  # Its calls are listed, and may be blocks as well.
            fields["content"] = [block.value for block in blocks if block.tag() != "tool_use"]
    return openai_chat.parse_message(node.holding(fields), run, default_role)


def _is_block(block: Node) -> bool:
    return (
        block.tag() == "text" or list(block.fields()) == ["text"] or anthropic.is_own_block(block)
    )


def tool_result(logged: Node, run: RunBuilder) -> DraftResult:
    """Return a tool's output, without LangChain's message or ADK's part round it."""
    is_encoded = isinstance(logged.value, str) and logged.value.startswith(("{", '"'))
    node = decoded(logged) if is_encoded else logged
    inner = node["output"] if list(node.fields()) == ["output"] else node
    if isinstance(update := inner.get("update", "messages"), list) and update:  # a Command
        inner = inner.holding(update[-1])
    kind, fields = langchain.unwrap(inner)
    if kind == "tool":
        return langchain.parse_result(fields, run)
    if node.has("name", "response") and not node.fields("id", "name", "response"):
        return DraftResult(node.get("response"))
    # Text may be encoded as JSON too, and is then unquoted once.
    return DraftResult(parse_embedded(logged).value if is_encoded else logged.value)
