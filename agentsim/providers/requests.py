"""Reading a request for the log. A program may send anything, and a saved run has to open again.

Each function raises one of `MALFORMED` on what the log has no place for.
"""

from collections.abc import Sequence
from typing import Any

from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply
from agentsim.log.values import as_text
from agentsim.providers.codec import Codec, Data, Sent


def read_request(codec: Codec, url: str, body: Data) -> Sent:
    sent = codec.sent(url, body)
    _expect(list | tuple, sent.items)
    model = None if sent.model is None else as_text(sent.model)
    return sent._replace(model=model, instructions=as_text(sent.instructions))


def read_entries(codec: Codec, items: Sequence[Any]) -> list[Entry]:
    entries = list(codec.entries(items))
    for entry in entries:
        check_entry(entry)
    return entries


def read_tools(codec: Codec, declared: Sequence[Any]) -> list[ToolSpec | str]:
    tools = list(codec.tools(declared))
    for tool in tools:
        if isinstance(tool, ToolSpec):
            _expect(str, tool.name, tool.description)
            _expect(dict, tool.parameters)
    return tools


def check_entry(entry: Entry) -> None:
    """Check that its role, names and ids are text."""
    if isinstance(entry, Said):
        _expect(str, entry.role)
    elif isinstance(entry, Output):
        _expect(str, entry.tool)
        _expect(str | None, entry.call_id)
    elif isinstance(entry, Reply):
        _expect(str, *(call.name for call in entry.calls))
        _expect(str | None, *(call.id for call in entry.calls))
    else:
        _expect(str | None, *map(entry.get, ("role", "name", "tool_call_id")))
        for call in entry.get("tool_calls") or ():
            _expect(str | None, call.get("id"))
            _expect(str, (call.get("function") or call["custom"])["name"])


def _expect(kind: Any, *values: object) -> None:
    for value in values:
        if not isinstance(value, kind):
            raise TypeError(f"Expected {kind}, not {type(value).__name__}.")
