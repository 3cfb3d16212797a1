"""Another tool's log has what the model was told, and not what the program made that from.

The program is given that text, and may wrap it a second time: a result in `json.dumps`, or the
user's message in its template. The request is then put right, to read as the log does.
"""

import json

_SHORTEST_TEMPLATE = 8  # In less, a message could repeat its own start by chance.


class Unwrapper:
    """An edit of a request's texts. It is false until it has a text to look out for."""

    def __init__(self) -> None:
        self._results: dict[str, str] = {}
        self._messages: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._results or self._messages)

    def add_result(self, text: str) -> None:
        for escapes in (True, False):
            self._results[json.dumps(text, ensure_ascii=escapes)] = text

    def add_message(self, text: str) -> None:
        self._messages.add(text)

    def __call__(self, text: str) -> str:
        if text in self._results or text in self._messages:
            return self._results.get(text, text)
        return next((said for said in self._messages if _is_wrapped_twice(said, text)), text)


def _is_wrapped_twice(said: str, text: str) -> bool:
    if not _SHORTEST_TEMPLATE <= len(text) - len(said) < len(said):
        return False
    before, found, after = text.partition(said)
    return bool(found) and said.startswith(before) and said.endswith(after)
