"""A fork's text and settings, put into copies of Pydantic AI's messages and parameters."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    InstructionPart,
    ModelResponse,
    ModelSettings,
    SystemPromptPart,
    TextPart,
    ToolReturnPart,
)

from agentsim.adapters.common.runs import no_such_setting
from agentsim.engine.changes import Override
from agentsim.providers import settings
from agentsim.providers.editing import (
    TextEdit,
    edited_content,
    edited_descriptions,
    edited_result,
    edited_text,
)


def with_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    known = {"stop", *ModelSettings.__annotations__}
    for name, module in sys.modules.copy().items():  # Each provider's module adds its own.
        for kind in vars(module).values() if name.startswith("pydantic_ai.models.") else ():
            if isinstance(kind, type) and kind.__name__.endswith("ModelSettings"):
                known.update(kind.__annotations__)
    for name in new.keys() - known:
        raise no_such_setting("Pydantic AI", name, known)
    return settings.with_settings(old, new, {"stop": ("stop_sequences",)})


def changed_request(
    messages: list[Any], model_settings: Any, parameters: Any, change: Override
) -> tuple[list[Any], Any, Any]:
    if (edit := change.message_edit) is not None:
        messages = [_edited(message, edit) for message in messages]
    if change.instructions is not None:
        messages, parameters = _with_instructions(messages, parameters, change.instructions)
    if (edit := change.tool_edit) is not None:
        tools = [_edited_tool(tool, edit) for tool in parameters.function_tools]
        parameters = replace(parameters, function_tools=tools)
    if change.settings:
        model_settings = with_settings(model_settings or {}, change.settings)
    return messages, model_settings, parameters


def _with_instructions(messages: list[Any], parameters: Any, text: str) -> tuple[list[Any], Any]:
    """Put `text` in place of the instructions or, if there are none, of the system prompt."""
    first, *rest = messages[0].parts
    if isinstance(first, SystemPromptPart) and not messages[-1].instructions:
        parts = [replace(first, content=text), *rest] if text else rest
        return [replace(messages[0], parts=parts), *messages[1:]], parameters
    last = replace(messages[-1], instructions=text)
    given = [InstructionPart(content=text)] if text else []
    return [*messages[:-1], last], replace(parameters, instruction_parts=given)


def _edited(message: Any, edit: TextEdit) -> Any:
    if not isinstance(message, ModelResponse):
        return replace(message, parts=[_edited_part(part, edit) for part in message.parts])
    parts = list(message.parts)
    if (old := message.text) and (
        new := edited_content(old, edit, bool(message.tool_calls))
    ) != old:
        first = next(part for part in parts if isinstance(part, TextPart))
        parts = [
            replace(part, content=new) if part is first else part
            for part in parts
            if not isinstance(part, TextPart) or (new and part is first)
        ]
    # A provider that keeps the conversation has the text as it was.
    return replace(message, parts=parts, provider_response_id=None)


def _edited_part(part: Any, edit: TextEdit) -> Any:
    if (content := getattr(part, "content", None)) is None:
        return part
    edited = edited_result if isinstance(part, ToolReturnPart) else edited_content
    return replace(part, content=edited(content, edit))


def _edited_tool(tool: Any, edit: TextEdit) -> Any:
    return replace(
        tool,
        description=edited_text(tool.description, edit, "") or None,
        parameters_json_schema=edited_descriptions(tool.parameters_json_schema, edit),
    )
