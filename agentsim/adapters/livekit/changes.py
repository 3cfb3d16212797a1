"""A fork's text, put into copies of LiveKit's chat context and tools.

An `llm_node` takes no settings, so those are put into the provider's request.
"""

import copy
import dataclasses
from typing import Any

from livekit.agents import llm

from agentsim.adapters.livekit.messages import declared
from agentsim.engine.changes import Override
from agentsim.providers.editing import TextEdit, edited_content, edited_descriptions, edited_text


def changed_arguments(chat_ctx: Any, tools: Any, change: Override) -> tuple[Any, Any]:
    if change.changes_text:
        chat_ctx = chat_ctx.copy()
    if (edit := change.message_edit) is not None:
        items = list(chat_ctx.items)
        pairs = zip(items, [*items[1:], None], strict=True)
        chat_ctx.items[:] = filter(None, (_edited(*pair, edit) for pair in pairs))
    if (text := change.instructions) is not None:
        opens = bool(chat_ctx.items) and getattr(chat_ctx.items[0], "role", None) == "system"
        chat_ctx.items[:opens] = [llm.ChatMessage(role="system", content=[text])] if text else []
    if (edit := change.tool_edit) is not None:
        tools = [_edited_tool(tool, edit) for tool in tools]
    return chat_ctx, tools


def _edited(item: Any, following: Any, edit: TextEdit) -> Any:
    """Return None for a message that has no words left, and whose calls follow it."""
    if item.type == "function_call_output":
        return item.model_copy(update={"output": edited_text(item.output, edit)})
    if item.type != "message":
        return item
    if not all(isinstance(part, str) for part in item.content):
        return item.model_copy(update={"content": edited_content(item.content, edit)})
    has_calls = item.role == "assistant" and getattr(following, "type", None) == "function_call"
    old = str(item.text_content or "")
    if (new := edited_content(old, edit, has_calls)) == old:
        return item
    return new and item.model_copy(update={"content": [new]})


def _edited_tool(tool: Any, edit: TextEdit) -> Any:
    if isinstance(tool, llm.RawFunctionTool):
        return _with_info(tool, raw_schema=edited_descriptions(tool.info.raw_schema, edit))
    if not isinstance(tool, llm.FunctionTool):
        return tool
    spec = declared(tool)
    description = edited_text(spec.description, edit, "")
    if (parameters := edited_descriptions(spec.parameters, edit)) == spec.parameters:
        return _with_info(tool, description=description)
    # LiveKit reads the parameters from the function itself, unless it is given their schema.
    schema = {"name": spec.name, "description": description, "parameters": parameters}
    return llm.function_tool(_only_declared, raw_schema=schema)


def _with_info(tool: Any, **fields: Any) -> Any:
    edited = copy.copy(tool)
    edited._info = dataclasses.replace(tool.info, **fields)
    return edited


async def _only_declared(raw_arguments: dict[str, object]) -> None:
    """The model is shown this, and the session runs the agent's own tool."""
