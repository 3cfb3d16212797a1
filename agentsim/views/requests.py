"""What a model call was sent: as it was kept, or else as near as the log can tell."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from agentsim.errors import UsageError
from agentsim.log.chat import Chat
from agentsim.log.events import Event
from agentsim.log.rebuilding import rebuilt_requests
from agentsim.log.requests import requests_of
from agentsim.log.tree import Tree


def as_step(step: Any) -> int:
    try:
        return operator.index(getattr(step, "step", step))
    except TypeError:
        raise UsageError(f"Expected a step of the timeline, not {step!r:.60}.") from None


def request_at(events: Sequence[Event], metadata: Mapping[str, Any], step: Any) -> Chat:
    step = as_step(step)
    if (kept := requests_of(events).get(step)) is not None:
        return kept.chat()
    tree = Tree(events)
    if step in tree.models:
        return rebuilt_requests(tree, instructions_of(metadata))[step].chat()
    asked_at = tree.tools[step].request.model_step if step in tree.tools else None
    hint = f"The one that asked for it is step {asked_at}" if asked_at else "See model_calls"
    raise UsageError(f"Step {step} is no model call of this run. {hint}.")


def instructions_of(metadata: Mapping[str, Any]) -> str:
    instructions = metadata.get("instructions")
    return instructions if isinstance(instructions, str) else ""
