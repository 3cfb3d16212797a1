"""A framework's history as a Chat. It is translated only if somebody reads it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload

from agentsim.log.chat import Chat, History, Message, ToolSpec
from agentsim.log.replies import Reply
from agentsim.log.values import capture

_KEPT_APART = 20


class Said(NamedTuple):
    role: str
    text: str


class Output(NamedTuple):
    call_id: str | None
    tool: str
    value: Any
    is_error: bool


Entry = Said | Reply | Output
Transcript = Callable[[], Iterable[Entry]]


class Snapshot:
    """A framework's history as it is now, though the framework may go on appending to the list."""

    def __init__(
        self,
        items: Sequence[Any],
        read: Callable[[Sequence[Any]], Iterator[Entry]],
        system: Any = None,
    ) -> None:
        self._shared, self._length, self._read, self._system = [items], len(items), read, system

    def __call__(self) -> Iterator[Entry]:
        if self._system:
            yield Said("system", str(self._system))
        yield from self._read(self._shared[0][: self._length])

    def take_over(self, earlier: "Snapshot") -> None:
        """Some frameworks copy each message for each call, and a run cannot keep every copy."""
        items, before, length = self._shared[0], earlier._shared[0], earlier._length
        if not _KEPT_APART < length <= self._length or items[length - 1] is before[length - 1]:
            return
        if isinstance(items[0], dict):
            continued = items[:length] == before[:length]
        else:  # Comparing every object would cost more than the rest of the round.
            continued = items[0] == before[0] and items[length - 1] == before[length - 1]
        if continued:
            earlier._shared[0] = items
            self._shared = earlier._shared


class _Messages(Sequence[Message]):
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript

    @cached_property
    def chat(self) -> Chat:
        history = History()
        for entry in self._transcript():
            if isinstance(entry, Said):
                history.add_user(entry.text, entry.role)
            elif isinstance(entry, Output):
                data = capture(entry.value)
                history.add_output(entry.call_id, entry.tool, data, data, entry.is_error)
            else:
                history.add_reply(entry)
        return history.chat()

    def __len__(self) -> int:
        return len(self.chat.messages)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | Sequence[Message]:
        return self.chat.messages[index]

    def __eq__(self, other: object) -> bool:
        return self.chat.messages == other

    def __repr__(self) -> str:
        return repr(self.chat.messages)


class FrameworkChat(Chat):
    def __init__(self, transcript: Transcript, tools: Sequence[ToolSpec]) -> None:
        self.transcript, self._lazy = transcript, _Messages(transcript)
        super().__init__(self._lazy, tools)

    @cached_property
    def last_output(self) -> Any:
        return self._lazy.chat.last_output

    @property
    def last_is_error(self) -> bool:
        return self._lazy.chat.last_is_error


def spec(name: str, description: str | None, parameters: Any) -> ToolSpec:
    return ToolSpec(name, description or "", parameters or {"type": "object", "properties": {}})
