"""VCR.py cassettes: each conversation with a model is a run, and its requests are exact."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import openai_chat
from agentsim.formats.readers.common import prompts
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.drafts import (
    DraftCall,
    DraftMessage,
    DraftPrompt,
    DraftResult,
    Thought,
)
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.traces import provider_tools
from agentsim.formats.readers.traces.interactions import HttpExchange, exchanges_in
from agentsim.log.messages import Entry, Messages, Output, as_message
from agentsim.log.replies import Reply, Usage
from agentsim.log.secret_fields import without_secrets
from agentsim.log.values import canonical, parse_arguments

NAME = "vcr"


def recognises(node: Node) -> bool:
    items = node.listing("interactions")
    return node.has("interactions") and any(item.has("request", "response") for item in items)


@dataclass(eq=False)
class _CassetteRun:
    run: RunBuilder
    end: bytes = b""
    """The hash of the conversation so far."""
    sent: Messages | None = None
    asked: list[DraftCall] = field(default_factory=list)
    """The calls of the last reply."""
    provided: set[str] = field(default_factory=set)
    """The ids of the calls that its replies made of the provider's own tools."""


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    return runs_in(node, node["interactions"], "a VCR cassette")


def runs_in(node: Node, interactions: Iterable[Node], kind: str) -> Iterator[RunBuilder]:
    """Yield the runs of `node`, a `kind` of file, from its interactions in a cassette's form."""
    outside, conversations = RunBuilder(node), _CassetteRuns()
    for exchange in exchanges_in(interactions, outside):
        conversations.add(exchange)
    if not conversations.all:
        why = "".join(f" Left out {what}." for what in outside.losses)
        raise FormatError(
            f"{node.place} is {kind} with no call of OpenAI's, Anthropic's, Gemini's or "
            f"Bedrock's chat APIs.{why}"
        )
    last = conversations.all[-1].run
    last.skipped += outside.skipped
    last.losses |= outside.losses
    last.pass_over(node.value)  # Only the bodies of model calls count, once they are unpacked.
    last.further_sources += outside.further_sources
    yield from (conversation.run for conversation in conversations.all)


class _CassetteRuns:
    """Groups requests into runs. Each continues the conversation that it starts with or names."""

    def __init__(self) -> None:
        self.all: list[_CassetteRun] = []
        self._ends: defaultdict[bytes, dict[_CassetteRun, None]] = defaultdict(dict)
        self._named: dict[str, _CassetteRun] = {}  # by the id of a response, or of a call

    def add(self, exchange: HttpExchange) -> None:
        place, entries = exchange.place, exchange.entries
        said = [_parse(entry, place, RunBuilder(place)) for entry in entries]
        hashes = _prefix_hashes(b"", said)
        conversation, known = self._continued(exchange, said, hashes)
        run = conversation.run
        run.set_aside += said[:known]
        if exchange.instructions not in ("", conversation.sent and conversation.sent.instructions):
            run.add(DraftMessage("system", [exchange.instructions]))
        # A framework may give the calls other ids than the model did.
        retold = said[known - 1].calls if known else []
        called = {again.id: call for again, call in zip(retold, conversation.asked, strict=False)}
        for message in _new_messages(exchange, conversation, known):
            for result in message.results:
                result.call = result.call or (called.get(result.id) if result.id else None)
            run.add(message, place)
        conversation.sent = prompts.after(conversation.sent, exchange.instructions, entries)
        self._ends[conversation.end].pop(conversation, None)
        conversation.end = hashes[-1]
        if isinstance(exchange.reply, str):
            run.add(DraftMessage("error", [exchange.reply]))
        else:
            reply = _draft(exchange.reply)
            ran = provider_tools.in_response(exchange.whole, run)
            # A reply of OpenAI's that has only such calls is no entry of the next request.
            items = exchange.whole.listing("output")
            if reply.text or reply.calls or not items or any(i.has("role") for i in items):
                conversation.end = _prefix_hashes(conversation.end, [reply])[-1]
            conversation.asked = list(reply.calls)
            names = [exchange.whole.tag("id"), *(call.id for call in reply.calls)]
            self._named |= dict.fromkeys(filter(None, names), conversation)
            settings = without_secrets(exchange.settings)
            reply.prompt = DraftPrompt(
                exchange.tools, exchange.model, settings, conversation.sent, exact=True
            )
            reply.model, reply.bill = reply.model or exchange.model, exchange.bill
            _join(ran, reply)
            conversation.provided.update(call.id for call in ran.calls if call.id)
            run.add(reply, place)
        self._ends[conversation.end][conversation] = None

    def _continued(
        self, exchange: HttpExchange, said: list[DraftMessage], hashes: list[bytes]
    ) -> tuple[_CassetteRun, int]:
        """Return the request's conversation, and how many of its messages that already has."""
        replies = [index for index, message in enumerate(said) if message.role == "assistant"]
        new = replies[-1] + 1 if replies else 0
        answered = [result.id for message in said[new:] for result in message.results]
        for known in range(len(said), max(new, 1) - 1, -1):
            if found := self._ends.get(hashes[known]):
                # Conversations that read alike are told apart by their calls' ids.
                named = (self._named.get(key) for key in answered)
                return next((t for t in named if t in found and t), next(reversed(found))), known
        previous = exchange.place.holding(exchange.settings).tag("previous_response_id")
        if previous in self._named:
            return self._named[previous], 0
        for key in answered:  # Its history has been shortened or rewritten.
            if (conversation := self._named.get(key)) and conversation.run.unanswered(key):
                return conversation, new
        self.all.append(_CassetteRun(RunBuilder(exchange.place, {"model": exchange.model})))
        return self.all[-1], 0


def _prefix_hashes(start: bytes, messages: Sequence[DraftMessage]) -> list[bytes]:
    """Return a hash of each prefix of the conversation.

    The text of a reply that has calls is left out, because a framework may reword it.
    """
    hashes = [start]
    for message in messages:
        calls = [[call.name, parse_arguments(call.arguments)] for call in message.calls]
        text = message.speech_and_reasoning()[0].strip()
        gist = [message.role, calls or text, [result.output for result in message.results]]
        hashes.append(
            hashlib.sha256(hashes[-1] + canonical(gist).encode(errors="replace")).digest()
        )
    return hashes


def _parse(entry: Entry, place: Node, run: RunBuilder) -> DraftMessage:
    if isinstance(entry, Reply):
        return _draft(entry)
    if isinstance(entry, Output):
        result = DraftResult(entry.data, entry.call_id or "", entry.tool, entry.is_error or None)
        return DraftMessage("user", results=[result])
    return openai_chat.parse_message(place.holding(as_message(entry)), run) or DraftMessage(
        "system"
    )


def _draft(reply: Reply) -> DraftMessage:
    usage = reply.usage or Usage()
    return DraftMessage(
        "assistant",
        [reply.text or "", Thought(reply.reasoning or "")],
        [DraftCall(call.name, call.arguments, call.id or "") for call in reply.calls],
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        model=reply.model,
        finish_reason=reply.finish_reason,
    )


def _new_messages(
    exchange: HttpExchange, conversation: _CassetteRun, known: int
) -> Iterator[DraftMessage]:
    """Yield a request's messages from `known` on, with the calls of the provider's own tools."""
    run, place, entries = conversation.run, exchange.place, exchange.entries
    for position in range(len(entries) + 1):
        ran = provider_tools.in_items(exchange.provided.get(position, ()), RunBuilder(place))
        if position < known or any(call.id in conversation.provided for call in ran.calls):
            run.set_aside.append(ran)
            # The program carries some of them out, such as a click, and sends the result later.
            late = [result for result in ran.results if result.id and run.unanswered(result.id)]
            yield from [DraftMessage("user", results=late)] if late else []
            ran = DraftMessage("assistant")
        message = (
            _parse(entries[position], place, run) if known <= position < len(entries) else None
        )
        if message is not None and message.role == "assistant":
            _join(ran, message)
        elif ran.calls or ran.results:
            ran.role = "assistant" if ran.calls else "user"
            yield ran
        if message is not None:
            yield message


def _join(ran: DraftMessage, reply: DraftMessage) -> None:
    reply.calls[:0] = ran.calls
    reply.results += ran.results
