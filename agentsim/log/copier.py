"""Following a history that somebody else's loop keeps, and hands over whole at each call."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from agentsim.log.messages import Entry, Messages, Output, Stretch, as_message
from agentsim.log.values import NotPlainError, canonical, capture, copy_plain

Read = Callable[[Sequence[Any]], Iterable[Entry]]
_EMPTY: dict[type, object] = {dict: {}, list: [], tuple: ()}
"""The containers that are copied. Copies are only compared, so they share the empty ones."""


class Copier:
    """Reads only the items that are new, or that the loop has changed since the last call.

    A change shows in an item's fields. They are checked against a copy that shares every text, so
    no text is read twice. Without that check, a request that middleware had edited in place would
    be logged as it was before the edit.
    """

    def __init__(self, items_may_change: bool = True) -> None:
        """Items that nobody changes need no copies, and are known again by being the same."""
        self._items_may_change = items_may_change
        self._messages = Messages("", Stretch())
        self._marks: list[Any] = []
        """A copy of each item's fields."""
        self._stops = [(0, 0)]
        """Where reading may start again: so many items had given so many entries."""

    def update(
        self,
        instructions: str,
        items: Sequence[Any],
        mark: Callable[[Any], Any] | None,
        read: Read,
        nested: Sequence[str] = (),
    ) -> Messages:
        """Return the history as it is now.

        `mark(item)` gives an item's fields, and with none an item is its own. `read` gives entries
        that share nothing with the items. If it looks inside only some fields, `nested` names them.
        """
        marks, same = list(map(mark, items) if mark else items), len(self._marks)
        if not _equal(marks[:same], self._marks):
            pairs = enumerate(zip(marks, self._marks, strict=False))
            same = next((i for i, pair in pairs if not _equal(*pair)), len(marks))
        if same == len(self._marks):
            stretch = self._messages.stretch
            stretch.entries += read(items[same:])
        else:
            stretch = self._rewrite(items, same, read)
        new = marks[same:]
        self._marks[same:] = (
            [_copy_of(m, 0, nested) for m in new] if self._items_may_change else new
        )
        self._messages = messages = Messages(instructions, stretch)
        self._stops.append((len(items), messages.size))
        return messages

    def _rewrite(self, items: Sequence[Any], changed: int, read: Read) -> Stretch:
        while self._stops[-1][0] > changed:
            self._stops.pop()
        start, kept = self._stops[-1]
        entries = list(read(items[start:changed]))
        self._stops.append((changed, kept + len(entries)))
        entries += read(items[changed:])
        # What has only moved, as in a sliding window, is kept once.
        old = self._messages.entries(kept)
        unused: dict[str, list[Entry]] = {}
        for entry in reversed(old):
            unused.setdefault(_key(entry), []).append(entry)
        entries = [(unused.get(_key(entry)) or [entry]).pop() for entry in entries]
        pairs = enumerate(zip(entries, old, strict=False))
        same = next((i for i, (new, was) in pairs if new is not was), min(len(entries), len(old)))
        stretch = self._messages.continued(kept + same)
        stretch.entries += entries[same:]
        return stretch

    def update_from_dicts(self, messages: Sequence[Any]) -> Messages:
        """Do as `update`, for a history that is in the chat format already."""
        instructions = ""
        match messages[0] if messages else None:
            case {"role": "system", "content": str(text), **more} if text and not more:
                instructions, messages = text, messages[1:]
        messages = list(messages)
        return self.update(instructions, messages, None, lambda new: map(_as_dict, new))


def _copy_of(mark: Any, depth: int, nested: Sequence[str] = ()) -> Any:
    """Objects that are no JSON data are left as references."""
    kind = type(mark)
    if kind is dict and depth < 2:
        copy = mark.copy()
        for name in nested or mark:
            if type(value := mark.get(name)) in _EMPTY:
                copy[name] = _copy_of(value, depth + 1) if value else _EMPTY[type(value)]
        return copy
    if kind in _EMPTY and depth < 2:
        return kind([_copy_of(part, depth + 1) for part in mark])
    try:
        return copy_plain(mark)
    except (NotPlainError, RuntimeError):
        return mark


def _as_dict(message: Any) -> dict[str, Any]:
    data = capture(message)
    return data if isinstance(data, dict) else {"content": data}


def _key(entry: Entry) -> str:
    return canonical([as_message(entry), isinstance(entry, Output) and entry.is_error])


def _equal(a: Any, b: Any) -> bool:
    try:
        return a is b or bool(a == b)
    except Exception:  # an array among them
        return False
