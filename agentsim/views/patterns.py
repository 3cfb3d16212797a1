"""What an assertion looks for in an event."""

from collections.abc import Callable, Mapping
from typing import Any

from agentsim.errors import UsageError
from agentsim.log.events import SYSTEM, USER, Event, Kind
from agentsim.log.names import name_of, names_tool
from agentsim.log.values import as_text, capture, shorten

ANY: Any = ...


def _equal(actual: Any, wanted: Any) -> bool:
    """Compare JSON data like `==`, except that True is not 1."""
    if isinstance(actual, dict) and isinstance(wanted, dict):
        return actual.keys() == wanted.keys() and all(_equal(actual[k], wanted[k]) for k in actual)
    if isinstance(actual, list) and isinstance(wanted, list):
        return len(actual) == len(wanted) and all(map(_equal, actual, wanted))
    return isinstance(actual, bool) == isinstance(wanted, bool) and bool(actual == wanted)


def _satisfies(actual: Any, wanted: Any) -> bool:
    return bool(wanted(actual)) if callable(wanted) else _equal(actual, capture(wanted))


def _has_arguments(event: Event, wanted: Mapping[str, Any]) -> bool:
    actual = event.arguments
    return isinstance(actual, dict) and all(
        name in actual and _satisfies(actual[name], value) for name, value in wanted.items()
    )


def text_of(event: Event) -> str:
    if event.kind == "function_call_output":
        return as_text(event.output)
    return as_text(event.arguments) if event.kind == "function_call" else event.text or ""


_CONDITIONS: dict[str, Callable[[Event, Any], bool]] = {
    "name": lambda event, name: names_tool(name, event.agent, event.tool),
    "agent": lambda event, agent: event.agent == agent,
    "to": lambda event, agent: event.to_agent == agent,
    "arguments": _has_arguments,
    "output": lambda event, output: _satisfies(event.output, output),
    "is_error": lambda event, is_error: event.is_error == is_error,
    "source": lambda event, source: event.source == source,
    "role": lambda e, role: role == (e.agent if e.agent in (USER, SYSTEM) else "assistant"),
    "contains": lambda event, text: text in text_of(event),
    "level": lambda event, level: event.repeat_level == level,
}
_FILTERS: dict[Kind, tuple[str, ...]] = {
    "message": ("contains", "role", "agent"),
    "function_call": ("name", "arguments", "agent"),
    "function_call_output": ("name", "output", "contains", "is_error", "source", "agent"),
    "agent_handoff": ("to", "agent"),
    "repeat_detected": ("name", "level", "agent"),
    "error": ("contains", "agent"),
}


class Pattern:
    """An event of one kind that meets some filters. None means any; for `output`, ANY does."""

    def __init__(self, kind: Kind, **filters: Any) -> None:
        if kind not in _FILTERS:
            raise UsageError(f"{kind!r} is no kind of event. The kinds are: {', '.join(_FILTERS)}.")
        if unknown := filters.keys() - _FILTERS[kind]:
            raise UsageError(
                f"A {kind} has no {min(unknown)!r} to check. It has: {', '.join(_FILTERS[kind])}."
            )
        self.kind = kind
        self._filters = {
            key: name_of(value) if key in ("name", "agent", "to") else value
            for key, value in filters.items()
            if value is not (ANY if key == "output" else None)
        }
        if not isinstance(self._filters.get("arguments", {}), Mapping):
            raise UsageError("arguments must be a dict of the arguments to check.")

    def matches(self, event: Event) -> bool:
        return event.kind == self.kind and all(
            _CONDITIONS[key](event, value) for key, value in self._filters.items()
        )

    def is_near(self, event: Event) -> bool:
        """Return whether a failure should point at `event` as what came instead."""
        return event.kind == self.kind and self._filters.get("name", event.tool) == event.tool

    def __str__(self) -> str:
        details = ", ".join(f"{k}={shorten(repr(v), 200)}" for k, v in self._filters.items())
        return f"{self.kind}({details})" if details else self.kind
