"""Telling apart the roles in which a program asks a model, such as an agent and its checker."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from agentsim.engine.targets import Role
from agentsim.log.values import as_text
from agentsim.providers.codec import Sent, content_of, opens_with_instructions

_REMEMBERED = 256


def carries_on(items: Sequence[Any], size: int, first: Any, last: Any) -> bool:
    """Return whether `items` add to a conversation of that size, with that first and last item."""
    return size < len(items) and (items[0], items[size - 1]) == (first, last)


class Roles:
    """A request keeps the role of one with the same instructions, or of one that it carries on."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._by_instructions: dict[str, Role] = {}
        self._latest: dict[Role, deque[tuple[int, Any, Any]]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )
        """Each role's latest conversations: their lengths, and first and last items."""

    def find(self, sent: Sent) -> Role:
        instructions, items = sent.instructions, sent.items
        if opens_with_instructions(items):
            instructions, items = (
                instructions or as_text(content_of(items[0].get("content"))),
                items[1:],
            )
        known = self._by_instructions.get(instructions)
        roles = [known] if known else list(self._latest)
        role = next((each for each in roles if self._take_earlier(each, items)), known)
        role = self._by_instructions[instructions] = role or Role(self._names)
        if items:
            self._latest[role].append((len(items), items[0], items[-1]))
        return role

    def _take_earlier(self, role: Role, items: Sequence[Any]) -> bool:
        """Return whether `items` carry on one of the role's conversations, and take its place."""
        conversations = self._latest[role]
        for index in reversed(range(len(conversations) if len(items) > 1 else 0)):
            if carries_on(items, *conversations[index]):
                del conversations[index]
                return True
        return False
