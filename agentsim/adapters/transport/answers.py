"""From a server's response to the log's reply, and from a logged reply back to a response."""

import json
from dataclasses import replace
from typing import NamedTuple

from agentsim.engine.outages import is_outage_status, reports_outage
from agentsim.errors import ModelError, describe
from agentsim.hooks.messages import Head
from agentsim.log.replies import Reply
from agentsim.log.values import capture, shorten
from agentsim.providers.codec import Codec, Data, Framing, is_edited
from agentsim.providers.framing import CONTENT_TYPES, encoded_events
from agentsim.providers.reading import Reading, describe_error, read_body
from agentsim.providers.stored import KeptResponse, responses_in

_OK = Head(200, "OK", [("content-type", ""), ("content-length", "")])


def outcome_of(
    codec: Codec, response: KeptResponse, is_cut_short: bool
) -> tuple[Reply | ModelError, Data | None]:
    """Return the reply or the failure that a response is, and its whole if it has one.

    `is_cut_short` says that the program has stopped reading it.
    """
    head, error = response.head, response.error
    reading = read_body(codec, response.body)
    text = response.body.decode(errors="replace") if reading.reply is None else ""
    if head is not None and not 200 <= head.status < 300:
        problem = f"HTTP {head.status}: {shorten(describe_error(reading.error or text), 500)}"
        return ModelError(problem, is_outage=is_outage_status(head.status)), None
    if reading.error:
        problem = f"The server reported an error{_after(reading)}: {shorten(reading.error, 500)}"
        return ModelError(problem, is_outage=reports_outage(reading.error)), None
    if reading.reply is not None and (reading.is_complete or is_cut_short):
        ending = reading.reply.finish_reason if reading.is_complete else "closed"
        return replace(reading.reply, finish_reason=ending), reading.whole
    if error is not None:
        failure = ModelError(f"{describe(error)}{_after(reading)}")
        failure.__cause__ = error
        return failure, None
    if reading.reply is not None:
        problem = f"The model's stream ended without a complete reply{_after(reading)}."
        return ModelError(problem, is_outage=True), None
    return Reply(text, finish_reason="closed" if is_cut_short else "unreadable"), None


def _after(reading: Reading) -> str:
    said = reading.reply and reading.reply.text
    return f" after {shorten(said, 200)!r}" if said else ""


def with_text_replaced(codec: Codec, reply: Reply, whole: Data, old: str, new: str) -> Reply:
    """If the reply has `old`, only its whole is logged: a stream may have split the text."""
    if old not in (text := json.dumps(whole)):
        return reply
    whole = json.loads(text.replace(old, new))
    return replace(codec.read(whole), finish_reason=reply.finish_reason, data={codec.name: whole})


class Answer(NamedTuple):
    responses: list[KeptResponse]
    whole: Data | None
    is_the_servers: bool


def answer_for(
    codec: Codec, reply: Reply, body: Data, framing: Framing, model: str, step: int
) -> Answer:
    """Return the logged responses if they still say what `reply` does, or else one of our own."""
    responses, key = responses_in(reply.data), f"agentsim{step}"
    # A reply whose text was replaced, or that earlier releases logged, has only its whole.
    whole = (
        read_body(codec, responses[-1].body).whole
        if responses
        else capture((reply.data or {}).get(codec.name))
    )
    pairs = zip(codec.read(whole).calls if whole else (), reply.calls, strict=False)
    is_the_servers = bool(responses or whole) and not any(
        is_edited(a.arguments, b) for a, b in pairs
    )
    if responses and is_the_servers:
        return Answer(responses, whole, True)
    made_up = codec.made_up(reply, model, key)
    if whole is None:
        whole = made_up
    elif not is_the_servers:
        codec.set_arguments(whole, reply.calls)
        if codec.is_kept(body):  # Its id names the reply as the server has it.
            whole["id"] = made_up["id"]
    pieces = (
        [json.dumps(whole).encode()]
        if framing == "json"
        else encoded_events(codec.events(whole, body), framing)
    )
    head = (responses and responses[-1].head) or _OK
    head = head.with_header("content-type", CONTENT_TYPES[framing])
    head = head.with_header("content-encoding", None)
    return Answer([KeptResponse(head, pieces)], whole, is_the_servers)
