"""Tool calls through a JSON schema, for a model or a server that has no native ones.

The model writes {"next": {"tool": ..., "arguments": {...}}} or {"next": {"answer": "..."}}. The
choice is inside "next" because servers want the root of a schema to be one object.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from agentsim.agents.openai.native_calls import TOOL_OPTIONS, arguments_of, object_schema
from agentsim.errors import ModelError
from agentsim.log.chat import Chat, ToolSpec
from agentsim.log.messages import Message
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import as_text, parse_or_text

_RULES = """\
To call a tool, write {"next": {"tool": NAME, "arguments": {...}}}.
To answer the user, write {"next": {"answer": TEXT}}.
The tools:"""
# Without it, a small model copies its last call for ever.
_REMINDER = 'If that is enough, answer the user: {"next": {"answer": TEXT}}'


class JsonCalls:
    def __init__(self, chat: Chat, options: Mapping[str, Any]) -> None:
        self._chat, self._options = chat, options
        self._written = ""
        self._shown = 0

    def fields(self) -> dict[str, Any]:
        fields = {name: value for name, value in self._options.items() if name not in TOOL_OPTIONS}
        fields["messages"] = self._messages()
        if self._chat.tools:
            schema = {"name": "next", "schema": self._schema()}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        return fields

    def on_text(self, piece: str) -> None:
        """Stream the answer as it grows, without the JSON around it."""
        from pydantic_core import from_json

        if not self._chat.tools:
            self._chat.stream(piece)
            return
        self._written += piece
        try:
            answer = _choice(from_json(self._written, allow_partial="trailing-strings"))["answer"]
        except (KeyError, TypeError, ValueError):
            return
        if isinstance(answer, str) and len(answer) > self._shown:
            self._chat.stream(answer[self._shown :])
            self._shown = len(answer)

    def read(self, reply: Reply) -> Reply:
        if not self._chat.tools or reply.calls:
            return reply
        text = (reply.text or "").strip().removeprefix("```json").strip("`")
        choice = _choice(parse_or_text(text))
        if isinstance(choice.get("tool"), str):
            call = ToolCall(choice["tool"], choice.get("arguments"))
            return Reply(None, [call], reply.usage)
        if "answer" in choice:
            return dataclasses.replace(reply, text=as_text(choice["answer"]))
        raise ModelError(
            "the reply does not fit its JSON schema. Was it cut off by the token limit, or does "
            f"the server ignore response_format? It was: {reply.text}"
        )

    def _schema(self) -> dict[str, Any]:
        definitions: dict[str, Any] = {}
        calls = [
            _object(tool={"enum": [spec.name]}, arguments=_arguments(spec, index, definitions))
            for index, spec in enumerate(self._chat.tools)
        ]
        schema = _object(next={"anyOf": [*calls, _object(answer={"type": "string"})]})
        return schema | ({"$defs": definitions} if definitions else {})

    def _messages(self) -> list[Message]:
        """Return messages with alternating roles and no tool role, as many templates demand."""
        turns = [self._turn(message) for message in self._chat.messages]
        if self._chat.tools:
            rules = "\n".join([_RULES, *map(_tool_line, self._chat.tools)])
            has_instructions = bool(turns) and turns[0][0] == "system"
            turns.insert(1 if has_instructions else 0, ("system", rules))
            if self._chat.messages and self._chat.messages[-1]["role"] == "tool":
                turns.append(("user", _REMINDER))
        messages: list[Message] = []
        for role, text in turns:
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += f"\n{text}"
            else:
                messages.append({"role": role, "content": text})
        return messages

    def _turn(self, message: Message) -> tuple[str, str]:
        role, text = message["role"], message.get("content") or ""
        if role == "tool":
            return "user", f"{message.get('name', 'The tool')} returned: {text}"
        choices: list[dict[str, Any]] = [
            {"tool": call["function"]["name"], "arguments": arguments_of(call)}
            for call in message.get("tool_calls") or []
        ]
        if role != "assistant" or not (choices or self._chat.tools):
            return role, text
        return role, "\n".join(as_text({"next": c}) for c in choices or [{"answer": text}])


def _choice(data: Any) -> dict[str, Any]:
    choice = data.get("next", data) if isinstance(data, dict) else None
    return choice if isinstance(choice, dict) else {}


def _tool_line(spec: ToolSpec) -> str:
    schema = {k: v for k, v in object_schema(spec).items() if k != "additionalProperties"}
    return f"- {spec.name}: {spec.description} Arguments: {as_text(schema)}"


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _arguments(spec: ToolSpec, index: int, definitions: dict[str, Any]) -> dict[str, Any]:
    """Return a tool's schema for nesting in ours, with its `$ref`s rebased on our root."""
    home = f"#/$defs/tool{index}"

    def moved(node: Any) -> Any:
        if isinstance(node, list):
            return [moved(item) for item in node]
        if not isinstance(node, dict):
            return node
        inner = {key: moved(item) for key, item in node.items()}
        if isinstance(target := node.get("$ref"), str) and target.startswith("#"):
            inner["$ref"] = home + target[1:]
        return inner

    schema = object_schema(spec)
    if (relocated := moved(schema)) == schema:
        return schema
    definitions[f"tool{index}"] = relocated
    return {"$ref": home}
