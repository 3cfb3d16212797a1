"""A fork's text, settings and model, put into copies of a LangChain chat model's arguments."""

import dataclasses
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.tools import BaseTool

from agentsim.adapters.langchain.model_names import model_named
from agentsim.engine.changes import Override
from agentsim.log.chat import Chat
from agentsim.providers.codec import with_text
from agentsim.providers.editing import TextEdit, edited_content, edited_descriptions, edited_text
from agentsim.providers.settings import with_settings


def changed_call(
    chat: Chat, model: Any, messages: Any, options: dict[str, Any], change: Override
) -> tuple[Any, Any, dict[str, Any]]:
    """Return the model, the messages and the options. `chat` is the call as the agent made it."""
    if (edit := change.message_edit) is not None:
        messages = [_edited(message, edit) for message in messages]
    if (text := change.instructions) is not None:
        has_them = bool(messages) and messages[0].type == "system"
        old = messages[0] if has_them else SystemMessage("")
        new = [old.model_copy(update={"content": with_text(old.content, text)})] if text else []
        messages = [*new, *messages[has_them:]]
    if (other := change.model) is not None:
        other = model_named(other, model) if isinstance(other, str) else other
        # A name from `bind(model=...)` would override the other model's.
        options = {k: v for k, v in options.items() if k != "model"}
        if type(other) is not type(model):  # Each provider has its own form for tools and options.
            options = {k: v for k, v in options.items() if k in ("stop", "run_manager", "stream")}
            tools = [{"type": "function", "function": dataclasses.asdict(t)} for t in chat.tools]
            options |= getattr(other.bind_tools(tools), "kwargs", {}) if tools else {}
        model = other
    if (edit := change.tool_edit) is not None:
        options = options | {"tools": [_edited_tool(t, edit) for t in options.get("tools", ())]}
    if change.settings:
        model, options = _with_settings(model, options, dict(change.settings))
    is_kept_as_it_was = text is not None or change.message_edit is not None
    if is_kept_as_it_was and getattr(model, "use_previous_response_id", False):
        # It would send only the newest messages, and the server has the old text.
        whole_history = {"use_previous_response_id": False, "use_responses_api": True}
        model = model.model_copy(update=whole_history)
    return model, messages, options


def _edited(message: Any, edit: TextEdit) -> Any:
    if not isinstance(message, BaseMessage):
        return message
    has_calls = isinstance(message, AIMessage) and bool(message.tool_calls)
    content = edited_content(message.content, edit, has_calls)
    return message.model_copy(update={"content": content or ""})


def _edited_tool(tool: Any, edit: TextEdit) -> Any:
    if not isinstance(tool, BaseTool):
        return edited_descriptions(tool, edit)
    schema: Any = tool.tool_call_schema
    schema = schema if isinstance(schema, dict) else schema.model_json_schema()
    description = edited_text(tool.description, edit, "")
    fields = {"description": description, "args_schema": edited_descriptions(schema, edit)}
    return tool.model_copy(update=fields)


def _with_settings(
    model: Any, options: dict[str, Any], settings: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """A setting is a field of the model where it has one, and otherwise an option of the call."""
    known = type(model).model_fields
    names = {str(field.alias): name for name, field in known.items()} | {n: n for n in known}
    fields = {names[name]: value for name, value in settings.items() if name in names}
    more = {name: value for name, value in settings.items() if name not in names or name in options}
    return model.model_copy(update=fields), with_settings(options, more)
