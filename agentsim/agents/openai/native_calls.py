"""A chat as a request with the API's own `tools`, in a form that strict servers accept."""

import dataclasses
import re
import zlib
from collections.abc import Mapping
from typing import Any

from agentsim.agents.openai.replies import with_reasoning
from agentsim.log.chat import Chat, ToolSpec
from agentsim.log.messages import Message, Messages
from agentsim.log.replies import Reply
from agentsim.log.values import as_text, parse_arguments

TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls")


class NativeCalls:
    def __init__(self, chat: Chat, options: Mapping[str, Any], source: str) -> None:
        self._chat, self._options, self._source = chat, options, source
        self.on_text = chat.stream

    def fields(self) -> dict[str, Any]:
        fields = {**self._options, "messages": self._messages()}
        if self._chat.tools:
            return fields | {"tools": [_tool(spec) for spec in self._chat.tools]}
        return {name: value for name, value in fields.items() if name not in TOOL_OPTIONS}

    def _messages(self) -> list[Message]:
        given = self._chat.messages
        messages = list(map(_message, given))
        entries = given.entries() if isinstance(given, Messages) else []
        for index, entry in enumerate(entries, len(messages) - len(entries)):
            messages[index] = with_reasoning(messages[index], entry, self._source)
        return messages

    def read(self, reply: Reply) -> Reply:
        names = {_wire_name(spec.name): spec.name for spec in self._chat.tools}
        calls = [dataclasses.replace(c, name=names.get(c.name, c.name)) for c in reply.calls]
        return dataclasses.replace(reply, calls=calls)


def object_schema(spec: ToolSpec) -> dict[str, Any]:
    return {"type": "object", "properties": {}, **spec.parameters}


def arguments_of(call: Message) -> dict[str, Any]:
    """Return a call's arguments, or {} if they are no object, which servers would refuse.

    The model still sees the original, because the call's error quotes it.
    """
    arguments = parse_arguments(call["function"]["arguments"])
    return arguments if isinstance(arguments, dict) else {}


def _wire_name(name: str) -> str:
    """Return a name that the API accepts. It allows fewer than MCP or an agent's name does."""
    allowed = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if allowed == name and 0 < len(name) <= 64:
        return name
    return f"{allowed[:55]}_{zlib.crc32(name.encode(errors='replace')):08x}"


def _tool(spec: ToolSpec) -> dict[str, Any]:
    function = {"name": _wire_name(spec.name), "parameters": object_schema(spec)}
    if spec.description:
        function["description"] = spec.description
    return {"type": "function", "function": function}


def _message(message: Message) -> Message:
    sent = {"role": message["role"], "content": message.get("content") or ""}
    if message["role"] == "tool":
        sent["tool_call_id"] = message["tool_call_id"]
    elif calls := message.get("tool_calls"):
        sent["content"] = sent["content"] or None
        sent["tool_calls"] = [_call(call) for call in calls]
    return sent


def _call(call: Message) -> Message:
    name, arguments = _wire_name(call["function"]["name"]), as_text(arguments_of(call))
    return {
        "id": call["id"],
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }
