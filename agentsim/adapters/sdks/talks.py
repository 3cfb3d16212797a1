"""Telling apart the conversations that a program keeps, from its requests alone."""

import asyncio
import itertools
import threading
from collections.abc import Sequence
from typing import Any

from agentsim.engine.branch import Branch
from agentsim.formats.wires.responses import items_in
from agentsim.formats.wires.wire import Data, Sent, without

_PREVIOUS = "previous_response_id"


class Talk:
    """One conversation. Its strand is taken over by the next once it has ended."""

    def __init__(self, name: str, alone: bool) -> None:
        self.name, self.alone = name, alone
        self.items: Sequence[Any] = ()
        self.reply_id: object = None
        self.worker: object = None
        self.scope = object()
        self.declared: Any = None
        self.specs: tuple[Any, ...] = ()

    def shares(self, sent: Sent) -> int:
        """How sure it is that `sent` goes on from here; 0 if there is no sign of that."""
        if self.reply_id is not None and sent.settings.get(_PREVIOUS) == self.reply_id:
            return len(self.items) + 1
        if 0 < (known := len(self.items)) < len(sent.items):
            ends = [sent.items[0], sent.items[known - 1]]
            if ends == [self.items[0], self.items[-1]]:
                return known
        pairs = zip(self.items, sent.items, strict=False)
        return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


class Talks:
    """Those of one place. They last from turn to turn."""

    def __init__(self) -> None:
        self._all: list[Talk] = []
        self._unknown: dict[str, tuple[str | None, list[Any]]] = {}

    def find(self, branch: Branch, sent: Sent, worker: object, alone: bool) -> tuple[Talk, Branch]:
        free = [talk for talk in self._all if not branch.side(talk.name).open_calls]
        scores = {talk: talk.shares(sent) for talk in free}
        talk = max(free, key=lambda t: (scores[t], t.worker is worker), default=None)
        if talk is None or not scores[talk]:
            talk = self._taken_over(branch, free, worker) or self._new(alone)
        side = branch.side(talk.name)
        # A request that does not build on the last one, or on its calls, begins another run.
        if not side.batch.calls and len(sent.items) <= len(talk.items) and scores.get(talk, 0) < 2:
            talk.scope = object()
        talk.items, talk.worker = list(sent.items), worker
        side.scope, side.places = talk.scope, side.places._replace(alone=talk.alone)
        return talk, side

    def _taken_over(self, branch: Branch, free: list[Talk], worker: object) -> Talk | None:
        own = (talk for talk in free if talk.worker is worker)
        left = (t for t in free if _has_ended(t.worker) and not branch.side(t.name).batch.calls)
        return next(itertools.chain(own, left), None)

    def _new(self, alone: bool) -> Talk:
        self._all.append(Talk(f"~{len(self._all)}" if self._all else "", alone))
        return self._all[-1]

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
