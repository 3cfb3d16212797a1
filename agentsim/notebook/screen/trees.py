"""JSON data cut to a size that a page can hold, with its secrets hidden before the cut.

A node is `{"text", "type"}` or `{"items": [[key, node], ...], "type", "size"}`, with `more` for the
characters or items that were left out. Numbers go as text, as JavaScript would round long ones.
"""

import json
from itertools import islice
from typing import Any

from agentsim.log.values import shorten
from agentsim.notebook.screen.patches import Data
from agentsim.secrets import hide, hide_start

_NODE_COST = 20
_DEEPEST = 30


def clip(text: str, limit: int) -> str:
    text = hide_start(text, limit + 1)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def preview(data: Any, limit: int) -> str:
    """Shorten `data` to `limit` characters, at a cost that does not grow with its size."""
    return shorten(_start_of(data, limit, [limit]), limit)


def _start_of(data: Any, limit: int, nodes_left: list[int]) -> Any:
    nodes_left[0] -= 1
    if isinstance(data, str):
        return hide_start(data, limit + 1)
    if nodes_left[0] < 0:
        return None  # Each node so far took a character, so this one is beyond the limit.
    if isinstance(data, list):
        return [_start_of(item, limit, nodes_left) for item in data[: nodes_left[0] + 1]]
    if isinstance(data, dict):
        items = islice(data.items(), nodes_left[0] + 1)
        return {
            hide_start(key, limit + 1): _start_of(item, limit, nodes_left) for key, item in items
        }
    return data


class SizeBudget:
    """Turns values into nodes until about `characters` have been spent on them."""

    def __init__(self, characters: int) -> None:
        self._left = characters
        self.exceeded = False

    def node(self, data: Any, depth: int = 0) -> Data:
        return self._node(hide(data), depth)

    def _node(self, data: Any, depth: int) -> Data:
        self._left -= _NODE_COST
        if isinstance(data, str):
            # Half at most, so that one long text leaves room for what follows it.
            shown = data[: max(self._left // 2 if depth else self._left, 200)]
            self._left -= len(shown)
            return {"type": "text", "text": shown} | self._more(len(data) - len(shown))
        if not isinstance(data, dict | list):
            return {"type": "literal", "text": json.dumps(data)}
        items = []
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            if self._left <= 0 or depth >= _DEEPEST:
                break
            label = clip(str(key), 200)
            self._left -= len(label)
            items.append([label, self._node(item, depth + 1)])
        kind = "object" if isinstance(data, dict) else "list"
        return {"type": kind, "size": len(data), "items": items} | self._more(
            len(data) - len(items)
        )

    def _more(self, left_out: int) -> Data:
        self.exceeded |= left_out > 0
        return {"more": left_out} if left_out else {}
