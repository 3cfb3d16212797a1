"""Putting a reply together from a server's chunks, in the shapes that real servers send."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentsim.engine.outages import reports_outage
from agentsim.errors import ModelError
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, parse_or_text

_HEAD = ("model", "id", "system_fingerprint")


@dataclass
class _PartialCall:
    index: object
    id: str = ""
    name: str = ""
    arguments: str = ""


class ReplyAssembler:
    """Joins chunks into a reply. A whole response is read as a stream of one chunk."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._pieces: list[str] = []
        self._calls: list[_PartialCall] = []
        self._usage: Usage | None = None
        self._finish: str | None = None
        self._reasoning: list[str] = []
        self._refused = False
        self._head: dict[str, str] = {}

    def add(self, chunk: Any) -> None:
        if not isinstance(chunk, dict) or chunk.get("error"):
            is_outage = isinstance(chunk, dict) and reports_outage(chunk)
            problem = f"the answer is no chat completion: {as_text(chunk)}"
            raise ModelError(problem, is_outage=is_outage)
        if isinstance(usage := chunk.get("usage"), dict):
            counts = (usage.get("prompt_tokens"), usage.get("completion_tokens"))
            details = usage.get("prompt_tokens_details")
            cached = details.get("cached_tokens") if isinstance(details, dict) else None
            self._usage = Usage(
                *(n if isinstance(n, int) else None for n in counts),
                cache_read_tokens=cached if isinstance(cached, int) and cached > 0 else None,
            )
        self._head |= {k: v for k in _HEAD if isinstance(v := chunk.get(k), str) and v}
        for choice in (chunk.get("choices") or [])[:1]:
            whole = choice.get("delta") is None and choice.get("message") is not None
            message = choice["message"] if whole else choice.get("delta") or {}
            if text := _text_of(message.get("content")) or message.get("refusal"):
                self._pieces.append(text)
                self._on_text(text)
            self._refused |= bool(message.get("refusal"))
            if isinstance(
                thought := message.get("reasoning_content") or message.get("reasoning"), str
            ):
                self._reasoning.append(thought)
            for position, part in enumerate(message.get("tool_calls") or []):
                self._add_call(position if whole else part.get("index"), part)
            self._finish = choice.get("finish_reason") or ("stop" if whole else self._finish)

    def reply(self) -> Reply:
        if self._finish is None:
            raise ModelError("the answer ended before the reply was complete.", is_outage=True)
        empty = not (self._pieces or self._calls)
        if self._finish == "error" or (empty and self._finish in ("length", "content_filter")):
            problem = f"there is no reply (finish_reason is {self._finish!r})."
            raise ModelError(problem, is_outage=self._finish == "error")
        calls = [ToolCall(c.name, c.arguments, c.id or None) for c in self._calls]
        if self._finish == "length" and calls and not calls[-1].arguments.strip():
            # No arguments would be read as {}, and the tool would run with its defaults.
            raise ModelError(f"the token limit cut off the call of {calls[-1].name}.")
        head = dict(self._head)
        return Reply(
            "".join(self._pieces) or None,
            calls,
            self._usage,
            model=head.pop("model", None),
            data={"openai": head} if head else None,
            finish_reason="refusal" if self._refused else str(self._finish),
            reasoning="".join(self._reasoning) or None,
        )

    def _add_call(self, index: object, part: dict[str, Any]) -> None:
        function = part.get("function") or {}
        call_id, name = str(part.get("id") or ""), str(function.get("name") or "")
        arguments = "" if function.get("arguments") is None else as_text(function["arguments"])
        call = next((c for c in reversed(self._calls) if c.index == index), None)
        if call is None or _starts_another(call, call_id, name, arguments):
            call = _PartialCall(index)
            self._calls.append(call)
        call.id = call.id or call_id
        if name != call.name:  # Some servers repeat the name in each chunk, and some split it.
            call.name += name
        call.arguments += arguments


def _starts_another(call: _PartialCall, call_id: str, name: str, arguments: str) -> bool:
    """Return whether a chunk starts a new call. Some servers give all calls one index, or none."""
    if not (name and call.name):
        return False
    if call_id and call.id:
        return call_id != call.id
    complete = isinstance(parse_or_text(call.arguments), dict)
    return complete and (name != call.name or bool(arguments.strip()))


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return "" if content is None else as_text(content)
