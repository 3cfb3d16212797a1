"""The texts of a logged request: listing them, and making a copy in which they are edited."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Messages, Output, Said, Stretch
from agentsim.log.replies import Reply
from agentsim.log.requests import Request
from agentsim.log.values import as_text
from agentsim.providers.editing import (
    TextEdit,
    edited_content,
    edited_descriptions,
    edited_item,
    edited_result,
    edited_text,
)


def system_text(messages: Messages) -> str:
    if not _opens_with_instructions(messages):
        return messages.instructions
    content = messages[0]["content"]
    parts = content if isinstance(content, list) else [{"text": content}]
    return "".join(as_text(part.get("text", "")) for part in parts)


def _opens_with_instructions(messages: Messages) -> bool:
    """Return whether the instructions are the first entry, and not in a field of their own."""
    first = messages.entry(0) if messages.size and not messages.instructions else None
    role = first.role if isinstance(first, Said) else isinstance(first, dict) and first.get("role")
    return role in ("system", "developer")


class Editor:
    """Edits the requests of one conversation. Each goes on from the last, so little is new."""

    def __init__(self, edit: TextEdit | None = None) -> None:
        self.edit = edit
        self._given = self._edited = Messages("", Stretch())
        self._first_changed: int | None = None
        self._tools: tuple[tuple[ToolSpec, ...], tuple[ToolSpec, ...]] = (), ()

    def messages(self, old: Messages, instructions: str) -> tuple[Messages, bool]:
        """Return them under `instructions`, and whether the edit has changed any other text."""
        start = int(_opens_with_instructions(old))
        goes_on = start == _opens_with_instructions(self._given)
        kept = max(old.shared_with(self._given) - start, 0) if goes_on else 0
        if self._first_changed is not None and self._first_changed >= kept:
            self._first_changed = None
        stretch = self._edited.continued(kept)
        for place, entry in enumerate(old.entries(start + kept), kept):
            new = entry if self.edit is None else edited_entry(entry, self.edit)
            stretch.entries.append(entry if new == entry else new)
            if new != entry and self._first_changed is None:
                self._first_changed = place
        self._given, self._edited = old, Messages(instructions, stretch)
        has_changed = self._first_changed is not None
        return self._edited if has_changed or instructions != system_text(old) else old, has_changed

    def tools(self, old: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
        """Return the same object if no description has changed."""
        if old is not self._tools[0]:
            new = old if self.edit is None else _edited_tools(old, self.edit)
            self._tools = old, old if new == old else new
        return self._tools[1]


def edited_entry(entry: Entry, edit: TextEdit) -> Entry:
    if isinstance(entry, Said):
        return Said(entry.role, edited_content(entry.content, edit))
    if isinstance(entry, Output):
        data = edited_result(entry.data, edit)
        return entry if data == entry.data else entry._replace(data=data, value=None)
    if isinstance(entry, Reply):
        return dataclasses.replace(entry, text=edited_content(entry.text, edit, bool(entry.calls)))
    message: Entry = edited_item(entry, edit)
    return message


def _edited_tools(tools: Sequence[ToolSpec], edit: TextEdit) -> tuple[ToolSpec, ...]:
    return tuple(
        ToolSpec(
            tool.name,
            edited_text(tool.description, edit, ""),
            edited_descriptions(tool.parameters, edit),
        )
        for tool in tools
    )


class Passage(NamedTuple):
    """One text of a request."""

    text: str
    role: str
    """A message's role, or else "instructions", "description" or "parameter"."""
    tool: str | None = None
    name: str | None = None
    """The parameter's, or the id of the call whose result it is."""


def passages_of(request: Request) -> Iterator[Passage]:
    """Yield every text that an edit is given."""
    if instructions := system_text(request.messages):
        yield Passage(instructions, "instructions")
    for tool in request.tools:
        if tool.description:
            yield Passage(tool.description, "description", tool.name)
        properties = tool.parameters.get("properties")
        properties = properties if isinstance(properties, dict) else {}
        rest: Any = tool.parameters | {"properties": {}}
        for name, schema in [*properties.items(), (None, rest)]:
            for text in _texts_in(schema, edited_descriptions):
                yield Passage(text, "parameter", tool.name, name)
    called: dict[str | None, str] = {}
    for entry in request.messages.entries(int(_opens_with_instructions(request.messages))):
        about: tuple[Any, ...]
        if isinstance(entry, dict):
            for call in entry.get("tool_calls") or ():
                called[call.get("id")] = (call.get("function") or call.get("custom") or {}).get(
                    "name", ""
                )
            key = entry.get("tool_call_id")
            about = str(entry.get("role")), entry.get("name") or called.get(key), key
        elif isinstance(entry, Output):
            about = "tool", entry.tool, entry.call_id
        else:
            about = (entry.role if isinstance(entry, Said) else "assistant",)
        for text in _texts_in(entry, edited_entry):
            yield Passage(text, *about)


def _texts_in(part: Any, edited: Any) -> list[str]:
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    edited(part, note)
    return texts
