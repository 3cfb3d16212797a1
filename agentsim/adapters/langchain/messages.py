"""Converts between LangChain's messages and commands and the log's messages."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from operator import attrgetter
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    message_to_dict,
    messages_from_dict,
)
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool
from langgraph.types import Command, Send

from agentsim.adapters.common.translation import Prompt, copied, output, said, settings_in
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, capture
from agentsim.providers.codec import is_edited, spec

_KEY = "langchain"
_TAG = "__langchain__"
# Gemini and Bedrock put the user's own tools under these keys.
_NOT_HOSTED = {"function_declarations", "functionDeclarations", "toolSpec", "cachePoint"}
_TEXT_BLOCK = {"type", "text", "id"}
_NO_SETTINGS = {
    "_type",
    "model",
    "model_name",
    "model_id",
    "tools",
    "run_manager",
    "ls_structured_output_format",
}
_FINISH_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
# Providers' content blocks have a call's arguments under these keys.
_ARGUMENTS = ("arguments", "args", "input", "partial_json")


def prompt(messages: Sequence[Any]) -> Prompt:
    instructions = ""
    if messages and messages[0].type == "system" and isinstance(messages[0].content, str):
        instructions, messages = str(messages[0].content), messages[1:]
    nested = ("content", "tool_calls", "invalid_tool_calls")
    return Prompt(instructions, messages, attrgetter("__dict__"), entries, nested)


def settings_of(model: Any, options: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Return the model's name and its settings."""
    given = {**model.asdict(), **options}
    name = given.get("model_name") or given.get("model") or given.get("model_id")
    return name if isinstance(name, str) else None, settings_in(given, _NO_SETTINGS)


def entries(messages: Sequence[Any]) -> Iterator[Entry]:
    for message in messages:
        if isinstance(message, AIMessage):
            yield Reply(str(message.text) or None, copied(_calls(message)))
        elif isinstance(message, ToolMessage):
            failed = message.status == "error"
            yield output(message.tool_call_id, message.name or "", message.content, failed)
        elif isinstance(message, BaseMessage):
            role = "user" if isinstance(message, HumanMessage) else "system"
            yield said(getattr(message, "role", role), message.content)


def declared(tool: Any) -> ToolSpec | None:
    """Return the spec of a bound tool in any provider's format. A hosted tool has none."""
    if isinstance(tool, BaseTool):
        return spec(tool.name, tool.description, {"type": "object", "properties": tool.args})
    if not isinstance(tool, dict):
        return None
    inner = tool.get("function", tool)
    schema = inner.get("parameters", inner.get("input_schema"))
    if "name" in inner and (schema is not None or tool.get("type") == "function"):
        return spec(inner["name"], inner.get("description"), schema)
    return None


def hosted_name(tool: Any) -> str | None:
    """Return a bound tool's name if the model's provider runs it, and otherwise None."""
    if not isinstance(tool, dict) or declared(tool) or not _NOT_HOSTED.isdisjoint(tool):
        return None
    return str(tool.get("name") or tool.get("type") or next(iter(tool), ""))


def read(result: ChatResult) -> Reply:
    """Return the reply to log. Its `data` keeps what `write` needs to rebuild the response."""
    message = result.generations[0].message
    if not isinstance(message, AIMessage):
        return Reply(str(message.text))
    # The id is kept, because a Command in the log may refer to this message by it.
    kept = {name: value for name, value in vars(message).items() if value and name != "type"}
    about, tokens, reasoning = message.response_metadata, None, None
    if "headers" in about:
        kept["response_metadata"] = {k: v for k, v in about.items() if k != "headers"}
    if usage := message.usage_metadata:
        cache = usage.get("input_token_details") or {}
        tokens = Usage(
            usage["input_tokens"],
            usage["output_tokens"],
            cache_read_tokens=cache.get("cache_read") or None,
            cache_write_tokens=cache.get("cache_creation") or None,
        )
    if not isinstance(text := message.content, str) or message.additional_kwargs:
        blocks: list[Any] = message.content_blocks
        thoughts = [b.get("reasoning") for b in blocks if b["type"] == "reasoning"]
        text, reasoning = str(message.text), "\n\n".join(filter(None, thoughts))
    return Reply(
        text or None,
        _calls(message),
        tokens,
        {_KEY: kept},
        model=about.get("model_name") or about.get("model"),
        finish_reason=_finish_reason(message) if about else None,
        reasoning=reasoning or None,
    )


def _finish_reason(message: AIMessage) -> str | None:
    about = message.response_metadata
    if message.additional_kwargs.get("refusal"):
        return "refusal"
    given = [
        (about.get("incomplete_details") or {}).get("reason"),
        *map(about.get, _FINISH_REASON_KEYS),
    ]
    return next((str(ending) for ending in given if ending), None)


def write(reply: Reply, result: ChatResult | None, default_id: str) -> ChatResult:
    """Return LangChain's result for `reply`.

    This also applies the ids that its calls were given, and any edits to their arguments.
    """
    if result is not None:
        message = result.generations[0].message
        if not isinstance(message, AIMessage):
            return result
        asked = [*message.tool_calls, *message.invalid_tool_calls]
        if [call["id"] for call in asked] == [call.id for call in reply.calls]:
            return result
    fields: dict[str, Any] = {"content": reply.text or "", "id": default_id}
    fields |= capture((reply.data or {}).get(_KEY, {}))
    given = [*fields.pop("tool_calls", ()), *fields.pop("invalid_tool_calls", ())]
    calls = []
    for call, was in zip_longest(reply.calls, given, fillvalue=None):
        assert call is not None
        if was is not None and not is_edited(was["args"], call):
            calls.append(was | {"id": call.id})
        else:
            calls.append({"name": call.name, "args": capture(call.arguments), "id": call.id})
            _edit_copies(fields, call)
    message = AIMessage(
        **fields,
        tool_calls=[call for call in calls if isinstance(call["args"], dict)],
        invalid_tool_calls=[call for call in calls if not isinstance(call["args"], dict)],
    )
    if reply.usage is not None and message.usage_metadata is None:
        sent, received = reply.usage.input_tokens or 0, reply.usage.output_tokens or 0
        message.usage_metadata = {
            "input_tokens": sent,
            "output_tokens": received,
            "total_tokens": sent + received,
        }
    return ChatResult(generations=[ChatGeneration(message=message)])


def _edit_copies(fields: dict[str, Any], call: ToolCall) -> None:
    """Edit the provider's own form of a call too, because that is what the provider is sent."""
    extra, content = fields.get("additional_kwargs", {}), fields["content"]
    for block in (*(content if isinstance(content, list) else ()), *extra.get("tool_calls", ())):
        if isinstance(block, dict) and call.id in (block.get("call_id"), block.get("id")):
            block = block.get("function", block)
            for name in block.keys() & _ARGUMENTS:
                if is_edited(block[name], call):
                    form = as_text if isinstance(block[name], str) else capture
                    block[name] = form(call.arguments)
    # A provider that keeps the conversation has this reply as it was.
    fields.get("response_metadata", {}).pop("id", None)


def _calls(message: AIMessage) -> list[ToolCall]:
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return [ToolCall(call["name"] or "", call["args"], call["id"]) for call in calls]


def tool_messages(returned: Any) -> Iterator[ToolMessage]:
    """Yield the tool messages in a tool's value: a message, a Command, or a list of either."""
    if isinstance(returned, ToolMessage):
        yield returned
    elif isinstance(returned, Command):
        yield from tool_messages(returned.update)
    elif isinstance(returned, dict):
        yield from tool_messages(returned.get("messages"))
    elif isinstance(returned, list | tuple):
        for item in returned:
            yield from tool_messages(item)


def text_in_blocks(content: Any) -> str | None:
    """Return an MCP server's text, without LangChain's blocks, whose random ids hide repeats."""
    if type(content) is not list or not content:
        return None
    if all(
        isinstance(b, dict) and b.keys() == _TEXT_BLOCK and b["type"] == "text" for b in content
    ):
        return "\n".join(str(block["text"]) for block in content)
    return None


def summarize(value: Any) -> Any:
    """Return a state's update with each message reduced to its type and its text."""
    if isinstance(value, BaseMessage):
        return {value.type: str(value.text)}
    if isinstance(value, dict):
        return {key: summarize(item) for key, item in value.items()}
    return [summarize(item) for item in value] if isinstance(value, list) else value


def encode(value: Any) -> Any:
    """Return `value` for the log, with messages and commands tagged. `decode` imports nothing."""
    if isinstance(value, BaseMessage):
        return {_TAG: "message", "value": message_to_dict(value)}
    if isinstance(value, Command):
        fields = {"update": value.update, "goto": value.goto, "graph": value.graph}
        return {_TAG: "command", "value": encode(fields)}
    if isinstance(value, Send):
        return {_TAG: "send", "value": [value.node, encode(value.arg)]}
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value] if isinstance(value, list | tuple) else value


def decode(data: Any) -> Any:
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    match data.get(_TAG):
        case "message":
            return messages_from_dict([data["value"]])[0]
        case "command":
            fields = decode(data["value"])
            # LangGraph compares this one by identity.
            return Command(**fields | {"graph": fields["graph"] and Command.PARENT})
        case "send":
            return Send(*decode(data["value"]))
    return {key: decode(item) for key, item in data.items()}
