"""Another tool's log has what the model was told, and not what the program made that from.

The program is given that, and may wrap it a second time: a result in `json.dumps` or in a field,
or the user's message in its template. The request is then put right, to read as the log does.
"""

import json
from typing import Any

from agentsim.log.values import as_text, parse_or_text

_SHORTEST_TEMPLATE = 8  # In less, a message could repeat its own start by chance.


class Unwrapper:
    """An edit of a request's texts. It is false until it has a text to look out for."""

    def __init__(self) -> None:
        self._dumped: dict[str, str] = {}
        """Each result, by what `json.dumps` makes of it."""
        self._in_a_field: set[str] = set()
        """The results that are objects of one field, as a provider that takes no text needs."""
        self._messages: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._dumped or self._in_a_field or self._messages)

    def add_result(self, result: Any) -> None:
        if isinstance(result, str):
            self._dumped |= {json.dumps(result, ensure_ascii=b): result for b in (True, False)}
        elif _is_one_field(result):
            self._in_a_field.add(as_text(result))

    def add_message(self, text: str) -> None:
        self._messages.add(text)

    def __call__(self, text: str) -> str:
        if text in self._dumped or text in self._messages:
            return self._dumped.get(text, text)
        if text.startswith("{") and (mended := self._with_its_field_mended(text)) is not None:
            return mended
        return next((said for said in self._messages if _is_wrapped_twice(said, text)), text)

    def _with_its_field_mended(self, text: str) -> str | None:
        """Return an object of one field as the log has it, if the field wraps a result twice."""
        if not _is_one_field(data := parse_or_text(text)):
            return None
        ((field, inner),) = data.items()
        if isinstance(inner, str):
            if inner in self._dumped:
                return as_text({field: self._dumped[inner]})
            inner = parse_or_text(inner)
        if _is_one_field(inner) and field in inner and as_text(inner) in self._in_a_field:
            return as_text(inner)
        return None


def _is_one_field(data: Any) -> bool:
    return isinstance(data, dict) and len(data) == 1


def _is_wrapped_twice(said: str, text: str) -> bool:
    if not _SHORTEST_TEMPLATE <= len(text) - len(said) < len(said):
        return False
    before, found, after = text.partition(said)
    return bool(found) and said.startswith(before) and said.endswith(after)
