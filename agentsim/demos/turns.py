"""What the demo models read from a chat. They keep no state, so forks and runs can share them."""

import json
import re
from dataclasses import dataclass
from typing import Any

from agentsim.log.chat import Chat


@dataclass(frozen=True)
class Result:
    """What a tool returned. A mock can return anything, so fields are read with `get`."""

    tool: str
    text: str

    def get(self, field: str) -> Any:
        """A field of a JSON object; None for an error, a warning or any other output."""
        try:
            value = json.loads(self.text)
        except (ValueError, RecursionError):
            return None
        return value.get(field) if isinstance(value, dict) else None


class Turn:
    """The user's latest message, and the tool results since."""

    def __init__(self, chat: Chat) -> None:
        self.request = ""
        self.results: list[Result] = []
        for message in reversed(chat.messages):
            if message["role"] == "user":
                self.request = message["content"]
                break
            if message["role"] == "tool":
                self.results.append(Result(message["name"], message["content"]))
        self.results.reverse()

    def results_of(self, tool: str) -> list[Result]:
        return [result for result in self.results if result.tool == tool]

    def latest(self, tool: str) -> Result | None:
        return next(reversed(self.results_of(tool)), None)


def last_mention(chat: Chat, pattern: str) -> str | None:
    """The first match in the latest user message that has one, so that "try again" works."""
    for message in reversed(chat.messages):
        if message["role"] == "user" and (found := re.search(pattern, message["content"], re.I)):
            return found.group()
    return None
