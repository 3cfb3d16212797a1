"""The messages on a model's span. The GenAI conventions have spelt them in several ways."""

from typing import Any

from agentsim.formats.builder import RunBuilder
from agentsim.formats.drafts import Call, Message, Result
from agentsim.formats.nodes import Node
from agentsim.formats.parsing import parse_embedded
from agentsim.formats.readers import adk, anthropic, openai_chat
from agentsim.formats.readers.content import attachment, block_texts, role_of
from agentsim.formats.readers.spans import Span
from agentsim.log.values import as_text


def inputs(span: Span, run: RunBuilder) -> list[Message]:
    """What the model was given, its instructions first."""
    attributes = span.attributes
    request = _structured(attributes["gcp.vertex.agent.llm_request"], run)
    given = _structured(attributes["gen_ai.input.messages"], run) or _indexed(span, "prompt")
    if not given and request["contents"]:
        found = [adk.parse_content(content, run) for content in request["contents"]]
        instructions = [request["config"].tag("system_instruction")]
    else:
        nodes = list(given) or [node for name, node in _events(span) if name != "choice"]
        found = [message for node in nodes if (message := _parse(node, "user", run))]
        parts = parse_embedded(attributes["gen_ai.system_instructions"])
        instructions = [parts.value] if isinstance(parts.value, str) else []
        instructions += [text for part in parts.listing() for text in block_texts(part, run)]
    return [Message("system", instructions), *found] if any(instructions) else found


def output(span: Span, run: RunBuilder) -> Message | None:
    """What the model answered, or None where content was not recorded."""
    attributes = span.attributes
    given = _structured(attributes["gen_ai.output.messages"], run) or _indexed(span, "completion")
    choices = [node["message"] or node for name, node in _events(span) if name == "choice"]
    if nodes := list(given) or choices:
        reply = Message("assistant")
        for piece in filter(None, (_parse(node, "assistant", run) for node in nodes)):
            reply.texts += piece.texts
            reply.calls += piece.calls
            reply.results += piece.results
        return reply
    if content := _structured(attributes["gcp.vertex.agent.llm_response"], run)["content"]:
        return adk.parse_content(content, run)
    if said := attributes["gen_ai.output"]:  # any-agent
        calls = [
            Call(call["tool.name"].name(), call.get("tool.args"))
            for call in parse_embedded(said).listing()
            if call.has("tool.name")
        ]
        return Message("assistant", [] if calls else [as_text(said.value)], calls)
    return None


def _structured(attribute: Node, run: RunBuilder) -> Node:
    data = parse_embedded(attribute)
    if isinstance(data.value, str):  # Collectors cut long attributes short.
        if data:
            run.lose("messages that are not valid JSON", attribute)
        return data.holding(None)
    return data


def _indexed(span: Span, side: str) -> Node:
    """Messages flattened to attributes, as in gen_ai.completion.0.tool_calls.0.name."""
    prefix = f"gen_ai.{side}."
    messages: dict[int, dict[str, Any]] = {}
    calls: dict[int, dict[int, dict[str, Any]]] = {}
    for key, value in span.attributes.fields().items():
        match key.removeprefix(prefix).split(".") if key.startswith(prefix) else None:
            case [index, "tool_calls", number, *_, field] if _are_indexes(index, number):
                messages.setdefault(int(index), {})
                calls.setdefault(int(index), {}).setdefault(int(number), {})[field] = value
            case [index, field] if _are_indexes(index):
                messages.setdefault(int(index), {})[field] = value
    for position, batch in calls.items():
        messages[position]["tool_calls"] = [batch[number] for number in sorted(batch)]
    return span.attributes.holding([messages[position] for position in sorted(messages)])


def _are_indexes(*texts: str) -> bool:
    return all(text.isdecimal() and len(text) < 10 for text in texts)


def _events(span: Span) -> list[tuple[str, Node]]:
    """Events such as gen_ai.user.message and gen_ai.choice, each with its second word."""
    listed = parse_embedded(span.attributes["events"]).listing()
    found = []
    for name, body in [*span.events, *((event.tag("event.name"), event) for event in listed)]:
        if name == "gen_ai.choice" or (name.startswith("gen_ai.") and name.endswith(".message")):
            word = name.split(".")[1]
            fields = (parse_embedded(body["gen_ai.event.content"]) or body).fields()
            if word == "choice" and "message" in fields:
                message = parse_embedded(body.holding(fields["message"])).value
                fields["message"] = message if isinstance(message, dict) else {"content": message}
            found.append(
                (word, body.holding(fields if word == "choice" else {"role": word} | fields))
            )
    return found


def _parse(node: Node, default_role: str, run: RunBuilder) -> Message | None:
    if not node.has("parts"):
        return _parse_provider_message(node, default_role, run)
    message = Message(role_of(node["role"].text() or default_role) or "user")
    for part in node["parts"]:
        if part.tag().endswith("tool_call"):
            message.calls.append(
                Call(part["name"].name(), part.get("arguments"), part["id"].text())
            )
        elif part.tag().endswith("tool_call_response"):
            result = part.first("response", "result").value
            message.results.append(Result(result, part["id"].text(), part["name"].text()))
        elif part.tag() in ("blob", "uri", "binary"):
            message.texts.append(attachment(part.tag("modality") or "file", run))
        else:
            message.texts += block_texts(part, run)
    return message


def _parse_provider_message(node: Node, default_role: str, run: RunBuilder) -> Message | None:
    """Earlier conventions logged the provider's own message, with its blocks as JSON text."""
    fields = {"role": default_role} | node.fields("timestamp")
    blocks = parse_embedded(node["content"]).listing()
    if any(block.tag() in ("tool-call", "tool-result") for block in blocks):
        return _parse_vercel(blocks, node.tag("role"), run)
    has_results = any(block.tag() == "tool_result" or block.has("toolResult") for block in blocks)
    if has_results:
        return anthropic.parse_message(node.holding({"role": "user", "content": blocks.value}), run)
    if any(map(_is_block, blocks)):
        fields["content"] = blocks.value
        if fields["role"] != "tool" and not fields.get("tool_calls"):
            return anthropic.parse_message(node.holding(fields), run)
    calls = parse_embedded(node["tool_calls"]).listing()
    if any(call.has("toolName") for call in calls):
        return Message("assistant", [node.tag("content")], list(map(_vercel_call, calls)))
    return openai_chat.parse_message(node.holding(fields), run, default_role)


def _is_block(block: Node) -> bool:
    return (
        block.tag() == "text" or list(block.fields()) == ["text"] or anthropic.is_own_block(block)
    )


def _parse_vercel(blocks: Node, role: str, run: RunBuilder) -> Message:
    message = Message(role_of(role) or "user")
    for block in blocks:
        if block.tag() == "tool-call":
            message.calls.append(_vercel_call(block))
        elif block.tag() == "tool-result":
            output = block.first("output", "result")
            failed = output.tag().startswith("error-") or None
            value = output.get("value") if output.has("type", "value") else output.value
            message.results.append(Result(value, block["toolCallId"].text(), is_error=failed))
        else:
            message.texts += block_texts(block, run)
    return message


def _vercel_call(call: Node) -> Call:
    return Call(
        call["toolName"].name(), call.first("input", "args").value, call["toolCallId"].text()
    )
