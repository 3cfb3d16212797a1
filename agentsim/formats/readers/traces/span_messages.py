"""The messages on a model's span. The GenAI conventions have spelt them in several ways."""

from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers.common import prompts
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import block_texts
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftPrompt
from agentsim.formats.readers.frameworks import adk
from agentsim.formats.readers.traces import payloads
from agentsim.formats.readers.traces.spans import Span
from agentsim.log.values import as_text, parse_or_text

INPUT, OUTPUT, REQUEST = "payload.input", "payload.output", "payload.request"
"""The attributes under which another tool's record has these as it logged them."""


def inputs(span: Span, run: RunBuilder) -> list[DraftMessage]:
    """Return what the model was given, its instructions first."""
    attributes = span.attributes
    if attributes[INPUT]:
        return _instructed(payloads.inputs(attributes[INPUT], run), span, run)
    request = _structured(attributes["gcp.vertex.agent.llm_request"], run)
    given = _structured(attributes["gen_ai.input.messages"], run) or _indexed(
        span, "gen_ai.prompt."
    )
    if not given and request["contents"]:
        found = [adk.parse_content(content, run) for content in request["contents"]]
    else:
        nodes = list(given) or [node for name, node in _events(span) if name != "choice"]
        found = _parse(nodes, "user", run)
    return _instructed(found, span, run)


def _instructed(found: list[DraftMessage], span: Span, run: RunBuilder) -> list[DraftMessage]:
    attributes = span.attributes
    parts = parse_embedded(attributes["gen_ai.system_instructions"])
    told = [parts.value] if isinstance(parts.value, str) else []
    told += [text for part in parts.listing() for text in block_texts(part, run)]
    # Some have them only in ADK's request, or in the response, which repeats them.
    request = parse_embedded(attributes["gcp.vertex.agent.llm_request"])
    elsewhere = request.holding(request.get("config")).tag("system_instruction")
    elsewhere = elsewhere or payloads.decoded(attributes[OUTPUT]).tag("instructions")
    if not any(told) and not (found and found[0].role == "system"):
        told = [elsewhere]
    instructions = DraftMessage("system", told)
    is_there = bool(found) and found[0].role == "system" and found[0].text == instructions.text
    return [instructions, *found] if instructions.text and not is_there else found


def _parse(nodes: list[Node], role: str, run: RunBuilder) -> list[DraftMessage]:
    return [message for node in nodes if (message := payloads.parse_message(node, role, run))]


def prompt(span: Span) -> DraftPrompt:
    """Return the tools, the model and the settings, from each place where a span may have them."""
    attributes = span.attributes
    given = attributes.fields()
    logged = payloads.request_in(attributes[INPUT])
    places = [
        payloads.decoded(attributes[OUTPUT]),
        parse_embedded(attributes["model_request_parameters"]),
        parse_embedded(attributes["llm.invocation_parameters"]),
        attributes.holding(
            parse_embedded(attributes["gcp.vertex.agent.llm_request"]).get("config")
        ),
        attributes[REQUEST],
        logged,
    ]
    fields = {key: value for place in places for key, value in place.fields("model").items()}
    for name in (*prompts.SETTINGS, "model"):
        if (value := given.get(f"gen_ai.request.{name}")) is not None:
            fields[name] = value
    # An attribute can hold only text or a number.
    fields |= {k: parse_or_text(v) for k in prompts.SETTINGS if isinstance(v := fields.get(k), str)}
    listed = attributes.first("gen_ai.tool.definitions", "ai.prompt.tools").value
    flattened = [v for k, v in given.items() if k.startswith("llm.tools.") and k.endswith("schema")]
    appended = [item.get("content") for item in logged.listing() if payloads.is_declaration(item)]
    if tools := listed or flattened or appended or _indexed(span, "llm.request.functions.").value:
        fields = attributes.holding(fields).fields("function_tools", "output_tools")
        fields["tools"] = tools
    return prompts.prompt_in(attributes.holding(fields)) or DraftPrompt()


def output(span: Span, run: RunBuilder) -> DraftMessage | None:
    """Return what the model answered, or None where content was not recorded."""
    attributes = span.attributes
    if attributes[OUTPUT]:
        return payloads.output(attributes[OUTPUT], run)
    given = _structured(attributes["gen_ai.output.messages"], run) or _indexed(
        span, "gen_ai.completion."
    )
    choices = [node["message"] or node for name, node in _events(span) if name == "choice"]
    if nodes := list(given) or choices:
        return payloads.joined(_parse(nodes, "assistant", run))
    if content := _structured(attributes["gcp.vertex.agent.llm_response"], run)["content"]:
        return adk.parse_content(content, run)
    if said := attributes["gen_ai.output"]:  # any-agent
        calls = [
            DraftCall(call["tool.name"].name(), call.get("tool.args"))
            for call in parse_embedded(said).listing()
            if call.has("tool.name")
        ]
        return DraftMessage("assistant", [] if calls else [as_text(said.value)], calls)
    return None


def _structured(attribute: Node, run: RunBuilder) -> Node:
    data = parse_embedded(attribute)
    if isinstance(data.value, str):  # Collectors cut long attributes short.
        if data:
            run.lose("messages that are not valid JSON", attribute)
        return data.holding(None)
    return data


def _indexed(span: Span, prefix: str) -> Node:
    """Return the messages that attributes such as gen_ai.completion.0.tool_calls.0.name spell."""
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
    """Return events such as gen_ai.user.message and gen_ai.choice, each with its second word."""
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
