"""What a server's response comes to: a reply, a failure, or bytes that cannot be read."""

from typing import Any, NamedTuple

from agentsim.log.replies import Reply, as_reply
from agentsim.log.values import as_text, parse_arguments, parse_or_text
from agentsim.providers.codec import MALFORMED, Codec, Data
from agentsim.providers.framing import EventReader


class Reading(NamedTuple):
    """With neither a reply nor an error, the body is in no form that the codec knows."""

    whole: Data | None = None
    reply: Reply | None = None
    """As much of it as there is."""
    error: Any = None
    """The failure that the body reports."""
    is_complete: bool = False


def read_body(codec: Codec, body: bytes) -> Reading:
    """Read a body, streamed or not, whichever the request asked for."""
    try:
        if isinstance(data := parse_or_text(body.decode("utf-8-sig", "replace")), dict | list):
            return read_data(codec, data)
        reader = EventReader()
        events = reader.add(body) + reader.finish()
    except MALFORMED:
        return Reading()
    return read_data(codec, events, reader.said_done) if events else Reading()


def read_data(codec: Codec, data: Data | list[Data], said_done: bool = False) -> Reading:
    """Read a whole, or the events of a stream."""
    events, error = data if isinstance(data, list) else [data], None
    try:
        error = next(filter(None, map(codec.error_in, events)), None)
        whole = codec.assembled(data) if isinstance(data, list) else data
        reply = as_reply(codec.read(whole))
        is_complete = whole is data or said_done or any(map(codec.ends_reply, events))
    except MALFORMED:
        return Reading(error=error)
    return Reading(whole, reply, error, is_complete or _needs_no_ending(codec, reply))


def _needs_no_ending(codec: Codec, reply: Reply) -> bool:
    """Some compatible servers just stop. Only a whole reply has its tokens, or whole calls."""
    written = [call.arguments for call in reply.calls]
    are_whole = all(text and isinstance(parse_arguments(text), dict) for text in written)
    return codec.name == "chat_completions" and bool(reply.usage or (written and are_whole))


def describe_error(error: Any) -> str:
    """Return a server's own words for a failure, from its error object or a whole body."""
    while isinstance(error, dict) and (inner := error.get("error") or error.get("message")):
        error = inner
    return as_text(error)
