"""Instrumentation that has its own names for what the GenAI conventions name."""

from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers.chat.anthropic import bedrock_output

_OPERATION, _NAME, _ID = "gen_ai.operation.name", "gen_ai.tool.name", "gen_ai.tool.call.id"
_ARGUMENTS, _RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
_RENAMED = {
    # Vercel AI SDK
    "ai.toolCall.name": _NAME,
    "ai.toolCall.id": _ID,
    "ai.toolCall.args": _ARGUMENTS,
    "ai.toolCall.input": _ARGUMENTS,
    "ai.toolCall.result": _RESULT,
    "ai.toolCall.output": _RESULT,
    "ai.prompt.messages": "gen_ai.input.messages",
    "ai.response.text": "gen_ai.completion.0.content",
    "ai.response.toolCalls": "gen_ai.completion.0.tool_calls",
    "ai.response.finishReason": "gen_ai.response.finish_reasons",
    # OpenInference
    "llm.model_name": "gen_ai.request.model",
    "llm.token_count.prompt": "gen_ai.usage.input_tokens",
    "llm.token_count.prompt_details.cache_read": "gen_ai.usage.cache_read.input_tokens",
    "llm.finish_reason": "gen_ai.response.finish_reasons",
    "llm.token_count.completion": "gen_ai.usage.output_tokens",
}
_INDEXED = {"llm.input_messages.": "gen_ai.prompt.", "llm.output_messages.": "gen_ai.completion."}


def conventional(name: str, attributes: Node, events: list[tuple[str, Node]]) -> Node:
    """Return a span's attributes, with the conventions' names added where it lacks them."""
    given = attributes.fields()
    added = {_RENAMED[key]: value for key, value in given.items() if key in _RENAMED}
    # The conventions start a span's name with its operation. Some spans say it only there.
    if (operation := name.partition(" ")[0]) in ("execute_tool", "call_llm"):
        added[_OPERATION] = operation
    for event, fields in events:
        if event == "gen_ai.client.inference.operation.details":
            added |= fields.fields()
    if kind := attributes.tag("openinference.span.kind"):
        added |= _openinference(kind, name, attributes)
    if attributes.tag("traceloop.span.kind") == "tool":  # OpenLLMetry
        added |= _openllmetry(name, attributes)
    if _NAME in given or (added | given).get(_OPERATION) == "execute_tool":
        added |= _in_events(events, attributes.holding(added | given))
    if attributes.tag("genai.output.type") == "text" or _NAME in given:  # early any-agent
        added["gen_ai.output"] = given.get("genai.output")
    return attributes.holding(attributes.holding(added).fields() | given)


def _openinference(kind: str, name: str, attributes: Node) -> dict[str, Any]:
    if kind == "TOOL":
        return {_NAME: attributes.tag("tool.name") or name, _ID: attributes.get("tool.id")}
    if kind == "AGENT":
        return {_OPERATION: "invoke_agent", "gen_ai.agent.name": attributes.get("agent.name")}
    if kind != "LLM":
        return {_OPERATION: kind.lower()}
    added: dict[str, Any] = {_OPERATION: "chat"}
    for key, value in attributes.fields().items():
        for theirs, ours in _INDEXED.items():
            if key.startswith(theirs):
                flat = ours + key.removeprefix(theirs).replace(".message.", ".", 1)
                message, _, rest = flat.partition(".contents.")
                if not rest:
                    added[flat] = value
                elif rest.endswith(".text") and isinstance(value, str):
                    before = attributes.holding(added).tag(f"{message}.content")
                    added[f"{message}.content"] = f"{before}\n{value}" if before else value
    return added


def _openllmetry(name: str, attributes: Node) -> dict[str, Any]:
    """Return a tool's attributes from OpenLLMetry, which logs those of the tool's wrapper."""
    given = parse_embedded(attributes["traceloop.entity.input"])
    if given.has("input_str"):
        given = given.first("inputs", "input_str")
    elif given.has("args", "kwargs") and not given["args"]:
        given = given["kwargs"]
    output = attributes["traceloop.entity.output"]
    if (wrapped := parse_embedded(output)).has("output", "kwargs"):
        output = wrapped["output"]
    tool = attributes.tag("traceloop.entity.name") or name.removesuffix(".tool")
    return {_NAME: tool, _ARGUMENTS: given.value, _RESULT: output.value}


def _in_events(events: list[tuple[str, Node]], attributes: Node) -> dict[str, Any]:
    """Return a tool's arguments and result from its messages, where Strands puts them."""
    added: dict[str, Any] = {}
    for event, fields in events:
        if event == "gen_ai.tool.message":
            added[_ARGUMENTS] = fields.get("content")
        elif event == "gen_ai.choice":
            added[_RESULT] = bedrock_output(parse_embedded(fields["message"]))
    for key in "gen_ai.input.messages", "gen_ai.output.messages":
        for message in parse_embedded(attributes[key]).listing():
            for part in message.holding(message.get("parts")).listing():
                if part.tag() == "tool_call":
                    added[_ARGUMENTS] = part.get("arguments")
                elif part.tag() == "tool_call_response":
                    added[_RESULT] = bedrock_output(part.first("response", "result"))
    return added
