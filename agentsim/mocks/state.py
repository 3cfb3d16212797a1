"""The state that tools keep, and the changes to it that the log holds."""

import inspect
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentsim.errors import UsageError
from agentsim.log.values import NotPlainError, canonical, capture, copy_plain


@dataclass(frozen=True)
class ToolContext:
    """Given to a tool or mock that has a parameter of this type, which the model never sees.

    `state` is JSON data that lasts for the whole simulator and is restored by a fork or rewind.
    """

    state: dict[str, Any] = field(default_factory=dict)


def wants_context(parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        return ToolContext.__name__ in re.findall(r"\w+", annotation)
    return annotation is ToolContext or ToolContext in typing.get_args(annotation)


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # some built-ins have no signature
        return []


def changes_between(before: Mapping[str, Any], after: dict[str, Any]) -> dict[str, Any] | None:
    try:
        after = copy_plain(after)
    except NotPlainError:
        raise UsageError(
            "A tool's state must be JSON data: text, finite numbers, lists, and dicts with "
            "text keys. This call's changes were not kept."
        ) from None
    changed = {
        k: v for k, v in after.items() if k not in before or canonical(before[k]) != canonical(v)
    }
    removed = [key for key in before if key not in after]
    return {"set": changed, "removed": removed} if changed or removed else None


def apply_changes(state: dict[str, Any], changes: Mapping[str, Any]) -> None:
    state.update(capture(changes.get("set", {})))
    for key in changes.get("removed", ()):
        state.pop(key, None)
