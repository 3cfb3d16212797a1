"""What a file tells of a request: its tools, its settings and its messages."""

from collections.abc import Iterable, Iterator, Sequence

from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers.common.drafts import DraftMessage, DraftPrompt
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Messages, Output, Said, Stretch, count_alike
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import capture, parse_arguments
from agentsim.providers.codec import spec

# Settings are listed by name, so that no key or header is imported with them.
SETTINGS = (
    *("temperature", "top_p", "top_k", "seed", "stop", "stop_sequences", "tool_choice"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "parallel_tool_calls"),
    *("frequency_penalty", "presence_penalty", "response_format", "inferenceConfig"),
    *("reasoning", "reasoning_effort", "thinking"),
)
_LISTS = ("tools", "functions", "tool_definitions", "function_tools", "output_tools")
_GROUPS = (*_LISTS, "function_declarations", "functionDeclarations")
_SCHEMAS = (
    *("parameters", "input_schema", "inputSchema"),
    *("parameters_json_schema", "parametersJsonSchema"),
)


def prompt_in(request: Node) -> DraftPrompt | None:
    """Return a request's tools, model and settings, or None if it has none. This never raises."""
    fields = request.holding(request.fields() | request.holding(request.get("toolConfig")).fields())
    listed = [fields[key] for key in _LISTS if fields.get(key) is not None]
    tools = tuple(tool for node in listed for tool in declared_tools(node))
    settings = {
        name: capture(value) for name in SETTINGS if (value := fields.get(name)) is not None
    }
    model = fields.tag("model") or fields.tag("modelId") or None
    return DraftPrompt(tools or None, model, settings) if tools or settings or model else None


def declared_tools(listed: Node) -> Iterator[ToolSpec]:
    """Yield the tools in any provider's form, except nameless ones, which the provider runs."""
    for tool in map(parse_embedded, parse_embedded(listed).listing()):
        if not isinstance(tool.value, dict):
            continue
        yield from declared_tools(tool.listing(*_GROUPS))
        inner = tool.first("function", "custom", "toolSpec")
        inner = inner if isinstance(inner.value, dict) else tool
        if (name := inner.tag("name")) and not tool.listing(*_GROUPS):
            schema = parse_embedded(inner.first(*_SCHEMAS))
            schema = schema["json"] if list(schema.fields()) == ["json"] else schema
            known = capture(schema.value) if isinstance(schema.value, dict) else None
            yield spec(name, inner.tag("description"), known)


def entries_of(messages: Iterable[DraftMessage]) -> Iterator[Entry]:
    for message in messages:
        if message.role == "assistant":
            calls = [ToolCall(c.name, parse_arguments(c.arguments), c.id) for c in message.calls]
            yield Reply(message.text or None, calls)
        for result in message.results:
            yield Output(result.id, result.name, capture(result.output), bool(result.is_error))
        if message.role != "assistant" and message.text:
            yield Said(message.role, message.text)


def after(last: Messages | None, instructions: str, entries: Sequence[Entry]) -> Messages:
    """Return `entries` as messages that share their common start with the last request's."""
    kept = count_alike(entries, last.entries() if last else ())
    stretch = last.continued(kept) if last and kept else Stretch()
    stretch.entries += entries[kept:]
    return Messages(instructions, stretch)
