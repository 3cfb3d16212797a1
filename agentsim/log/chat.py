"""What a model sees. Making a Chat copies nothing, so a round costs the same however late."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, overload

from agentsim.log.replies import Reply
from agentsim.log.values import as_text, capture

Message = dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class _Text(NamedTuple):
    role: str
    text: str


class _Output(NamedTuple):
    call_id: str | None
    tool: str
    data: Any
    value: Any
    is_error: bool


_Entry = _Text | Reply | _Output


def _message(entry: _Entry) -> Message:
    if isinstance(entry, _Text):
        return {"role": entry.role, "content": entry.text}
    if isinstance(entry, _Output):
        return {
            "role": "tool",
            "tool_call_id": entry.call_id,
            "name": entry.tool,
            "content": as_text(entry.data),
        }
    message: Message = {"role": "assistant", "content": entry.text}
    if entry.calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.arguments)},
            }
            for call in entry.calls
        ]
    return message


class Messages(Sequence[Message]):
    """A history as it was at one moment. It reads like a list; each message is made on request."""

    __slots__ = ("_entries", "_instructions", "_length")

    def __init__(self, instructions: str, entries: list[_Entry]) -> None:
        self._instructions, self._entries = instructions, entries
        self._length = len(entries) + bool(instructions)

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        if isinstance(index, slice):
            return [self[i] for i in range(self._length)[index]]
        position = range(self._length)[index] - bool(self._instructions)
        if position < 0:
            return _message(_Text("system", self._instructions))
        return _message(self._entries[position])

    def __add__(self, other: Iterable[Message]) -> list[Message]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Message]) -> list[Message]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class Chat:
    """What a model is called with.

    `messages` are in the OpenAI chat format. `position` counts this model's earlier replies.
    """

    _on_text: Callable[[str], None] | None = None

    def __init__(
        self,
        messages: Sequence[Message] = (),
        tools: Sequence[ToolSpec] = (),
        *,
        position: int = 0,
    ) -> None:
        self.messages, self.tools, self.position = messages, tools, position
        self._last: _Output | None = None

    @cached_property
    def last_output(self) -> Any:
        """The latest tool result as a Python value, or None. An error or a warning is its text."""
        if self._last is None:
            return None
        data, value = self._last.data, self._last.value
        return capture(data) if value is data else value

    @property
    def last_is_error(self) -> bool:
        return self._last is not None and self._last.is_error

    def stream(self, text: str) -> None:
        """Show `text` in the panel as the next piece of the reply that is being written."""
        if self._on_text is not None:
            self._on_text(text)

    def __repr__(self) -> str:
        return f"<Chat: {len(self.messages)} messages, {len(self.tools)} tools>"


class History:
    """One conversation, only ever added to."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._last: _Output | None = None
        self._unanswered: dict[str | None, str] = {}

    def add_user(self, text: str, role: str = "user") -> None:
        self._close_batch()
        self._entries.append(_Text(role, text))

    def add_reply(self, reply: Reply) -> None:
        self._close_batch()
        self._entries.append(reply)
        self._unanswered = {call.id: call.name for call in reply.calls}

    def add_output(
        self, call_id: str | None, tool: str, data: Any, value: Any, is_error: bool
    ) -> None:
        """`data` is the logged form of `value`, and the same object when that is JSON data."""
        self._unanswered.pop(call_id, None)
        self._last = _Output(call_id, tool, data, value, is_error)
        self._entries.append(self._last)

    def chat(
        self, instructions: str = "", tools: Sequence[ToolSpec] = (), position: int = 0
    ) -> Chat:
        self._close_batch()
        chat = Chat(Messages(instructions, self._entries), tools, position=position)
        chat._last = self._last
        return chat

    def _close_batch(self) -> None:
        # Model servers refuse a history in which a call has no output.
        while self._unanswered:
            call_id, tool = next(iter(self._unanswered.items()))
            text = "Error: this call gave no result."
            self.add_output(call_id, tool, text, text, True)
