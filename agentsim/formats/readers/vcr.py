"""VCR.py cassettes: each conversation with a model is a run, and its requests are exact."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agentsim.errors import FormatError
from agentsim.formats.builder import RunBuilder
from agentsim.formats.drafts import Call, Message, Prompt, Result, Thought
from agentsim.formats.nodes import Node
from agentsim.formats.readers import adk, anthropic, openai_chat, openai_responses, prompts
from agentsim.formats.readers.interactions import Exchange, exchanges_in
from agentsim.formats.sources import Beside
from agentsim.log.messages import Entry, Messages, Output, as_message
from agentsim.log.replies import Reply, Usage
from agentsim.log.requests import without_secrets
from agentsim.log.values import canonical, parse_arguments

NAME = "vcr"


def recognises(node: Node) -> bool:
    return any(
        item.has("request", "response") for item in node.listing("interactions")
    ) and node.has("interactions")


@dataclass(eq=False)
class _Thread:
    run: RunBuilder
    end: bytes = b""
    """The mark of the conversation so far."""
    sent: Messages | None = None
    asked: list[Call] = field(default_factory=list)
    """The calls of the last reply."""


def read(node: Node, beside: Beside) -> Iterator[RunBuilder]:
    outside, threads = RunBuilder(node), _Threads()
    for exchange in exchanges_in(node["interactions"], outside):
        threads.add(exchange)
    if not threads.all:
        why = "".join(f" Left out {what}." for what in outside.surprises)
        raise FormatError(
            f"{node.place} is a VCR cassette with no call of OpenAI's, Anthropic's, Gemini's or "
            f"Bedrock's chat APIs.{why}"
        )
    last = threads.all[-1].run
    last.skipped += outside.skipped
    last.surprises |= outside.surprises
    yield from (thread.run for thread in threads.all)


class _Threads:
    """A request carries on the conversation that it starts with, or that it names."""

    def __init__(self) -> None:
        self.all: list[_Thread] = []
        self._ends: defaultdict[bytes, dict[_Thread, None]] = defaultdict(dict)
        self._named: dict[str, _Thread] = {}  # by the id of a response, or of a call

    def add(self, exchange: Exchange) -> None:
        place, entries = exchange.place, exchange.entries
        said = [_parse(entry, place, RunBuilder(place)) for entry in entries]
        marks = _marks(b"", said)
        thread, known = self._continued(exchange, said, marks)
        run = thread.run
        if exchange.instructions not in ("", thread.sent and thread.sent.instructions):
            run.add(Message("system", [exchange.instructions]))
        # A framework may give the calls other ids than the model did.
        retold = said[known - 1].calls if known else []
        called = {again.id: call for again, call in zip(retold, thread.asked, strict=False)}
        for message in (_parse(entry, place, run) for entry in entries[known:]):
            for result in message.results:
                result.call = called.get(result.id) if result.id else None
            run.add(message, place)
        thread.sent = prompts.after(thread.sent, exchange.instructions, entries)
        self._ends[thread.end].pop(thread, None)
        thread.end = marks[-1]
        if isinstance(exchange.reply, str):
            run.add(Message("error", [exchange.reply]))
        else:
            reply = _draft(exchange.reply)
            thread.end = _marks(thread.end, [reply])[-1]
            thread.asked = list(reply.calls)
            names = [exchange.whole.tag("id"), *(call.id for call in reply.calls)]
            self._named |= dict.fromkeys(filter(None, names), thread)
            settings = without_secrets(exchange.settings)
            reply.prompt = Prompt(exchange.tools, exchange.model, settings, thread.sent, exact=True)
            reply.model = reply.model or exchange.model
            _add_provider_calls(exchange.whole, reply, run)
            run.add(reply, place)
        self._ends[thread.end][thread] = None

    def _continued(
        self, exchange: Exchange, said: list[Message], marks: list[bytes]
    ) -> tuple[_Thread, int]:
        """The thread, and how many of the request's messages it has."""
        replies = [index for index, message in enumerate(said) if message.role == "assistant"]
        new = replies[-1] + 1 if replies else 0
        answered = [result.id for message in said[new:] for result in message.results]
        for known in range(len(said), max(new, 1) - 1, -1):
            if found := self._ends.get(marks[known]):
                # Conversations that read alike are told apart by their calls' ids.
                named = (self._named.get(key) for key in answered)
                return next((t for t in named if t in found and t), next(reversed(found))), known
        previous = exchange.place.holding(exchange.settings).tag("previous_response_id")
        if previous in self._named:
            return self._named[previous], 0
        for key in answered:  # Its history has been shortened or rewritten.
            if (thread := self._named.get(key)) and thread.run.unanswered(key):
                return thread, new
        self.all.append(_Thread(RunBuilder(exchange.place, {"model": exchange.model})))
        return self.all[-1], 0


def _marks(start: bytes, messages: Sequence[Message]) -> list[bytes]:
    """One for each length of the conversation. A framework may reword a reply that has calls."""
    marks = [start]
    for message in messages:
        calls = [[call.name, parse_arguments(call.arguments)] for call in message.calls]
        text = message.speech_and_reasoning()[0].strip()
        gist = [message.role, calls or text, [result.output for result in message.results]]
        marks.append(hashlib.sha256(marks[-1] + canonical(gist).encode(errors="replace")).digest())
    return marks


def _parse(entry: Entry, place: Node, run: RunBuilder) -> Message:
    if isinstance(entry, Reply):
        return _draft(entry)
    if isinstance(entry, Output):
        result = Result(entry.data, entry.call_id or "", entry.tool, entry.is_error or None)
        return Message("user", results=[result])
    return openai_chat.parse_message(place.holding(as_message(entry)), run) or Message("system")


def _draft(reply: Reply) -> Message:
    usage = reply.usage or Usage()
    return Message(
        "assistant",
        [reply.text or "", Thought(reply.reasoning or "")],
        [Call(call.name, call.arguments, call.id or "") for call in reply.calls],
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        model=reply.model,
        finish_reason=reply.finish_reason,
    )


def _add_provider_calls(whole: Node, reply: Message, run: RunBuilder) -> None:
    """A wire gives only the calls that a program has to make. A log shows the others too."""
    ran = Message("assistant")
    for block in whole.listing("content"):
        if block.tag().endswith(("_tool_use", "_tool_result")):
            anthropic.add_block(block, ran, run)
    pieces = [
        openai_responses.parse_call(item, item.tag())
        for item in whole.listing("output")
        if item.tag().endswith("_call") and item.tag() not in ("function_call", "custom_tool_call")
    ]
    for candidate in list(whole.listing("candidates"))[:1]:
        parts = candidate["content"]["parts"]
        code = [p.value for p in parts if p.has("executableCode") or p.has("codeExecutionResult")]
        pieces.append(adk.parse_content(parts.holding({"parts": code}), run))
    reply.calls[:0] = [call for piece in (ran, *pieces) for call in piece.calls]
    reply.results += [result for piece in (ran, *pieces) for result in piece.results]
