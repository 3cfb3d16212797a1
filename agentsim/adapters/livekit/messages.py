"""Converts between LiveKit's chat items and chunks and the log's messages."""

import base64
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

from livekit.agents import NOT_GIVEN, llm
from livekit.agents.llm.utils import build_legacy_openai_schema

from agentsim.adapters.common.translation import Prompt, output, said, settings_in
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, capture
from agentsim.providers.codec import is_edited, spec
from agentsim.providers.gemini import NO_SIGNATURE

_KEY = "livekit"


def prompt(items: Sequence[Any]) -> Prompt:
    instructions = ""
    if items and items[0].type == "message" and items[0].role == "system":
        instructions, items = str(items[0].text_content or ""), items[1:]
    return Prompt(instructions, items, vars, entries)


def settings_of(model: Any, given: Any) -> tuple[str | None, dict[str, Any]]:
    """Return the model's name and its settings. LiveKit's plugins keep those in `_opts`."""
    options = {**getattr(getattr(model, "_opts", None), "__dict__", {}), **vars(given)}
    options = {name: value for name, value in options.items() if value is not NOT_GIVEN}
    name = getattr(model, "model", "unknown")
    return None if name == "unknown" else name, settings_in(options, ("model", "http_options"))


def entries(items: Sequence[Any]) -> Iterator[Entry]:
    text: str | None = None
    calls: list[ToolCall] = []
    for item in items:
        if item.type == "function_call":
            calls.append(ToolCall(item.name, item.arguments, item.call_id))
        elif item.type in ("message", "function_call_output"):
            if text is not None or calls:
                yield Reply(text, calls)
                text, calls = None, []
            if item.type == "function_call_output":
                yield output(item.call_id, item.name, item.output, item.is_error)
            elif item.role == "assistant":
                text = item.text_content or ""
            else:
                is_text = all(isinstance(part, str) for part in item.content)
                yield said(item.role, (item.text_content or "") if is_text else item.content)
    if text is not None or calls:
        yield Reply(text, calls)


def declared(tool: Any) -> ToolSpec:
    raw = isinstance(tool, llm.RawFunctionTool)
    schema = tool.info.raw_schema if raw else build_legacy_openai_schema(tool)["function"]
    return spec(tool.id, schema.get("description"), schema.get("parameters"))


def text_of(chunk: Any) -> str:
    delta = getattr(chunk, "delta", None)
    return chunk if isinstance(chunk, str) else (delta and delta.content) or ""


def read(llms: list[Any], chunks: list[Any]) -> Reply:
    """Return the reply to log. Its `data` keeps what `write` needs to rebuild the response."""
    text, usage, extra = "", None, {}
    for chunk in chunks:
        text += text_of(chunk)
        if isinstance(chunk, llm.ChatChunk):
            usage = chunk.usage or usage
            if chunk.delta and chunk.delta.extra:
                extra.update(chunk.delta.extra)
    calls = _calls(chunks)
    kept = {
        "extra": extra,
        "calls": [call.extra for call in calls],
        "arguments": [call.arguments for call in calls],
        "signatures": {
            call.call_id: base64.b64encode(signatures[call.call_id]).decode()
            for signatures in _signatures(llms)
            for call in calls
            if call.call_id in signatures
        },
    }
    tokens = usage and Usage(
        usage.prompt_tokens,
        usage.completion_tokens,
        cache_read_tokens=usage.prompt_cached_tokens or usage.cache_read_tokens or None,
        cache_write_tokens=usage.cache_creation_tokens or None,
    )
    return Reply(
        text or None,
        [ToolCall(call.name, call.arguments, call.call_id) for call in calls],
        tokens,
        {_KEY: {name: value for name, value in kept.items() if value}} if extra or calls else None,
    )


def _signatures(llms: list[Any]) -> list[dict[str, bytes]]:
    """Return the thought signatures, which Google's plugin keeps outside the history."""
    return [model._thought_signatures for model in llms if hasattr(model, "_thought_signatures")]


def share_signatures(llms: list[Any]) -> None:
    """Give each LLM all signatures, as one that a fork swaps in must send the earlier ones too."""
    known = {key: value for kept in _signatures(llms) for key, value in kept.items()}
    for kept in _signatures(llms):
        kept |= known


def _calls(chunks: list[Any]) -> list[llm.FunctionToolCall]:
    return [
        call
        for chunk in chunks
        if isinstance(chunk, llm.ChatChunk) and chunk.delta
        for call in chunk.delta.tool_calls
    ]


def write(llms: list[Any], reply: Reply, chunks: list[Any] | None) -> list[Any]:
    """Return LiveKit's chunks for `reply`.

    This also applies the ids that its calls were given, and any edits to their arguments.
    """
    if chunks and [call.call_id for call in _calls(chunks)] == [call.id for call in reply.calls]:
        return chunks
    kept = capture((reply.data or {}).get(_KEY, {}))
    for signatures in _signatures(llms):
        if reply.calls and not kept:  # Gemini refuses a step whose first call has no signature.
            signatures.setdefault(str(reply.calls[0].id), NO_SIGNATURE)
        signatures |= {key: base64.b64decode(s) for key, s in kept.get("signatures", {}).items()}
    extras, texts = (kept.get(name) or repeat(None) for name in ("calls", "arguments"))
    calls = [
        llm.FunctionToolCall(
            name=call.name,
            arguments=as_text(call.arguments) if text is None or is_edited(text, call) else text,
            call_id=str(call.id),
            extra=extra,
        )
        for call, extra, text in zip(reply.calls, extras, texts, strict=False)
    ]
    delta = llm.ChoiceDelta(
        role="assistant", content=reply.text, tool_calls=calls, extra=kept.get("extra")
    )
    return [llm.ChatChunk(id="agentsim", delta=delta)]
