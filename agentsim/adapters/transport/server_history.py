"""Conversations that a provider's server keeps, of which each request has only the newest part.

We keep them too: to show all that the model reads, and to send it all when the server's will not
do. That is so after a reply that we wrote, and when a fork has changed text among it.
"""

from typing import Any, NamedTuple

from agentsim.adapters.transport.server_conversations import ServerConversations
from agentsim.engine.changes import Override
from agentsim.providers.codec import Codec, Data, Sent, opens_with_instructions
from agentsim.providers.requests import read_request


class KeptTurn(NamedTuple):
    before: "KeptTurn | None"
    body: Data
    items: list[Any]
    """What the request added, and then the reply."""
    instructions: str | None
    """Those that a fork had given the request."""
    can_be_named: bool
    """Whether the server has this very reply, and would go on from it."""


class ServerHistory:
    def __init__(self, named: ServerConversations) -> None:
        self._named = named
        self._turns: dict[object, KeptTurn] = {}

    def add(
        self, codec: Codec, body: Data, whole: Data, instructions: str | None, source: str
    ) -> None:
        """Note a reply. Its `source` is "live", "logged" or "ours"."""
        self._named.note_reply(codec, body, whole, source)
        if codec.is_kept(body) and isinstance(key := whole.get("id"), str):
            items = [*codec.sent("", body).items, *codec.items_of_reply(whole, source != "ours")]
            # The run that a logged reply comes from has gone on from it, or is yet to.
            can_be_named = source == "live" or (source == "logged" and not codec.continues_once)
            before = self._turns.get(codec.previous_id(body))
            self._turns[key] = KeptTurn(before, body, items, instructions, can_be_named)

    def forget(self, key: object) -> None:
        self._turns.pop(key, None)

    def as_the_model_reads(self, codec: Codec, url: str, body: Data, sent: Sent) -> Sent:
        if not (turns := self._before(codec, body)):
            return sent
        earlier = [item for turn in turns for item in turn.items]
        whole = read_request(codec, url, codec.starting_from(turns[0].body, [], body))
        return whole._replace(items=[*earlier, *sent.items], settings=sent.settings)

    def for_the_server(
        self, codec: Codec, body: Data, override: Override
    ) -> tuple[Data, str | None]:
        """Return a body that the server can go on from, and the instructions still to put in it."""
        body, instructions = self._named.for_the_server(codec, body), override.instructions
        if not (turns := self._before(codec, body)):
            return body, instructions
        from_the_start = codec.starting_from(turns[0].body, turns[0].items, body)
        keeps_instructions = _has_instructions(codec, from_the_start) and not _has_instructions(
            codec, body
        )
        is_edited = override.message_edit or (override.tool_edit and codec.continues_once)
        lacking: list[KeptTurn] = []
        for turn in reversed(turns):
            is_outdated = turn.instructions != instructions and (
                keeps_instructions or codec.continues_once
            )
            if turn.can_be_named and not (is_outdated or is_edited):
                instructions = None if keeps_instructions or codec.continues_once else instructions
                break
            lacking.insert(0, turn)
        if lacking:
            earlier = [item for turn in lacking for item in turn.items]
            body = codec.starting_from(lacking[0].body, earlier, body)
        return body, instructions

    def _before(self, codec: Codec, body: Data) -> list[KeptTurn]:
        turns, turn = [], self._turns.get(codec.previous_id(body))
        while turn is not None:
            turns.append(turn)
            turn = turn.before
        return turns[::-1]


def _has_instructions(codec: Codec, body: Data) -> bool:
    sent = codec.sent("", body)
    return bool(sent.instructions) or opens_with_instructions(sent.items)
