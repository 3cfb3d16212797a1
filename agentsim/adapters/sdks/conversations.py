"""Telling apart the conversations that a program keeps, from its requests alone."""

import asyncio
import itertools
import threading
from collections.abc import Sequence
from typing import Any

from agentsim.formats.wires.responses import items_in
from agentsim.formats.wires.wire import Data, Sent, without
from agentsim.log.copier import Copier
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.portal import running_loop

_PREVIOUS = "previous_response_id"


class SDKConversation:
    """A list of messages that a program keeps. Once it has ended, the next takes its place."""

    def __init__(self) -> None:
        self.path = ""
        """The path of the thread or task that began it."""
        self.last_path = ""
        self.last_worker: object = None
        self.scope = object()
        """Its calls are counted together by the repeat rules."""
        self.is_asking = False
        self.items: Sequence[Any] = ()
        self.reply_id: object = None
        self.copier = Copier()
        self.declared: Any = None
        self.specs: tuple[Any, ...] = ()

    def shared_items(self, sent: Sent) -> int:
        pairs = zip(self.items, sent.items, strict=False)
        return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))

    def is_continued_by(self, sent: Sent) -> bool:
        if self.reply_id is not None and sent.settings.get(_PREVIOUS) == self.reply_id:
            return True
        if not 0 < (known := len(self.items)) < len(sent.items):
            return False
        return [sent.items[0], sent.items[known - 1]] == [self.items[0], self.items[-1]]


class Conversations:
    """The conversations of one agent. They last from turn to turn."""

    def __init__(self) -> None:
        self._all: list[SDKConversation] = []
        self._unknown: dict[str, tuple[str | None, list[Any]]] = {}

    def find(self, gate: Invocation, sent: Sent, worker: object) -> SDKConversation:
        """Return the conversation that a request goes on with, or begins."""
        free, path = [each for each in self._all if not each.is_asking], gate.path
        continued = [each for each in free if each.is_continued_by(sent)]
        own = [each for each in free if each.last_path == path]
        # Its earlier messages may have been edited, or each request may have a thread of its own.
        edited = (c for c in free if len(c.items) < len(sent.items) and c.shared_items(sent))
        found = max(continued, key=lambda c: (len(c.items), c.last_path == path), default=None)
        found = found or max(own or edited, key=lambda c: c.shared_items(sent), default=None)
        if found is None:
            found = self._begun(gate, free, worker)
        elif not (continued or gate.announced(found.path) or len(sent.items) > len(found.items)):
            # A request that builds neither on the last one nor on its calls begins another run.
            found.scope = object() if found.shared_items(sent) < 2 else found.scope
        gate.count_repeats_in(found.scope, found.path)
        found.items, found.last_path, found.last_worker = list(sent.items), path, worker
        return found

    def _begun(
        self, gate: Invocation, free: list[SDKConversation], worker: object
    ) -> SDKConversation:
        left = (c for c in free if c.last_worker is worker or _has_ended(c.last_worker))
        if (begun := next((c for c in left if not gate.announced(c.path)), None)) is None:
            self._all.append(begun := SDKConversation())
        taken = {each.path for each in self._all if each is not begun}
        numbered = (f"{gate.path}/#{n}".lstrip("/") for n in itertools.count(2))
        begun.path = next(p for p in itertools.chain([gate.path], numbered) if p not in taken)
        begun.scope = object()
        return begun

    # A server that keeps the conversation has no reply that was written or edited by hand.

    def note_unknown(self, body: Data, whole: Data) -> None:
        sent = self.for_the_server(body)
        self._unknown[whole["id"]] = sent.get(_PREVIOUS), [*items_in(sent), *whole["output"]]

    def for_the_server(self, body: Data) -> Data:
        if body.get(_PREVIOUS) not in self._unknown:
            return body
        previous, items = self._unknown[body[_PREVIOUS]]
        # An id would have the server look for the item among its own.
        items = [item if item.get("type") == "reasoning" else without(item, "id") for item in items]
        known = {_PREVIOUS: previous} if previous else {}
        return without(body, _PREVIOUS) | known | {"input": [*items, *items_in(body)]}


def _has_ended(worker: object) -> bool:
    if isinstance(worker, threading.Thread):
        return not worker.is_alive()
    return isinstance(worker, asyncio.Task) and worker.done()


def current_worker() -> object:
    """Return the running task, or else the running thread."""
    return (running_loop() and asyncio.current_task()) or threading.current_thread()
