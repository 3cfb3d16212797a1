"""Finds tool calls in the data that no reader takes, so that their loss is reported."""

from collections.abc import Iterator
from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder

_NAMES = ("name", "tool", "tool_name", "toolName", "function", "function_name")
_ARGUMENTS = ("arguments", "args", "input", "tool_input", "toolInput")


def tools_called_in(value: Any) -> Iterator[str]:
    """Yield the tool's name from everything that looks like a call, at any depth."""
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
