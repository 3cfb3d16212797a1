"""LiveKit's chat items and chunks, and our messages."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

from livekit.agents import llm
from livekit.agents.llm.utils import build_legacy_openai_schema

from agentsim.adapters.common.chats import Entry, Output, Said, spec
from agentsim.log.chat import ToolSpec
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text

_KEY = "livekit"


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
                yield Output(item.call_id, item.name, item.output, item.is_error)
            elif item.role == "assistant":
                text = item.text_content or ""
            else:
                yield Said(item.role, item.text_content or "")
    if text is not None or calls:
        yield Reply(text, calls)


def declared(tool: Any) -> ToolSpec:
    raw = isinstance(tool, llm.RawFunctionTool)
    schema = tool.info.raw_schema if raw else build_legacy_openai_schema(tool)["function"]
    return spec(tool.id, schema.get("description"), schema.get("parameters"))


def text_of(chunk: Any) -> str:
    delta = getattr(chunk, "delta", None)
    return chunk if isinstance(chunk, str) else (delta and delta.content) or ""


def read(chunks: list[Any]) -> Reply:
    text, usage, extra = "", None, {}
    for chunk in chunks:
        text += text_of(chunk)
        if isinstance(chunk, llm.ChatChunk):
            usage = chunk.usage or usage
            if chunk.delta and chunk.delta.extra:
                extra.update(chunk.delta.extra)
    calls = _calls(chunks)
    extras = [call.extra for call in calls]
    return Reply(
        text or None,
        [ToolCall(call.name, call.arguments, call.call_id) for call in calls],
        Usage(usage.prompt_tokens, usage.completion_tokens) if usage else None,
        {_KEY: {"extra": extra, "calls": extras}} if extra or any(extras) else None,
    )


def _calls(chunks: list[Any]) -> list[llm.FunctionToolCall]:
    return [
        call
        for chunk in chunks
        if isinstance(chunk, llm.ChatChunk) and chunk.delta
        for call in chunk.delta.tool_calls
    ]


def write(reply: Reply, chunks: list[Any] | None) -> list[Any]:
    """The chunks for `reply`, whose calls may have been given ids, or been edited."""
    if chunks and [call.call_id for call in _calls(chunks)] == [call.id for call in reply.calls]:
        return chunks
    kept = (reply.data or {}).get(_KEY, {})
    calls = [
        llm.FunctionToolCall(
            name=call.name, arguments=as_text(call.arguments), call_id=str(call.id), extra=extra
        )
        for call, extra in zip(reply.calls, kept.get("calls") or repeat(None), strict=False)
    ]
    delta = llm.ChoiceDelta(
        role="assistant", content=reply.text, tool_calls=calls, extra=kept.get("extra")
    )
    return [llm.ChatChunk(id="agentsim", delta=delta)]
