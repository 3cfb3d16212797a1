"""A fork's text and settings, put into a copy of ADK's request."""

from collections.abc import Mapping
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.genai import types

from agentsim.adapters.adk.messages import field_of_result
from agentsim.adapters.common.runs import no_such_setting
from agentsim.engine.changes import Override
from agentsim.providers import settings
from agentsim.providers.editing import (
    TextEdit,
    edited_content,
    edited_descriptions,
    edited_object,
    edited_result,
)
from agentsim.providers.gemini import GENERATION_SETTINGS

_PATHS = {name: (own,) for name, own in GENERATION_SETTINGS.items()}


def with_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    known = [*_PATHS, *types.GenerateContentConfig.model_fields]
    for name in new.keys() - known:
        raise no_such_setting("ADK", name, known)
    return settings.with_settings(old, new, _PATHS)


def changed_request(request: LlmRequest, change: Override) -> LlmRequest:
    config, fields = request.config, dict[str, Any]()
    if change.settings:
        config = types.GenerateContentConfig(**with_settings(dict(config), change.settings))
    if change.instructions is not None:
        config = config.model_copy(update={"system_instruction": change.instructions or None})
    if (edit := change.tool_edit) is not None:
        tools = [_edited_tool(tool, edit) for tool in config.tools or ()]
        config = config.model_copy(update={"tools": tools})
    if (edit := change.message_edit) is not None:
        fields["contents"] = [_edited(content, edit) for content in request.contents]
        fields["previous_interaction_id"] = None  # The server has the text as it was.
    if config is not request.config:
        fields["config"] = config
    return request.model_copy(update=fields) if fields else request


def _edited_tool(tool: Any, edit: TextEdit) -> Any:
    if not getattr(tool, "function_declarations", None):
        return tool
    declared = [
        types.FunctionDeclaration(**edited_descriptions(each.model_dump(exclude_none=True), edit))
        for each in tool.function_declarations
    ]
    return tool.model_copy(update={"function_declarations": declared})


def _edited(content: types.Content, edit: TextEdit) -> types.Content:
    parts = [_as_block(part, edit) for part in content.parts or ()]
    new = [block.get("part") or types.Part(**block) for block in edited_content(parts, edit)]
    return content.model_copy(update={"parts": new})


def _as_block(part: types.Part, edit: TextEdit) -> dict[str, Any]:
    """Return a text as a provider's block, and any other part ready to send, under "part"."""
    if part.text is not None:
        return part.model_dump(exclude_none=True)
    if (result := part.function_response) is not None and (value := result.response):
        name = field_of_result(value)
        value = {name: edited_result(value[name], edit)} if name else edited_object(value, edit)
        result = result.model_copy(update={"response": value})
        part = part.model_copy(update={"function_response": result})
    return {"part": part}
