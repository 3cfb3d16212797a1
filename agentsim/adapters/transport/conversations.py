"""Telling apart the conversations that a program keeps, from its requests alone."""

import itertools
from collections.abc import Sequence
from typing import Any

from agentsim.adapters.transport.roles import Roles, carries_on
from agentsim.adapters.transport.server_conversations import conversations_of
from agentsim.adapters.transport.server_history import ServerHistory
from agentsim.hooks.sdk_calls import has_ended
from agentsim.log.values import shared_start
from agentsim.providers.codec import Sent
from agentsim.runtime.invocation import Invocation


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

    def shared_items(self, sent: Sent) -> int:
        return shared_start(self.items, sent.items)

    def is_continued_by(self, sent: Sent) -> bool:
        known = self.items
        return bool(known) and carries_on(sent.items, len(known), known[0], known[-1])


class Conversations:
    """The conversations of one agent. They last from turn to turn."""

    def __init__(self, gate: Invocation) -> None:
        self._all: list[SDKConversation] = []
        self.roles, self.on_servers = Roles(), ServerHistory(conversations_of(gate))

    def find(
        self, gate: Invocation, sent: Sent, worker: object, names_a_reply: bool
    ) -> SDKConversation:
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
        if found in continued and not names_a_reply:  # The program keeps the history itself.
            self.on_servers.forget(found.reply_id)
        gate.count_repeats_in(found.scope, found.path)
        found.items, found.last_path, found.last_worker = sent.items, path, worker
        return found

    def _begun(
        self, gate: Invocation, free: list[SDKConversation], worker: object
    ) -> SDKConversation:
        left = (c for c in free if c.last_worker is worker or has_ended(c.last_worker))
        if (begun := next((c for c in left if not gate.announced(c.path)), None)) is None:
            self._all.append(begun := SDKConversation())
        taken = {each.path for each in self._all if each is not begun}
        numbered = (f"{gate.path}/#{n}".lstrip("/") for n in itertools.count(2))
        begun.path = next(p for p in itertools.chain([gate.path], numbered) if p not in taken)
        begun.scope = object()
        return begun
