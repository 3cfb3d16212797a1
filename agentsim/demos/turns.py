"""What the demo models read from a chat. They keep no state, so forks and runs can share them."""

import json
import re
from dataclasses import dataclass
from typing import Any

from agentsim.log.chat import Chat
from agentsim.log.events import Event
from agentsim.recording import Readable


@dataclass(frozen=True)
class ToolResult:
    """What a tool returned. A mock can return anything, so fields are read with `get`."""

    tool: str
    text: str

    def get(self, field: str) -> Any:
        """Return a field of a JSON object, or None for an error, a warning or other output."""
        try:
            value = json.loads(self.text)
        except (ValueError, RecursionError):
            return None
        return value.get(field) if isinstance(value, dict) else None


class LatestTurn:
    """The user's latest message, and the tool results since."""

    def __init__(self, chat: Chat) -> None:
        self.request = ""
        self.results: list[ToolResult] = []
        for message in reversed(chat.messages):
            if message["role"] == "user":
                self.request = message["content"]
                break
            if message["role"] == "tool":
                self.results.append(ToolResult(message["name"], message["content"]))
        self.results.reverse()

    def results_of(self, tool: str) -> list[ToolResult]:
        return [result for result in self.results if result.tool == tool]

    def latest(self, tool: str) -> ToolResult | None:
        return next(reversed(self.results_of(tool)), None)


def last_mention(chat: Chat, pattern: str) -> str | None:
    """Return the first match in the user's latest message, skipping any "try again"."""
    for text in (m["content"] for m in reversed(chat.messages) if m["role"] == "user"):
        if found := re.search(pattern, text, re.I):
            return found.group()
        if not re.fullmatch(r"\W*(please\W+)?(try again|again|retry)(\W+please)?\W*", text, re.I):
            break
    return None


def reply_says(run: Readable, pattern: str) -> bool:
    last = run.events[-1]
    return last.kind == "message" and re.search(pattern, last.text or "") is not None


def calls_to(run: Readable, tool: str) -> list[Event]:
    return [e for e in run.events if e.kind == "function_call" and e.tool == tool]


def went_through(run: Readable, call: Event) -> bool:
    """Return whether a tool call has an output that is no error."""
    outputs = (e for e in run.events if e.kind == "function_call_output" and e.step == call.step)
    return any(not output.is_error for output in outputs)
