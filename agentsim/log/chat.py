"""What a model sees. Making a Chat copies nothing, so a round costs the same however late."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any, Protocol

from agentsim.log.messages import Message, Messages, Output, Said, Stretch
from agentsim.log.replies import Reply
from agentsim.log.values import capture


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class ToolSpecs(tuple[ToolSpec, ...]):
    """Equal to a list of the same tools too, as `messages` is."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Attendant(Protocol):
    """The run's side of a model call, while that lasts."""

    def stream(self, text: str) -> None: ...
    def seed(self) -> str | None: ...
    def pinned(self) -> "Attendant":
        """Return the attendant of only the try that is under way."""


class Chat:
    """What a model is called with.

    `messages` are in the OpenAI chat format. `position` counts this model's earlier replies.
    `model` is its name, if that is known, and `settings` are such as its temperature. `exact` is
    false for a request that was not kept, and has been rebuilt from the log.
    """

    def __init__(
        self,
        messages: Sequence[Message] = (),
        tools: Sequence[ToolSpec] = (),
        *,
        position: int = 0,
        model: str | None = None,
        settings: dict[str, Any] | None = None,
        exact: bool = True,
    ) -> None:
        self.messages, self.tools, self.position = messages, tools, position
        self.model, self.settings, self.exact = model, settings or {}, exact
        self._given = messages
        self._attendant: Attendant | None = None

    @cached_property
    def last_output(self) -> Any:
        """The latest tool result as a Python value, or None. An error or a warning is its text."""
        if (last := self._last) is None:
            return None
        return capture(last.data) if last.value is None or last.value is last.data else last.value

    @cached_property
    def random(self) -> Random:
        """For a model that takes chances. It follows from the simulator's seed and this call."""
        return Random(self._attendant.seed() if self._attendant else None)

    @property
    def last_is_error(self) -> bool:
        return (last := self._last) is not None and last.is_error

    @property
    def _last(self) -> Output | None:
        return self._given.last_output() if isinstance(self._given, Messages) else None

    def stream(self, text: str) -> None:
        """Show `text` in the panel as the next piece of the reply that is being written.

        If the call has been stopped, this raises `asyncio.CancelledError`, also in a sync model.
        """
        if (attendant := self._attendant) is not None:
            attendant.stream(text)

    def __eq__(self, other: object) -> bool:
        def parts(chat: Chat) -> tuple[object, ...]:
            return chat.model, chat.settings, chat.exact, list(chat.tools), list(chat.messages)

        return isinstance(other, Chat) and parts(self) == parts(other)

    def __hash__(self) -> int:
        return len(self._given)

    def __repr__(self) -> str:
        rebuilt = "" if self.exact else ", rebuilt from the log"
        return f"<Chat: {len(self.messages)} messages, {len(self.tools)} tools{rebuilt}>"


def attend(attendant: Attendant | None, *chats: Chat) -> None:
    """Have the chats' `stream` and `random` lead to `attendant`."""
    for chat in chats:
        chat._attendant = attendant  # noqa: SLF001


def pinned(chat: Chat) -> Chat:
    """Return a copy that belongs to the try that is under way, and not to one after a stop."""
    attendant, own = chat._attendant, copy.copy(chat)  # noqa: SLF001
    attend(attendant and attendant.pinned(), own)
    return own


class History:
    """One conversation, only ever added to."""

    def __init__(self) -> None:
        self._stretch = Stretch()
        self._entries = self._stretch.entries
        self._unanswered: dict[str | None, str] = {}

    def add_user(self, text: str, role: str = "user") -> None:
        self._close_batch()
        self._entries.append(Said(role, text))

    def add_reply(self, reply: Reply) -> None:
        self._close_batch()
        self._entries.append(reply)
        for call in reply.calls:
            self._unanswered[call.id] = call.name

    def add_output(self, output: Output) -> None:
        self._unanswered.pop(output.call_id, None)
        self._entries.append(output)

    def messages(self, instructions: str = "") -> Messages:
        self._close_batch()
        return Messages(instructions, self._stretch)

    def _close_batch(self) -> None:
        # Model servers refuse a history in which a call has no output.
        while self._unanswered:
            call_id, tool = next(iter(self._unanswered.items()))
            self.add_output(Output(call_id, tool, "Error: this call gave no result.", True))
