"""The guard's own rule: the same call, several times in a row."""

from collections.abc import Mapping, Sequence
from typing import Any

from agentsim.log.events import Event
from agentsim.log.requests import Request
from agentsim.log.values import canonical

CONSECUTIVE = "consecutive"


def call_key(tool: str, arguments: Any, ignore: Sequence[str]) -> tuple[str, str]:
    """Return a key that is equal for calls that count as the same."""
    if not isinstance(arguments, dict):
        return tool, f"text:{arguments}"
    counted = {name: value for name, value in arguments.items() if name not in ignore}
    return tool, canonical(counted or arguments)


def required_by_schema(requests: Mapping[int, Request], call: Event) -> list[str] | None:
    """Return the arguments that the model was told the tool requires, or None if not known."""
    request = requests.get(call.model_step or 0)
    for tool in request.tools if request else ():
        if tool.name == call.tool and isinstance(tool.parameters, dict):
            required = tool.parameters.get("required")
            return required if isinstance(required, list) else []
    return None


class Streak:
    """The latest run of identical calls in one agent invocation."""

    def __init__(self, key: tuple[str, str], step: int, arguments: Any) -> None:
        self.key = key
        self.count = 1
        self.first_step = step
        self._first_arguments = arguments
        self._varied: tuple[str, ...] = ()

    def extend(self, arguments: Any, ignore: Sequence[str]) -> None:
        self.count += 1
        if isinstance(arguments, dict):
            first = self._first_arguments
            self._varied = tuple(
                name
                for name in ignore
                if name in self._varied or arguments.get(name) != first.get(name)
            )

    def explain(self) -> str:
        why = f"{self.key[0]} was called {self.count} times in a row with the same arguments"
        if self._varied:
            why += f" (the ignored field {', '.join(map(repr, self._varied))} differed)"
        return why + "."
