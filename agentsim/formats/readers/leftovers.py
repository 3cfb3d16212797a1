"""Telling whether what no reader takes has tool calls in it, so that they are not lost unsaid."""

from collections.abc import Iterator
from typing import Any

from agentsim.formats.builder import RunBuilder
from agentsim.formats.nodes import Node

_NAMES = ("name", "tool", "tool_name", "toolName", "function", "function_name")
_ARGUMENTS = ("arguments", "args", "input", "tool_input", "toolInput")


def tools_called_in(value: Any) -> Iterator[str]:
    """The name in everything that looks like a call, at any depth."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting += item
        elif isinstance(item, dict):
            name = next((item[key] for key in _NAMES if isinstance(item.get(key), str)), None)
            if name and not item.keys().isdisjoint(_ARGUMENTS):
                yield name
            else:
                waiting += item.values()


def lose_calls_in(message: Node, run: RunBuilder, *read: str) -> None:
    for key, value in message.fields(*read).items():
        for _ in tools_called_in(value):
            run.lose(f"tool calls in the unknown field {key!r}", message)
