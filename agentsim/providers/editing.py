"""Editing the text in a request's messages and tools, in the form of any provider.

No function here changes what it is given. Ids, names, signatures, thinking and the arguments of
earlier calls are left alone.
"""

import itertools
from collections.abc import Callable
from typing import Any

from agentsim.log.values import as_text, capture, parse_or_text
from agentsim.providers.codec import Data, with_text

TextEdit = Callable[[str], str]

NOTHING_LEFT = "(empty)"
"""It stands in a message that an edit has emptied, as most providers refuse a blank one."""

_THINKING = ("reasoning", "thought", "thinking", "redacted_thinking")
_CALLS = ("tool_calls", "function_call")
_NO_DESCRIPTIONS_IN = ("default", "const", "enum", "examples", "example")


def edited_text(text: str, edit: TextEdit, if_emptied: str = NOTHING_LEFT) -> str:
    new = edit(text) if text else text
    return new if new == text or new.strip() else if_emptied


def edited_result(result: Any, edit: TextEdit) -> Any:
    """Edit a value as the text that a model reads. If it is then no JSON, return that text."""
    if isinstance(result, str):
        return edited_text(result, edit)
    new = edited_text(old := as_text(capture(result)), edit)
    return result if new == old else parse_or_text(new)


def edited_object(result: Any, edit: TextEdit) -> Any:
    """Do as `edited_result`, for a provider that takes only an object."""
    new = edited_result(result, edit)
    return new if new is result or isinstance(new, dict) else {"result": new}


def edited_content(content: Any, edit: TextEdit, has_calls: bool = False) -> Any:
    """Edit a message's text or its blocks. One that `has_calls` needs no text, and may get None."""
    if isinstance(content, str):
        new = edited_text(content, edit, "" if has_calls else NOTHING_LEFT)
        return new if new or not content else None
    if isinstance(content, dict):
        return edited_content([content], edit)[0]
    if not isinstance(content, list):
        return content
    blocks: list[Any] = []
    for is_text, group in itertools.groupby(content, _is_text):
        run = list(group)
        blocks += _edited_run(run, edit) if is_text else [_edited_block(b, edit) for b in run]
    if all(map(_says_nothing, blocks)) and len(blocks) < len(content) and not has_calls:
        return with_text(content, NOTHING_LEFT)
    return blocks or (None if content else content)


def _is_text(block: Any) -> bool:
    if not isinstance(block, dict):
        return isinstance(block, str)
    return isinstance(block.get("text"), str) and not _is_thinking(block)


def _is_thinking(block: Data) -> bool:
    return bool(block.get("thought")) or block.get("type") in _THINKING


def _says_nothing(block: Any) -> bool:
    is_an_aside = isinstance(block, dict) and block.keys() & {"cachePoint", "reasoningContent"}
    return bool(is_an_aside) or (isinstance(block, dict) and block.get("type") in _THINKING)


def _edited_run(blocks: list[Any], edit: TextEdit) -> list[Any]:
    """Text blocks that follow each other are one text, as they are in the log."""
    old = "".join(block if isinstance(block, str) else block["text"] for block in blocks)
    if (new := edited_text(old, edit, "")) == old:
        return blocks
    if all(isinstance(block, str) for block in blocks):
        return [new] if new else []
    return with_text(blocks, new) if new else []


def _edited_block(block: Any, edit: TextEdit) -> Any:
    match block:
        case {"type": "tool_result", "content": content}:
            return block | {"content": edited_content(content, edit)}
        case {"toolResult": {"content": content} as result}:
            return block | {"toolResult": result | {"content": edited_content(content, edit)}}
        case {"json": data}:
            return block | {"json": edited_object(data, edit)}
        case {"functionResponse": {"response": data} as result}:
            return block | {"functionResponse": result | {"response": edited_object(data, edit)}}
        case {"function_response": {"response": data} as result}:
            return block | {"function_response": result | {"response": edited_object(data, edit)}}
    return block


def edited_item(item: Any, edit: TextEdit) -> Any:
    """Edit one message, or one item or step of a conversation."""
    if not isinstance(item, dict) or _is_thinking(item):
        return item
    if _is_text(item):
        return edited_content(item, edit)
    has_calls, kind = any(map(item.get, _CALLS)), str(item.get("type"))
    fields = ["content", "parts", *(["output"] if kind.endswith("_call_output") else [])]
    new = {name: edited_content(item[name], edit, has_calls) for name in fields if name in item}
    if kind == "function_result" and (result := item.get("result")) is not None:
        edited = edited_content if isinstance(result, list) else edited_result
        new["result"] = edited(result, edit)
    return item | new


def edited_descriptions(declared: Any, edit: TextEdit) -> Any:
    """Edit each description in a tool's declaration or schema. One that is emptied goes."""
    if isinstance(declared, list):
        return [edited_descriptions(each, edit) for each in declared]
    if not isinstance(declared, dict):
        return declared
    edited: Data = {}
    for name, value in declared.items():
        if name == "description" and value and isinstance(value, str):
            if text := edited_text(value, edit, ""):
                edited[name] = text
        elif name == "properties" and isinstance(value, dict):  # Its keys are the user's.
            edited[name] = {key: edited_descriptions(each, edit) for key, each in value.items()}
        else:
            edited[name] = (
                value if name in _NO_DESCRIPTIONS_IN else edited_descriptions(value, edit)
            )
    return edited
