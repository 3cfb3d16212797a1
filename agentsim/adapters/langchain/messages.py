"""LangChain's messages and LangGraph's commands, and our forms of them."""

from collections.abc import Iterator, Sequence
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

from agentsim.adapters.common.chats import Entry, Output, Said, spec
from agentsim.log.chat import ToolSpec
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import capture

_KEY = "langchain"
_TAG = "__langchain__"
# Gemini's and Bedrock's forms of the user's own tools.
_NOT_HOSTED = {"function_declarations", "functionDeclarations", "toolSpec", "cachePoint"}
_TEXT_BLOCK = {"type", "text", "id"}


def entries(messages: Sequence[Any]) -> Iterator[Entry]:
    for message in messages:
        if isinstance(message, AIMessage):
            yield Reply(str(message.text) or None, _calls(message))
        elif isinstance(message, ToolMessage):
            failed = message.status == "error"
            yield Output(message.tool_call_id, message.name or "", message.content, failed)
        elif isinstance(message, BaseMessage):
            yield Said("user" if isinstance(message, HumanMessage) else "system", str(message.text))


def declared(tool: Any) -> ToolSpec | None:
    """A bound tool, in any provider's format. None if it has no schema, as a hosted one."""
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
    """The name of a bound tool that the model's provider runs."""
    if not isinstance(tool, dict) or declared(tool) or not _NOT_HOSTED.isdisjoint(tool):
        return None
    return str(tool.get("name") or tool.get("type") or next(iter(tool), ""))


def read(result: ChatResult) -> Reply:
    message = result.generations[0].message
    if not isinstance(message, AIMessage):
        return Reply(str(message.text))
    usage = message.usage_metadata
    tokens = Usage(usage["input_tokens"], usage["output_tokens"]) if usage else None
    # The id too: a Command in the log may refer to this message by it.
    kept: dict[str, Any] = {"id": message.id}
    if not isinstance(text := message.content, str):
        kept["content"], text = text, str(message.text)
    for name in ("additional_kwargs", "response_metadata"):
        if value := getattr(message, name):
            kept[name] = value
    return Reply(text or None, _calls(message), tokens, {_KEY: kept})


def write(reply: Reply, result: ChatResult | None, spare_id: str) -> ChatResult:
    """The result for `reply`, whose calls may have been given ids, or been edited."""
    if result is not None:
        message = result.generations[0].message
        if not isinstance(message, AIMessage):
            return result
        asked = [*message.tool_calls, *message.invalid_tool_calls]
        if [call["id"] for call in asked] == [call.id for call in reply.calls]:
            return result
    fields = {"content": reply.text or "", "id": spare_id}
    fields |= capture((reply.data or {}).get(_KEY, {}))
    calls = [{"name": c.name, "args": capture(c.arguments), "id": c.id} for c in reply.calls]
    message = AIMessage(
        **fields,
        tool_calls=[call for call in calls if isinstance(call["args"], dict)],
        invalid_tool_calls=[call for call in calls if not isinstance(call["args"], dict)],
    )
    if reply.usage is not None:
        sent, received = reply.usage.input_tokens or 0, reply.usage.output_tokens or 0
        message.usage_metadata = {
            "input_tokens": sent,
            "output_tokens": received,
            "total_tokens": sent + received,
        }
    return ChatResult(generations=[ChatGeneration(message=message)])


def _calls(message: AIMessage) -> list[ToolCall]:
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return [ToolCall(call["name"] or "", call["args"], call["id"]) for call in calls]


def tool_messages(returned: Any) -> Iterator[ToolMessage]:
    """Those in what a tool returned: a message, a Command, or a list of either."""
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
    """An MCP server's text. LangChain puts it in blocks with random ids, so no two are equal."""
    if type(content) is not list or not content:
        return None
    if all(
        isinstance(b, dict) and b.keys() == _TEXT_BLOCK and b["type"] == "text" for b in content
    ):
        return "\n".join(str(block["text"]) for block in content)
    return None


def encode(value: Any) -> Any:
    """`value` for the log, with its messages and commands tagged. Reading it imports nothing."""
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
