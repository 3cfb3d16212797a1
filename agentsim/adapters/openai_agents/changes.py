"""A fork's text and settings, put into copies of the variables from which the SDK sends."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from agents import FunctionTool, ModelSettings

from agentsim.engine.changes import Override
from agentsim.providers.editing import TextEdit, edited_descriptions, edited_item, edited_text
from agentsim.providers.settings import with_settings


def changed_variables(sent: Mapping[str, Any], change: Override) -> dict[str, Any]:
    """Return those of the variables in `sent` that have other values."""
    given = copy.copy(sent["filtered"])
    new = {"filtered": given}
    if change.instructions is not None:
        given.instructions = change.instructions or None
    if (edit := change.message_edit) is not None:
        given.input = [edited_item(item, edit) for item in given.input]
    if (edit := change.tool_edit) is not None:
        new["all_tools"] = [
            _edited(tool, "description", "params_json_schema", edit)
            if isinstance(tool, FunctionTool)
            else tool
            for tool in sent["all_tools"]
        ]
        new["handoffs"] = [
            _edited(handoff, "tool_description", "input_json_schema", edit)
            for handoff in sent["handoffs"]
        ]
    if change.settings:
        new["model_settings"] = _with_settings(sent["model_settings"], change.settings)
    return new


def _edited(tool: Any, description: str, schema: str, edit: TextEdit) -> Any:
    edited = copy.copy(tool)
    setattr(edited, description, edited_text(getattr(tool, description), edit, ""))
    setattr(edited, schema, edited_descriptions(getattr(tool, schema), edit))
    return edited


def _with_settings(old: ModelSettings, settings: Mapping[str, Any]) -> ModelSettings:
    known = {field.name for field in dataclasses.fields(old)}
    fields = {name: value for name, value in settings.items() if name in known}
    more = {name: value for name, value in settings.items() if name not in known}
    extra = with_settings(old.extra_args or {}, more)
    return dataclasses.replace(old, **{"extra_args": extra or None, **fields})
