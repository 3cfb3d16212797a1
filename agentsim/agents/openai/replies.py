"""A server's chunks as the reply of one of our agents, and the reasoning that it wants back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agentsim.engine.outages import reports_outage
from agentsim.errors import ModelError
from agentsim.log.messages import Entry, Message
from agentsim.log.replies import Reply
from agentsim.log.values import as_text
from agentsim.providers.chat_completions import ChatCompletions, unsigned_call
from agentsim.providers.codec import Data, only
from agentsim.providers.reading import read_data

_CODEC = ChatCompletions()
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


class ReplyReader:
    """`source` names the model and its server. A whole response is read as one chunk."""

    def __init__(self, source: str, on_text: Callable[[str], None]) -> None:
        self._source, self._on_text = source, on_text
        self._chunks: list[Data] = []

    def add(self, chunk: Any) -> None:
        if not isinstance(chunk, dict) or chunk.get("error"):
            is_outage = isinstance(chunk, dict) and reports_outage(chunk)
            problem = f"the answer is no chat completion: {as_text(chunk)}"
            raise ModelError(problem, is_outage=is_outage)
        self._chunks.append(chunk)
        if text := _CODEC.text_in(chunk):
            self._on_text(text)

    def reply(self) -> Reply:
        whole, reply, _, _ = read_data(_CODEC, self._chunks)
        if whole is None or reply is None:
            raise ModelError(f"the answer is no chat completion: {as_text(self._chunks)}")
        ending = reply.finish_reason
        if ending is None and not any(map(_is_whole, self._chunks)):
            raise ModelError("the answer ended before the reply was complete.", is_outage=True)
        is_empty = not (reply.text or reply.calls)
        if ending == "error" or (is_empty and ending in ("length", "content_filter")):
            problem = f"there is no reply (finish_reason is {ending!r})."
            raise ModelError(problem, is_outage=ending == "error")
        if (
            ending == "length"
            and reply.calls
            and not as_text(reply.calls[-1].arguments or "").strip()
        ):
            # No arguments would be read as {}, and the tool would run with its defaults.
            raise ModelError(f"the token limit cut off the call of {reply.calls[-1].name}.")
        kept = {name: value for name in ("id", "system_fingerprint") if (value := whole.get(name))}
        if reasoning := _reasoning_in(whole["choices"][0]["message"]):
            kept["reasoning"] = {"source": self._source, **reasoning}
        return replace(
            reply, data={"openai": kept} if kept else None, finish_reason=ending or "stop"
        )


def _is_whole(chunk: Data) -> bool:
    return any(
        "message" in choice and "delta" not in choice for choice in chunk.get("choices") or ()
    )


def _reasoning_in(message: Data) -> Data:
    fields = {
        name: value for name, value in only(message, *_REASONING).items() if value is not None
    }
    content = message.get("content")
    if isinstance(content, list) and any(part.get("type") == "thinking" for part in content):
        fields["content"] = content
    calls = [only(call, "extra_content") for call in message.get("tool_calls") or ()]
    return {"message": fields, "calls": calls} if fields or any(calls) else {}


def with_reasoning(message: Message, entry: Entry, source: str) -> Message:
    """Return a past reply with its reasoning and signatures, if `source` gave them.

    Any other server might refuse fields that it does not know.
    """
    data = (entry.data or {}) if isinstance(entry, Reply) else {}
    kept, calls = data.get("openai", {}).get("reasoning", {}), message.get("tool_calls") or []
    if kept.get("source") != source:
        kept = {"message": {}, "calls": [unsigned_call(source)]}
    for call, signature in zip(calls, kept["calls"], strict=False):
        call |= signature
    return message | dict(kept["message"])
