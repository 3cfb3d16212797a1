"""A conversation as it stood at one moment. Moments share what they have in common."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

from agentsim.log.replies import Reply
from agentsim.log.values import as_text, capture

Message = dict[str, Any]


class Said(NamedTuple):
    """A message that is no reply. `content` is text, or a list of parts if there is more."""

    role: str
    content: Any


class Output(NamedTuple):
    """`data` is the logged form of `value`, and the same object when that is JSON data."""

    call_id: str | None
    tool: str
    data: Any
    is_error: bool
    value: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Output, self[:-1]  # The value may be an open file, and a run has to travel.


Entry = Said | Reply | Output | Message
"""One message, which is put in the OpenAI chat format only when it is read."""


def as_message(entry: Entry) -> Message:
    if isinstance(entry, Said):
        return {"role": entry.role, "content": capture(entry.content)}
    if isinstance(entry, Output):
        return {
            "role": "tool",
            "tool_call_id": entry.call_id,
            "name": entry.tool,
            "content": as_text(entry.data),
        }
    if isinstance(entry, dict):
        return dict(capture(entry))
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


def read_alike(a: Entry, b: Entry) -> bool:
    """Whether a model would get the same message. Mostly that shows without making it."""
    if type(a) is Output and type(b) is Output:
        if a.data is b.data and a[:2] == b[:2]:
            return True
    elif type(a) is Reply and type(b) is Reply:
        if a.text == b.text and a.calls == b.calls:
            return True
    elif a is b:
        return True
    return as_message(a) == as_message(b)


def count_alike(ours: Iterable[Entry], theirs: Iterable[Entry]) -> int:
    """How many entries from the start read alike."""
    alike = 0
    for one, other in zip(ours, theirs, strict=False):
        if not read_alike(one, other):
            break
        alike += 1
    return alike


class Stretch:
    """Entries that are only added to, after the first `start` of an earlier stretch."""

    __slots__ = ("before", "depth", "entries", "start")

    def __init__(self, before: "Stretch | None" = None, start: int = 0) -> None:
        while before is not None and before.start >= start:
            before = before.before
        self.before: Stretch | None = before
        self.start: int = start
        self.depth: int = 0 if before is None else before.depth + 1
        self.entries: list[Entry] = []


class Messages(Sequence[Message]):
    """The instructions, and the entries so far of a stretch. It reads like a list."""

    __slots__ = ("instructions", "size", "stretch")

    def __init__(self, instructions: str, stretch: Stretch, size: int | None = None) -> None:
        self.instructions, self.stretch = instructions, stretch
        self.size = stretch.start + len(stretch.entries) if size is None else size

    def entries(self, start: int = 0) -> list[Entry]:
        pieces, end = [], self.size
        stretch: Stretch | None = self.stretch
        while stretch is not None and end > start:
            pieces.append(stretch.entries[max(0, start - stretch.start) : end - stretch.start])
            end, stretch = stretch.start, stretch.before
        return pieces[0] if len(pieces) == 1 else [e for piece in pieces[::-1] for e in piece]

    def entry(self, position: int) -> Entry:
        stretch = self.stretch
        while position < stretch.start and stretch.before is not None:
            stretch = stretch.before
        return stretch.entries[position - stretch.start]

    def shared_with(self, other: "Messages") -> int:
        """How many entries from the start are the very same ones, with no look at any."""
        ours, theirs, shared = self.stretch, other.stretch, min(self.size, other.size)
        while ours is not theirs:
            if ours.depth < theirs.depth:
                ours, theirs = theirs, ours
            if ours.before is None:
                return 0
            ours, shared = ours.before, min(shared, ours.start)
        return shared

    def continued(self, kept: int) -> Stretch:
        """Where to add what follows the first `kept` entries."""
        stretch = self.stretch
        at_its_end = kept == stretch.start + len(stretch.entries) == self.size
        return stretch if at_its_end else Stretch(stretch, kept)

    def last_output(self) -> Output | None:
        entries = map(self.entry, reversed(range(self.size)))
        return next((entry for entry in entries if isinstance(entry, Output)), None)

    def __len__(self) -> int:
        return self.size + bool(self.instructions)

    def __iter__(self) -> Iterator[Message]:
        if self.instructions:
            yield {"role": "system", "content": self.instructions}
        yield from map(as_message, self.entries())

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        position = range(len(self))[index] - bool(self.instructions)
        if position < 0:
            return {"role": "system", "content": self.instructions}
        return as_message(self.entry(position))

    def __add__(self, other: Iterable[Message]) -> list[Message]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Message]) -> list[Message]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __deepcopy__(self, _: object) -> "Messages":
        return self  # It never changes, and each message that is read is a copy.

    def __repr__(self) -> str:
        return repr(list(self))
