"""OpenAI's `conversation` objects. A server keeps one, and each request that names it adds to it.

A fork has its parent's id, so it would read the parent's later turns and write into them. Where we
know all of a conversation, it is sent whole instead. Where we do not, the request is refused.
"""

import re
from dataclasses import dataclass
from typing import Any

from agentsim.errors import UsageError
from agentsim.hooks.messages import Request
from agentsim.log.values import parse_or_text
from agentsim.providers.codec import Codec, Data, path_of, without
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.watch import has_a_past, is_playing_back

_ADDRESS = re.compile(r"/conversations(?:/(conv_[^/]+)(/items)?(/[^/]+)?)?$")


@dataclass
class _Kept:
    items: list[Any] | None
    """All that it holds for this run, if that is known."""
    is_the_servers: bool
    """Whether the server's own holds just the same."""


class ServerConversations:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._kept: dict[object, _Kept] = {}

    def note_request(self, request: Request, response_body: bytes) -> None:
        """Follow a request that is no model call, live or played back."""
        if request.method == "GET" or not (found := _ADDRESS.search(path_of(request.url))):
            return
        items, answer = _data(request.body).get("items") or [], _data(response_body)
        if found[1] is None and answer.get("object") == "conversation":
            is_live = not is_playing_back(self._invocation)
            self._kept[str(answer.get("id"))] = _Kept(list(items), is_live)
        elif found[2] and (kept := self._kept.get(found[1])) and kept.items is not None:
            kept.items = [*kept.items, *items] if request.method == "POST" else None

    def note_reply(self, codec: Codec, body: Data, whole: Data, source: str) -> None:
        if (kept := self._kept.get(_id_in(body))) is not None:
            kept.is_the_servers &= source == "live"
            if kept.items is not None:
                kept.items += codec.sent("", body).items
                kept.items += codec.items_of_reply(whole, source != "ours")

    def for_the_server(self, codec: Codec, body: Data) -> Data:
        """Return the body of a program's model call, with the whole conversation if need be."""
        if not self._is_anothers(key := _id_in(body)):
            return body
        if (kept := self._kept.get(key)) is None or kept.items is None:
            raise _refusal(key)
        return codec.starting_from({}, kept.items, without(body, "conversation"))

    def check(self, request: Request) -> None:
        """Refuse any other live request that would use a conversation that is not this run's."""
        found = _ADDRESS.search(path := path_of(request.url))
        names_one = path.endswith("/responses") and b'"conversation"' in request.body
        key = _id_in(_data(request.body)) if names_one else found and found[1]
        if self._is_anothers(key):
            raise _refusal(key)

    def _is_anothers(self, key: object) -> bool:
        if key is None:
            return False
        if (kept := self._kept.get(key)) is not None:
            return not kept.is_the_servers
        return has_a_past(self._invocation) or self._invocation.is_in_experiment


def conversations_of(invocation: Invocation) -> ServerConversations:
    return invocation.keep(ServerConversations, lambda: ServerConversations(invocation))


def _data(body: bytes) -> Data:
    data = parse_or_text(body.decode(errors="replace"))
    return data if isinstance(data, dict) else {}


def _id_in(body: Data) -> str | None:
    given = body.get("conversation")
    key = given.get("id") if isinstance(given, dict) else given
    return key if isinstance(key, str) else None


def _refusal(key: object) -> UsageError:
    return UsageError(
        f"The conversation {key} is kept on the server, where other runs have added to it, so this "
        "request was not sent. Keep the history in the program, or use previous_response_id."
    )
