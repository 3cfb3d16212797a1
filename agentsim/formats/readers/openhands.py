"""OpenHands events: the application's actions and observations, or those of its agent SDK."""

import re
from collections.abc import Iterator

from agentsim.formats.builder import RunBuilder
from agentsim.formats.nodes import Node
from agentsim.formats.readers import openhands_app, openhands_sdk
from agentsim.formats.sources import Beside

NAME = "openhands"
_LISTS = ("history", "events", "trajectory", "items")
_EVENT_FILE = re.compile(r"(?:\./)?(?:event-)?(\d{1,12})(?:-[\da-fA-F-]+)?(?:\.json)?")


def recognises(node: Node) -> bool:
    return any(openhands_app.is_event(e) or openhands_sdk.is_event(e) for e in _events(node))


def _events(node: Node) -> Iterator[Node]:
    for item in node.listing(*_LISTS) or [node]:
        # Early evaluations list pairs of an action and its observation.
        is_pair = isinstance(item.value, list) and len(item.value) == 2
        yield from item if is_pair else [item]


def read(node: Node, beside: Beside) -> Iterator[RunBuilder]:
    events = list(_events(node))
    run = RunBuilder(node, {} if events[0] is node else node.fields(*_LISTS, "metadata"))
    if events[0] is node:
        events = _with_those_beside(node, run, beside)
    is_sdk = any(map(openhands_sdk.is_event, events))
    (openhands_sdk if is_sdk else openhands_app).add_events(events, run)
    yield run


def _with_those_beside(event: Node, run: RunBuilder, beside: Beside) -> list[Node]:
    """A conversation is stored as a folder with a numbered file for each event."""
    if (own := _EVENT_FILE.fullmatch(beside.stem)) is None:
        run.lose("the rest of the conversation, as this is a single event: load its folder")
        return [event]
    numbered = [(int(own[1]), event)]
    for name in beside.names(".", "*.json"):
        if (other := _EVENT_FILE.fullmatch(name)) and (found := beside.open(name, run)):
            numbered.append((int(other[1]), found))
    return [event for _, event in sorted(numbered, key=lambda pair: pair[0])]
