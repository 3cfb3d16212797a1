"""Small parts of putting a framework's requests and replies in our terms."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import capture

Offered = tuple[str, str | None, Any]
"""A tool's name, description and schema."""


class Prompt(NamedTuple):
    """A framework's history. The fields are as for `Copier.update`."""

    instructions: str
    items: Sequence[Any]
    mark: Callable[[Any], Any] | None
    read: Callable[[Sequence[Any]], Iterable[Entry]]
    nested: Sequence[str] = ()


def said(role: str, content: Any) -> Said:
    return Said(role, capture(content))


def output(call_id: str | None, tool: str, value: Any, is_error: bool) -> Output:
    return Output(call_id, tool, capture(value), is_error)


def copied(calls: Iterable[ToolCall]) -> list[ToolCall]:
    return [ToolCall(call.name, capture(call.arguments), call.id) for call in calls]


def outputs_in(
    history: Iterable[Entry], calls: Iterable[ToolCall]
) -> list[tuple[ToolCall, Output]]:
    """Return each of `calls` that a history has an answer to, with that answer."""
    outputs: list[Output] = []
    calls = list(calls)
    ids = {call.id for call in calls}
    for entry in history:
        if isinstance(entry, dict) and entry.get("role") == "tool":
            entry = Output(entry.get("tool_call_id"), "", entry.get("content"), False)
        if isinstance(entry, Output):
            outputs.append(entry)
        elif isinstance(entry, dict) and entry.get("tool_calls"):
            outputs = []
        elif isinstance(entry, Reply) and any(c.id is None or c.id in ids for c in entry.calls):
            outputs = []  # An id may be used again.
    found = []
    for call in calls:
        named = [output for output in outputs if output.tool in (call.name, "")]
        # Some frameworks and providers keep no ids in what the model sees.
        own = [o for o in named if o.call_id == call.id] or [o for o in named if not o.call_id]
        if own:
            found.append((call, answer := own[-1] if own[0].call_id else own[0]))
            outputs = [output for output in outputs if output is not answer]
    return found


def settings_in(options: Mapping[str, Any], but: Iterable[str]) -> dict[str, Any]:
    return {
        name: _schema_of(value) if isinstance(value, type) else value
        for name, value in options.items()
        if value is not None and name not in but
    }


@functools.lru_cache(maxsize=256)
def _schema_of(kind: Any) -> Any:
    return kind.model_json_schema() if hasattr(kind, "model_json_schema") else kind.__name__
