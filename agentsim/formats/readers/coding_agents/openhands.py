"""OpenHands events: the application's actions and observations, or those of its agent SDK."""

import re
from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.coding_agents import openhands_app, openhands_sdk
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles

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


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    events = list(_events(node))
    run = RunBuilder(node, {} if events[0] is node else node.fields(*_LISTS, "metadata"))
    if events[0] is node:
        events = _with_sibling_events(node, run, siblings)
    is_sdk = any(map(openhands_sdk.is_event, events))
    (openhands_sdk if is_sdk else openhands_app).add_events(events, run)
    yield run


def _with_sibling_events(event: Node, run: RunBuilder, siblings: SiblingFiles) -> list[Node]:
    """Return all events of the conversation, which is a folder with a numbered file for each."""
    if (own := _EVENT_FILE.fullmatch(siblings.stem)) is None:
        run.lose("the rest of the conversation, as this is a single event: load its folder")
        return [event]
    numbered = [(int(own[1]), event)]
    for name in siblings.names(".", "*.json"):
        if (other := _EVENT_FILE.fullmatch(name)) and (found := siblings.open(name, run)):
            numbered.append((int(other[1]), found))
    return [event for _, event in sorted(numbered, key=lambda pair: pair[0])]
