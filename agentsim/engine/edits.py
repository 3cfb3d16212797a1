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


def conversation_in(messages: Messages) -> list[Entry]:
    """Return the entries that follow the system text."""
    return messages.entries(1 if _opens_with_instructions(messages) else 0)


class Editor:
    """Edits the requests of a run. They share their messages, so each is edited only once."""

    def __init__(self, edit: TextEdit | None = None) -> None:
        self.edit = edit
        self._done: dict[int, tuple[Any, Any]] = {}
        """By id, each beside its original, which has to live for the id to stay its own."""
        self._last = Messages("", Stretch())

    def messages(self, old: Messages, instructions: str) -> tuple[Messages, bool]:
        """Return them under `instructions`, and whether the edit has changed any other text."""
        entries = conversation_in(old)
        edited = [self._once(entry, edited_entry) for entry in entries]
        has_changed = any(new is not was for new, was in zip(edited, entries, strict=True))
        if not has_changed and instructions == system_text(old):
            return old, False
        if not has_changed and not _opens_with_instructions(old):
            return Messages(instructions, old.stretch, old.size), False
        pairs = enumerate(zip(edited, self._last.entries(), strict=False))
        kept = next((n for n, (a, b) in pairs if a is not b), min(len(edited), self._last.size))
        (stretch := self._last.continued(kept)).entries.extend(edited[kept:])
        self._last = Messages(instructions, stretch)
        return self._last, has_changed

    def tools(self, old: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
        """Return the same object if no description has changed."""
        new: tuple[ToolSpec, ...] = self._once(old, _edited_tools)
        return new

    def _once(self, old: Any, edited: Any) -> Any:
        if self.edit is None:
            return old
        if id(old) not in self._done:
            new = edited(old, self.edit)
            self._done[id(old)] = old, old if new == old else new
        return self._done[id(old)][1]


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
    for entry in conversation_in(request.messages):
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
